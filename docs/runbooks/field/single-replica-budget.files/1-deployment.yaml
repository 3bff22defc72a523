# kubedrill runbook file, format 1. Edit the scenario, not this file.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: controller
spec:
  replicas: 1
  selector:
    matchLabels:
      app: controller
  template:
    metadata:
      labels:
        app: controller
    spec:
      containers:
      - command:
        - sh
        - -c
        - echo ok > /tmp/index.html; trap "exit 0" TERM; httpd -f -p 8080 -h /tmp & wait
        image: busybox:1.36
        name: controller
        readinessProbe:
          httpGet:
            port: 8080
          periodSeconds: 2
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: controller
spec:
  minAvailable: 1
  selector:
    matchLabels:
      app: controller
