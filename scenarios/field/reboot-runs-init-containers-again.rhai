//! After a reboot a pod's init containers run again before its program.
//! That issue was a regression from this rule. The killed container shows as Unknown, with exit code 255.
//! tags: field, outage, container
//! source: https://github.com/kubernetes/kubernetes/issues/120247

cluster(#{ workers: 3 });
simulate(#{ image: "busybox:1.37", state: "complete", after: "60s", real_too: true });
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
      initContainers: [{name: prepare, image: "busybox:1.37", command: [sleep, "60"]}]
      containers:
      - name: main
        image: busybox:1.36
        command: [sh, -c, 'trap "exit 0" TERM; sleep 86400 & wait']
`);
let app = deployment("app");
app.wait_ready();
let only = app.pods()[0];
let host = only.node;
host.power_off();
eventually("90s", || !only.ready);
host.heal();
let took = eventually("4m", || only.ready);
note(`ready ${took} s after the boot; last state ${only.get(".status.containerStatuses[0].lastState")}`);
assert(took >= 60);
assert_eq(only.get(".status.containerStatuses[0].restartCount"), 1);
assert_matches(only.get(".status.containerStatuses[0].lastState.terminated"), #{ exitCode: 255, reason: "Unknown" });
