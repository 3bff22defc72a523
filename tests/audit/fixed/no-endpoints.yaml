# The selector matches.
apiVersion: v1
kind: Service
metadata: { name: front }
spec: { selector: { app: proxy }, ports: [{ port: 80 }] }
