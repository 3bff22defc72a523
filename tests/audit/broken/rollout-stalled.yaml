# One pod to a node on all three, and a rollout that wants a fourth.
apiVersion: apps/v1
kind: Deployment
metadata: { name: proxy }
spec:
  replicas: 3
  selector: { matchLabels: { app: proxy } }
  template:
    metadata: { labels: { app: proxy } }
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - { topologyKey: kubernetes.io/hostname, labelSelector: { matchLabels: { app: proxy } } }
      containers: [{ name: main, image: "app:1" }]
