//! A rolling update deadlocks when the new pod needs the old pod's ReadWriteOnce disk on another node.
//! The old pod waits for the new one to be ready, and the new one for the disk (Multi-Attach). The cordon only
//! settles where the new pod lands.
//! tags: field, rollout, volume
//! source: https://github.com/harvester/vm-import-controller/issues/23

// No driver for this class runs on kind.
requires("simulated");
cluster(#{ pools: #{ worker: #{ count: 3, zones: ["a"] } } });
apply_yaml(`
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: block}
provisioner: ebs.csi.aws.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: data}
spec: {storageClassName: block, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 1
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
      containers:
      - name: main
        image: busybox:1.36
        command: [sh, -c, 'trap "exit 0" TERM; sleep 86400 & wait']
        volumeMounts: [{name: data, mountPath: /data}]
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec: {selector: {app: app}, ports: [{port: 8080, targetPort: 8080}]}
`);
let app = deployment("app");
app.wait_ready();
let old = app.pods()[0];
old.node.cordon();
app.restart();
eventually("30s", || app.pods().some(|p| p != old && p.node != ()));
let fresh = app.pods().filter(|p| p != old)[0];
assert_ne(fresh.node, old.node);
consistently("9m", || fresh.phase == "Pending" && old.ready);
eventually("3m", || app.rollout_state == "stalled");
