# More of the shop: things that a careless drill could destroy, and that no controller would bring back.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: urgent}
value: 1000
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: api, namespace: shop, labels: {team: shop}}
spec:
  replicas: 2
  revisionHistoryLimit: 2
  selector: {matchLabels: {app: api}}
  template:
    metadata: {labels: {app: api}}
    spec:
      containers:
        - {name: main, image: "api:VERSION", env: [{name: MODE, value: plain}], ports: [{containerPort: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: api, namespace: shop}
spec: {selector: {app: api}, ports: [{name: http, port: 80}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop}
spec:
  replicas: 2
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenScaled: Delete}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: main, image: "db:1"}]}
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: log, namespace: shop}
spec:
  podManagementPolicy: Parallel
  selector: {matchLabels: {app: log}}
  template:
    metadata: {labels: {app: log}}
    spec: {containers: [{name: main, image: "log:VERSION"}]}
  volumeClaimTemplates:
    - {metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent, namespace: shop}
spec:
  selector: {matchLabels: {app: agent}}
  template:
    metadata: {labels: {app: agent}}
    spec:
      nodeSelector: {drill: "yes"}
      containers: [{name: main, image: "agent:VERSION"}]
---
apiVersion: v1
kind: Pod
metadata: {name: notebook, namespace: shop, labels: {role: notebook}}
spec:
  nodeName: worker-1
  containers:
    - {name: main, image: notebook, env: [{name: PASSWORD, value: plain-env-4711}], resources: {requests: {cpu: 3}}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: import, namespace: shop}
spec:
  suspend: true
  template:
    spec: {restartPolicy: Never, containers: [{name: main, image: import}]}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: flags, namespace: shop, finalizers: [shop.example/keep]}
data: {mode: normal}
