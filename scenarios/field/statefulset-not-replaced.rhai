//! A StatefulSet's pod on a dead node is not replaced until someone vouches that it has stopped.
//! Its successor needs the same name, and the old object holds that name. The out-of-service taint
//! releases it, as does the kubelet's return.
//! tags: field, outage, statefulset
//! source: https://github.com/rancher/rke2/issues/3913

import "_make" as make;

cluster(#{ workers: 3, timings: #{ node_grace: "20s", default_toleration: "30s" } });
apply("../manifests/web.yaml");
apply(make::statefulset("db", 1));

let web = deployment("web");
let db = statefulset("db");
web.wait_ready();
db.wait_ready();

let original = db.pods()[0];
let victim = original.node.alias("victim");

step("The Deployment recovers from a power cut and the StatefulSet does not", || {
    victim.power_off();
    eventually("2m", || original.terminating && web.terminating_replicas == 1 && web.ready_replicas == 3);
    consistently("1m", || pod("db-0").uid == original.uid && db.ready_replicas == 0);
    snapshot("stuck");
});

step("The out-of-service taint releases the name", || {
    note("Make sure that the machine is off first, or two copies of db-0 may run at once.");
    victim.taint("node.kubernetes.io/out-of-service=nodeshutdown:NoExecute");
    eventually("1m", || db.ready_replicas == 1 && victim.pods().is_empty());
    assert_ne(pod("db-0").uid, original.uid);
    snapshot("replaced");
});

step("After a second outage, the kubelet's return does the same", || {
    let successor = db.pods()[0];
    let host = successor.node;
    host.partition();
    eventually("2m", || successor.terminating);
    host.heal();
    eventually("1m", || !successor.exists && db.ready_replicas == 1);
});
