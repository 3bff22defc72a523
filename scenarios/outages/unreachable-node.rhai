//! A worker stops answering; its pods move once their five-minute toleration ends.
//! tags: outage

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();
invariant("the service keeps an endpoint", || service("web").ready_endpoints >= 1);

let stranded = web.pods()[0];
let victim = stranded.node.alias("victim");

step("Cut the node off", || {
    victim.partition();
    // The grace period is 50 s, or 40 s before Kubernetes 1.32, and runs from the last heartbeat.
    consistently("25s", || victim.ready);
    eventually("45s", || victim.has_taint("node.kubernetes.io/unreachable:NoExecute"));
});

step("Pods wait out their toleration, then move", || {
    let tainted_at = now();
    consistently("4m", || web.terminating_replicas == 0);
    eventually("2m", || stranded.terminating);
    let waited = now() - tainted_at;
    assert(abs(waited - 300) <= 1, `the eviction came ${waited} s after the taint`);
    eventually("1m", || web.ready_replicas == 3);
    note("The old pod stays Terminating: only its kubelet can confirm that it has stopped.");
    snapshot("after-eviction");
});

step("Recover", || {
    victim.heal();
    eventually("1m", || victim.pods().is_empty());
    victim.wait_ready();
    snapshot("recovered");
});
