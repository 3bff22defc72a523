# Everything stands before what it depends on.
apiVersion: example.com/v1
kind: Widget
metadata: { name: one, namespace: tools }
spec: { size: 1, mode: 0644, enabled: yes }
---
apiVersion: v1
kind: Pod
metadata: { name: helper, namespace: tools }
spec:
  containers:
    - name: main
      image: app:1
      env: [{ name: TWICE, value: a }, { name: TWICE, value: b }]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: { name: checks }
webhooks:
  - name: widgets.example.com
    clientConfig: { service: { name: operator, namespace: tools } }
    rules: [{ apiGroups: [example.com], apiVersions: [v1], operations: ["*"], resources: [widgets] }]
    sideEffects: None
    admissionReviewVersions: [v1]
---
apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: { name: v1.extra.example.com }
spec:
  { group: extra.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: { name: operator, namespace: tools } }
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: widgets.example.com }
spec:
  group: example.com
  scope: Namespaced
  names: { kind: Widget, plural: widgets }
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema: { type: object, x-kubernetes-preserve-unknown-fields: true }
---
apiVersion: v1
kind: Namespace
metadata: { name: tools }
