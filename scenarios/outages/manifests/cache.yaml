# One replica that requests more memory than it uses.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  replicas: 1
  selector:
    matchLabels:
      app: cache
  template:
    metadata:
      labels:
        app: cache
    spec:
      containers:
        - name: cache
          image: busybox:1.36
          command: [sh, -c, 'echo ok > /tmp/index.html; trap "exit 0" TERM; httpd -f -p 8080 -h /tmp & wait']
          readinessProbe:
            httpGet:
              port: 8080
            periodSeconds: 2
          resources:
            requests:
              memory: 64Mi
