//! A Job that ignores DisruptionTarget gets a new pod after a drain.
//! The program has no SIGTERM handler, so it is killed, its pod is Failed, and the rule keeps that from counting.
//! Ten minutes of work cannot be complete after one.
//! tags: field, drain, job
//! source: https://github.com/TangleML/tangle/pull/358

cluster(#{ workers: 3 });
simulate(#{ image: "busybox:1.36", state: "complete", after: "10m", real_too: true });
apply_yaml(`
apiVersion: batch/v1
kind: Job
metadata: {name: work}
spec:
  backoffLimit: 0
  podFailurePolicy:
    rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]
  template:
    spec:
      restartPolicy: Never
      containers: [{name: main, image: "busybox:1.36", command: [sleep, "600"]}]
`);
let work = job("work");
eventually("1m", || work.ready_replicas == 1);
sleep("1m");
let first = work.pods()[0];
first.node.drain();
sleep("20s");
note(`first pod ${first.phase}, exit ${first.get(".status.containerStatuses[0].state.terminated.exitCode")}; Job succeeded=${work.get(".status.succeeded")}`);
assert_ne(work.condition("Complete"), "True");
assert_eq(first.phase, "Failed");
eventually("2m", || work.pods().some(|p| p != first && p.ready));
work.wait_ready("12m");
