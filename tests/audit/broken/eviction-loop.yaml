# It must run on nodes whose taint it tolerates for a minute only.
apiVersion: apps/v1
kind: Deployment
metadata: { name: cheap }
spec:
  replicas: 1
  selector: { matchLabels: { app: cheap } }
  template:
    metadata: { labels: { app: cheap } }
    spec:
      nodeSelector: { pool: spot }
      tolerations: [{ key: spot, operator: Exists, effect: NoExecute, tolerationSeconds: 60 }]
      containers: [{ name: main, image: "app:1" }]
