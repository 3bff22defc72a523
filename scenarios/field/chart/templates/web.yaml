apiVersion: apps/v1
kind: Deployment
metadata: { name: web }
spec:
  replicas: 2
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec:
      containers:
        - { name: web, image: "busybox:1.36", command: [sh, -c, 'trap "exit 0" TERM; sleep 86400 & wait'] }
