# It asks for more than any node has.
apiVersion: apps/v1
kind: Deployment
metadata: { name: huge }
spec:
  replicas: 2
  selector: { matchLabels: { app: huge } }
  template:
    metadata: { labels: { app: huge } }
    spec:
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          nodeTaintsPolicy: Honor
          labelSelector: { matchLabels: { app: huge } }
      containers: [{ name: main, image: "app:1", resources: { requests: { cpu: 64 } } }]
