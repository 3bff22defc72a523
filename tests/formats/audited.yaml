apiVersion: v1
kind: Pod
metadata: {name: huge}
spec:
  containers:
    - name: main
      image: app:1
      resources: {requests: {cpu: "100"}}
---
apiVersion: v1
kind: Service
metadata: {name: spare}
spec:
  selector: {app: spare}
  ports: [{port: 80}]
