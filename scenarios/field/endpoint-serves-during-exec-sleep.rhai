//! During a preStop exec of sleep the endpoint is terminating, not ready, and still serving.
//! The same as with the built-in action, in the spelling that predates it.
//! tags: field, eviction, service
//! source: https://github.com/kubernetes/kubernetes/pull/89780

cluster(#{ workers: 2 });
requires(">=1.30");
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
      terminationGracePeriodSeconds: 60
      containers:
      - name: main
        image: busybox:1.36
        command: [sh, -c, 'echo ok > /tmp/index.html; trap "exit 0" TERM; httpd -f -p 8080 -h /tmp & wait']
        readinessProbe: {httpGet: {port: 8080}, periodSeconds: 2}
        lifecycle: {preStop: {exec: {command: [sleep, "40"]}}}
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec: {selector: {app: app}, ports: [{port: 8080, targetPort: 8080}]}
`);
let app = deployment("app");
app.wait_ready();
let old = app.pods()[0];
let name = old.name;
let slice = resources("EndpointSlice", "kubernetes.io/service-name=app")[0];
let draining = || (slice.object.endpoints ?? []).some(|e| e.targetRef.name == name
    && e.conditions == #{ ready: false, serving: true, terminating: true });
old.evict();
eventually("5s", draining);
consistently("35s", draining);
eventually("20s", || !old.exists);
