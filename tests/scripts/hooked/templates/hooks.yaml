apiVersion: batch/v1
kind: Job
metadata: { name: migrate, annotations: { helm.sh/hook: "pre-install,pre-upgrade" } }
spec:
  backoffLimit: 0
  template: { spec: { restartPolicy: Never, containers: [{ name: main, image: {{ .Values.migration | quote }} }] } }
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: scaffold
  annotations: { helm.sh/hook: pre-install, helm.sh/hook-weight: "-1", helm.sh/hook-delete-policy: hook-succeeded }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: upgraded, annotations: { helm.sh/hook: post-upgrade } }
