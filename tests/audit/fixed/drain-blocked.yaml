# One budget each, with an eviction to spare.
apiVersion: apps/v1
kind: Deployment
metadata: { name: strict }
spec:
  replicas: 2
  selector: { matchLabels: { app: strict } }
  template:
    metadata: { labels: { app: strict } }
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: { matchLabels: { app: strict } }
      containers: [{ name: main, image: "app:1" }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: strict }
spec: { maxUnavailable: 1, selector: { matchLabels: { app: strict } } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: twice }
spec:
  replicas: 2
  selector: { matchLabels: { app: twice } }
  template:
    metadata: { labels: { app: twice } }
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: { matchLabels: { app: twice } }
      containers: [{ name: main, image: "app:1" }]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: first }
spec: { maxUnavailable: 1, selector: { matchLabels: { app: twice } } }
