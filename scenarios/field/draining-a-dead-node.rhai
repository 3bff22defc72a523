//! Draining a dead node hangs, even though every eviction succeeds.
//! A drain waits for its pods to disappear, which takes a kubelet. It can be told to stop waiting for
//! those whose deletion is overdue.
//! tags: field, drain, outage
//! source: https://github.com/kubernetes/kubernetes/pull/85577

// The default toleration keeps the taint from evicting the pod before the drain does.
cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();

let stranded = web.pods()[0];
let victim = stranded.node.alias("victim");

step("The node dies", || {
    victim.partition();
    eventually("90s", || victim.has_taint("node.kubernetes.io/unreachable:NoExecute"));
});

step("An ordinary drain evicts the pod, then times out", || {
    let failure = assert_fails("timed out", || victim.drain(#{ timeout: "45s" }));
    assert_contains(failure, "still Terminating");
    assert_eq(stranded.disruption, "EvictionByEvictionAPI");
});

step("A drain that skips overdue pods finishes, and leaves the pod behind", || {
    victim.drain(#{ timeout: "15s", grace_period: 1, skip_wait_for_delete_timeout: 1 });
    assert(stranded.exists && stranded.terminating);
    eventually("1m", || web.ready_replicas == 3);
    snapshot("drained");
});
