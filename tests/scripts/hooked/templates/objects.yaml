apiVersion: apps/v1
kind: Deployment
metadata: { name: app }
spec:
  selector: { matchLabels: { app: app } }
  template:
    metadata: { labels: { app: app } }
    spec:
      containers:
        - name: main
          image: app:1
          {{- if .Values.extras }}
          livenessProbe: { tcpSocket: { port: 80 } }
        - { name: helper, image: "app:1" }
          {{- end }}
---
apiVersion: example.com/v1
kind: Gadget
metadata: { name: state }
spec: { revision: {{ .Release.Revision }}, upgrade: {{ .Release.IsUpgrade }} }
{{- if .Values.extras }}
---
apiVersion: v1
kind: ConfigMap
metadata: { name: extra }
data: { revision: "{{ .Release.Revision }}" }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: kept, annotations: { helm.sh/resource-policy: keep } }
{{- end }}
