apiVersion: batch/v1
kind: Job
metadata: { name: wipe, annotations: { helm.sh/hook: pre-delete } }
spec: { template: { spec: { restartPolicy: Never, containers: [{ name: wipe, image: "busybox:1.36", command: ["true"] }] } } }
