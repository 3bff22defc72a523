//! A restart of the controller manager starts a toleration again.
//! The time that a pod has already spent on a lost node is kept only in memory. So each restart
//! puts off the eviction, and a controller manager that keeps crashing never evicts anything.
//! tags: field, outage
//! source: https://github.com/kubernetes/kubernetes/issues/108268

import "_make" as make;

cluster(#{ workers: 2 });
apply(make::deployment("web", 1));

let web = deployment("web");
web.wait_ready();

let stranded = web.pods()[0];
let host = stranded.node.alias("host");

step("The node is lost, and a minute of the toleration's 300 s goes by", || {
    host.partition();
    eventually("90s", || host.has_taint("node.kubernetes.io/unreachable:NoExecute"));
    consistently("1m", || !stranded.terminating);
});

step("After a restart, the pod waits the whole 300 s again", || {
    restart_component("controller-manager");
    consistently("295s", || !stranded.terminating);
    eventually("1m", || stranded.terminating);
    eventually("1m", || web.working_replicas == 1);
});
