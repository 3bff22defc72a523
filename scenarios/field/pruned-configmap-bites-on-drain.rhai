//! A deleted ConfigMap goes unnoticed until a drain moves the pod.
//! The running pod is fine. Its replacement stays in CreateContainerConfigError until the ConfigMap is back.
//! tags: field, drain
//! source: https://github.com/fluxcd/flux2/issues/3378

cluster(#{ workers: 3 });
let settings = `
apiVersion: v1
kind: ConfigMap
metadata: {name: settings-v1}
data: {MODE: one}
`;
apply_yaml(settings);
apply_yaml(`
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: 1
  selector: {matchLabels: {app: app}}
  template:
    metadata: {labels: {app: app}}
    spec:
      containers:
      - name: main
        image: busybox:1.36
        command: [sh, -c, 'trap "exit 0" TERM; sleep 86400 & wait']
        envFrom: [{configMapRef: {name: settings-v1}}]
`);
let app = deployment("app");
app.wait_ready();
resource("ConfigMap", "settings-v1").delete();
consistently("2m", || app.ready_replicas == 1);
app.pods()[0].node.drain();
consistently("2m", || app.ready_replicas == 0);
assert_eq(app.pods()[0].reason, "CreateContainerConfigError");
apply_yaml(settings);
app.wait_ready("3m");
