# What others run on the shared cluster: a shop that drills may be allowed into, and a bank that they never are.
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Namespace
metadata: {name: bank}
---
apiVersion: v1
kind: Namespace
metadata: {name: lent}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: till, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: till}}
  template:
    metadata: {labels: {app: till}}
    spec:
      containers:
        - name: main
          image: busybox:1.36
          command: [sh, -c, 'trap "exit 0" TERM; sleep 86400 & wait']
---
apiVersion: v1
kind: ConfigMap
metadata: {name: prices, namespace: shop}
data: {tea: "2"}
---
apiVersion: v1
kind: Secret
metadata: {name: card, namespace: shop}
stringData: {number: tenant-secret-4711}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: vault, namespace: bank}
spec:
  selector: {matchLabels: {app: vault}}
  template:
    metadata: {labels: {app: vault}}
    spec:
      nodeSelector: {kubernetes.io/hostname: worker-3}
      containers:
        - name: main
          image: busybox:1.36
          command: [sh, -c, 'trap "exit 0" TERM; sleep 86400 & wait']
