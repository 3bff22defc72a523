# LEAK stands wherever people keep secrets.
apiVersion: v1
kind: Namespace
metadata: { name: shop, annotations: { owner: LEAK } }
---
apiVersion: v1
kind: Secret
metadata: { name: password, namespace: shop }
stringData: { password: LEAK }
---
apiVersion: v1
kind: ConfigMap
metadata: { name: settings, namespace: shop }
data: { password: LEAK }
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: { name: important }
description: LEAK
value: 1000
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: { name: sandboxed }
handler: runsc
overhead: { podFixed: { cpu: 10m } }
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: { name: fast }
provisioner: disks.example.com
volumeBindingMode: WaitForFirstConsumer
parameters: { password: LEAK }
mountOptions: [password=LEAK]
---
apiVersion: v1
kind: PersistentVolume
metadata: { name: spare }
spec:
  capacity: { storage: 1Gi }
  accessModes: [ReadWriteOnce]
  mountOptions: [password=LEAK]
  csi: { driver: disks.example.com, volumeHandle: LEAK, volumeAttributes: { password: LEAK } }
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: shop
  annotations: { kubectl.kubernetes.io/last-applied-configuration: '{"env":"LEAK"}', kapp.k14s.io/original: LEAK }
spec:
  replicas: 3
  minReadySeconds: 20
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web }, annotations: { vault.example.com/template: LEAK } }
    spec:
      priorityClassName: important
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: { matchLabels: { app: web } }
          matchLabelKeys: [pod-template-hash]
      volumes:
        - { name: inline, csi: { driver: vault.example.com, volumeAttributes: { token: LEAK } } }
        - { name: flex, flexVolume: { driver: example/smb, options: { password: LEAK } } }
      initContainers: [{ name: migrate, image: migrate:1, args: [LEAK] }]
      containers:
        - name: main
          image: web:1
          command: [serve, LEAK]
          args: [--password=LEAK]
          env: [{ name: PASSWORD, value: LEAK }]
          ports: [{ name: http, containerPort: 8080 }]
          resources: { requests: { cpu: 500m } }
          livenessProbe: { exec: { command: [check, LEAK] } }
          startupProbe: { exec: { command: [check, LEAK] } }
          readinessProbe:
            initialDelaySeconds: 15
            httpGet: { port: http, path: "/ready?key=LEAK", httpHeaders: [{ name: Authorization, value: LEAK }] }
          lifecycle:
            postStart: { exec: { command: [LEAK] } }
            preStop: { httpGet: { port: http, path: /LEAK } }
---
# The selector of `web` matches this one's ReplicaSets too. Its rollout is made to stall.
apiVersion: apps/v1
kind: Deployment
metadata: { name: canary, namespace: shop }
spec:
  replicas: 4
  selector: { matchLabels: { app: web, track: canary } }
  template:
    metadata: { labels: { app: web, track: canary } }
    spec: { runtimeClassName: sandboxed, containers: [{ name: main, image: canary:1 }] }
---
apiVersion: v1
kind: Service
metadata: { name: web, namespace: shop }
spec: { type: NodePort, selector: { app: web }, ports: [{ port: 80, targetPort: 8080 }] }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: { name: db, namespace: shop }
spec: { maxUnavailable: 1, selector: { matchLabels: { app: db } } }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: db, namespace: shop }
spec:
  replicas: 2
  serviceName: db
  selector: { matchLabels: { app: db } }
  volumeClaimTemplates:
    - metadata: { name: data, annotations: { key: LEAK } }
      spec: { storageClassName: fast, accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } }
  template:
    metadata: { labels: { app: db } }
    spec: { containers: [{ name: main, image: db:1, env: [{ name: PASSWORD, value: LEAK }] }] }
---
# Its node is lost, so its pod stays Terminating.
apiVersion: apps/v1
kind: StatefulSet
metadata: { name: stranded, namespace: shop }
spec:
  serviceName: stranded
  selector: { matchLabels: { app: stranded } }
  template:
    metadata: { labels: { app: stranded } }
    spec:
      nodeSelector: { kubernetes.io/hostname: edge-1 }
      tolerations: [{ key: edge, operator: Exists }]
      containers: [{ name: main, image: db:1 }]
---
# There is one GPU, so one of these stays Pending.
apiVersion: apps/v1
kind: Deployment
metadata: { name: trainer, namespace: shop }
spec:
  replicas: 2
  selector: { matchLabels: { app: trainer } }
  template:
    metadata: { labels: { app: trainer } }
    spec:
      tolerations: [{ key: gpu, operator: Exists }]
      containers: [{ name: main, image: trainer:1, resources: { limits: { nvidia.com/gpu: 1 } } }]
---
apiVersion: batch/v1
kind: Job
metadata: { name: export, namespace: shop }
spec:
  completionMode: Indexed
  completions: 2
  template:
    spec:
      restartPolicy: Never
      volumes:
        - name: scratch
          ephemeral: { volumeClaimTemplate: { spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 1Gi } } } } }
      containers: [{ name: main, image: export:1 }]
---
apiVersion: batch/v1
kind: CronJob
metadata: { name: report, namespace: shop }
spec:
  schedule: "0 0 30 2 *"
  jobTemplate:
    spec: { template: { spec: { restartPolicy: Never, containers: [{ name: main, image: report:1, args: [LEAK] }] } } }
---
# The label that it selects is later taken from its node.
apiVersion: v1
kind: Pod
metadata:
  name: operated
  namespace: shop
  ownerReferences: [{ apiVersion: example.com/v1, kind: Cluster, name: main, uid: "1", controller: true }]
spec:
  nodeSelector: { legacy: "true" }
  containers: [{ name: main, image: crashing:1 }]
