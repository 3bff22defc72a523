# A node is spare, and an old pod makes way first.
apiVersion: apps/v1
kind: Deployment
metadata: { name: proxy }
spec:
  replicas: 2
  strategy: { rollingUpdate: { maxUnavailable: 1, maxSurge: 0 } }
  selector: { matchLabels: { app: proxy } }
  template:
    metadata: { labels: { app: proxy } }
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - { topologyKey: kubernetes.io/hostname, labelSelector: { matchLabels: { app: proxy } } }
      containers: [{ name: main, image: "app:1" }]
