# The selector has a typing mistake.
apiVersion: v1
kind: Service
metadata: { name: front }
spec: { selector: { app: proxi }, ports: [{ port: 80 }] }
