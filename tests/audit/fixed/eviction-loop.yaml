# It tolerates the taint for good.
apiVersion: apps/v1
kind: Deployment
metadata: { name: cheap }
spec:
  replicas: 2
  strategy: { rollingUpdate: { maxUnavailable: 1, maxSurge: 0 } }
  selector: { matchLabels: { app: cheap } }
  template:
    metadata: { labels: { app: cheap } }
    spec:
      nodeSelector: { pool: spot }
      tolerations: [{ key: spot, operator: Exists, effect: NoExecute }]
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: { matchLabels: { app: cheap } }
      containers: [{ name: main, image: "app:1" }]
