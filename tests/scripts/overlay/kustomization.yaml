apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namePrefix: staging-
generatorOptions:
  disableNameSuffixHash: true
configMapGenerator:
  - name: settings
    literals: [mode=rehearsal]
