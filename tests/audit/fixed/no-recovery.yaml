# Deployments whose pods can go to any zone.
apiVersion: apps/v1
kind: Deployment
metadata: { name: solo }
spec:
  replicas: 2
  selector: { matchLabels: { app: solo } }
  template:
    metadata: { labels: { app: solo } }
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: { matchLabels: { app: solo } }
      containers: [{ name: main, image: "app:1" }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: db }
spec:
  replicas: 2
  selector: { matchLabels: { app: db } }
  template:
    metadata: { labels: { app: db } }
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: { matchLabels: { app: db } }
      containers: [{ name: main, image: "app:1" }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: files }
spec:
  replicas: 2
  selector: { matchLabels: { app: files } }
  template:
    metadata: { labels: { app: files } }
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: { matchLabels: { app: files } }
      containers: [{ name: main, image: "app:1" }]
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: even }
spec:
  replicas: 3
  strategy: { rollingUpdate: { maxUnavailable: 1, maxSurge: 0 } }
  selector: { matchLabels: { app: even } }
  template:
    metadata: { labels: { app: even } }
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: { matchLabels: { app: even } }
      containers: [{ name: main, image: "app:1" }]
