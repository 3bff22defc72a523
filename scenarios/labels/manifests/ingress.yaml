# Routes to the web Service. No ingress controller is needed: only the object is looked at.
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: web
  annotations:
    example.com/read-timeout: "60"
    example.com/allowed-sources: 10.0.0.0/8
spec:
  defaultBackend:
    service:
      name: web
      port:
        number: 80
