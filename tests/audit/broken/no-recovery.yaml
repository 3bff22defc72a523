# A bare pod, a StatefulSet, a volume in one zone, and a spread rule that counts lost zones.
apiVersion: v1
kind: Pod
metadata: { name: solo }
spec:
  containers: [{ name: main, image: "app:1" }]
---
apiVersion: apps/v1
kind: StatefulSet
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
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: files }
spec: { accessModes: [ReadWriteOnce], storageClassName: fast, resources: { requests: { storage: 1Gi } } }
---
apiVersion: apps/v1
kind: Deployment
metadata: { name: files }
spec:
  replicas: 1
  selector: { matchLabels: { app: files } }
  template:
    metadata: { labels: { app: files } }
    spec:
      volumes: [{ name: files, persistentVolumeClaim: { claimName: files } }]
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
          labelSelector: { matchLabels: { app: even } }
      containers: [{ name: main, image: "app:1" }]
