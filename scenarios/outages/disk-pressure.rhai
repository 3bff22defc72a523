//! A full disk evicts pods whatever their budget says.
//! The kubelet does not use the Eviction API. It fails the pod where it stands and leaves the object
//! behind, which is where long lists of Evicted pods come from.
//! tags: outage, pressure, pdb

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");
apply("manifests/strict-budget.yaml");

let web = deployment("web");
web.wait_ready();
invariant("the other replicas keep serving", || service("web").ready_endpoints >= 2);

let guarded = web.pods()[0];
let victim = guarded.node.alias("victim");

step("The budget protects the pod from an operator", || {
    assert_eq(guarded.evict().status, 429);
});

step("It does not protect it from the kubelet", || {
    victim.pressure("disk");
    eventually("1m", || victim.has_taint("node.kubernetes.io/disk-pressure:NoSchedule"));
    eventually("1m", || guarded.phase == "Failed" && guarded.disruption == "TerminationByKubelet");
    assert_eq(guarded.reason, "Evicted");
});

step("A replacement starts elsewhere and the failed pod stays listed", || {
    eventually("1m", || web.ready_replicas == 3);
    consistently("30s", || guarded.exists);
    snapshot("evicted");
});
