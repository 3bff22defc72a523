//! A liveness probe kills a program that needs longer to start than the probe allows.
//! Both probes ask the same port, which opens after 90 s. The third failed liveness probe, at about 30 s,
//! restarts the container, for ever.
//! tags: field, container
//! source: https://github.com/treeverse/charts/issues/143

cluster(#{ workers: 2 });
simulate(#{ image: "busybox:1.36", state: "ready", after: "90s", real_too: true });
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
        command: [sh, -c, 'trap "exit 1" TERM; sleep 90 & wait; echo ok > /tmp/index.html; httpd -f -p 8080 -h /tmp & wait']
        readinessProbe: {httpGet: {port: 8080}}
        livenessProbe: {httpGet: {port: 8080}}
`);
let app = deployment("app");
consistently("5m", || app.ready_replicas == 0);
assert(app.pods()[0].get(".status.containerStatuses[0].restartCount") >= 3);
