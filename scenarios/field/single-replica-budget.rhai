//! One replica under minAvailable: 1 blocks every drain.
//! Such a budget never has a disruption to give, and a drain does not start a spare pod to make one.
//! tags: field, drain, pdb
//! source: https://github.com/kubermatic/kubermatic/issues/7110

import "_make" as make;

cluster(#{ workers: 3 });
apply(make::deployment("controller", 1));
apply(make::budget("controller", "controller", #{ minAvailable: 1 }));

let controller = deployment("controller");
controller.wait_ready();
invariant("a replica is always ready", || controller.ready_replicas >= 1);

let original = controller.pods()[0];
let host = original.node.alias("draining");

step("The drain times out and leaves the node cordoned", || {
    let failure = assert_fails("timed out", || host.drain(#{ timeout: "20s" }));
    assert_contains(failure, "DisruptionBudget");
    assert(host.cordoned && !original.terminating);
    snapshot("blocked");
});

step("With a second replica it completes", || {
    controller.scale(2);
    host.drain(#{ timeout: "1m" });
    assert(!original.exists);
    controller.wait_ready();
    snapshot("drained");
});
