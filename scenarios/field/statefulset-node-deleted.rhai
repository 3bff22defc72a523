//! Deleting a dead Node also frees its StatefulSet pod, though not at once.
//! The pod garbage collector gives a missing Node 40 seconds to reappear before it removes the pods
//! that were bound to it.
//! tags: field, outage, statefulset
//! source: https://github.com/rancher/rke2/issues/3913

import "_make" as make;

cluster(#{ workers: 3, timings: #{ node_grace: "20s", default_toleration: "30s" } });
// A Node's deletion cannot be rolled back.
requires("simulated");
apply(make::statefulset("db", 1));

let db = statefulset("db");
db.wait_ready();

let original = db.pods()[0];
let victim = original.node;

step("The pod is stuck on a node that is off", || {
    victim.power_off();
    eventually("2m", || original.terminating);
});

step("Delete the Node", || {
    victim.delete();
    consistently("35s", || original.exists);
    eventually("1m", || db.ready_replicas == 1);
    assert_eq(original.disruption, "DeletionByPodGC");
    assert_ne(pod("db-0").uid, original.uid);
});
