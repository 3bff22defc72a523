# A stand-in for a node agent, such as a log collector. It has no tolerations of its own.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: agent
spec:
  selector:
    matchLabels:
      app: agent
  template:
    metadata:
      labels:
        app: agent
    spec:
      containers:
        - name: agent
          image: busybox:1.36
          # As process 1, httpd would ignore SIGTERM and use up its grace period.
          command: [sh, -c, 'echo ok > /tmp/index.html; trap "exit 0" TERM; httpd -f -p 8080 -h /tmp & wait']
          readinessProbe:
            httpGet:
              port: 8080
            periodSeconds: 2
