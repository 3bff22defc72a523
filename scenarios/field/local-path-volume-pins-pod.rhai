//! A pod with a local-path volume cannot leave a drained node.
//! That provisioner ties each volume to one hostname, so the pod stays Pending until the node is uncordoned.
//! tags: field, drain, statefulset, volume
//! source: https://github.com/rancher/local-path-provisioner/issues/476

// No driver for this class runs on kind.
requires("simulated");
cluster(#{ workers: 3 });
apply_yaml(`
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: local-path}
provisioner: rancher.io/local-path
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  replicas: 1
  serviceName: db
  volumeClaimTemplates:
  - metadata: {name: data}
    spec: {storageClassName: local-path, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec:
      containers:
      - name: main
        image: busybox:1.36
        command: [sh, -c, 'trap "exit 0" TERM; sleep 86400 & wait']
        volumeMounts: [{name: data, mountPath: /data}]
---
apiVersion: v1
kind: Service
metadata: {name: db}
spec: {selector: {app: db}, ports: [{port: 8080, targetPort: 8080}]}
`);
let db = statefulset("db");
db.wait_ready();
let host = pod("db-0").node;
host.drain();
consistently("5m", || db.ready_replicas == 0);
assert(pod("db-0").unschedulable);
host.uncordon();
db.wait_ready();
assert_eq(pod("db-0").node, host);
