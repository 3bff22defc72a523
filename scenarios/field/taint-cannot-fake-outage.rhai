//! An outage cannot be faked with the unreachable taint.
//! The node controller owns that taint and takes it off any node that is Ready. To rehearse an
//! outage, stop the heartbeats with partition().
//! tags: field, taint, outage

cluster(#{ workers: 3, timings: #{ node_grace: "20s", default_toleration: "30s" } });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();

let resident = web.pods()[0];
let victim = resident.node.alias("victim");
let unreachable = "node.kubernetes.io/unreachable:NoExecute";

step("Added by hand, the taint is gone in seconds and evicts nothing", || {
    invariant("the pod is undisturbed", || resident.ready && !resident.terminating);
    note("taint() is expected to warn here.");
    victim.taint(unreachable);
    eventually("10s", || !victim.has_taint(unreachable));
    consistently("40s", || victim.ready && victim.taints.is_empty());
});

step("After a partition, it stays and the pod is evicted", || {
    victim.partition();
    eventually("1m", || victim.has_taint(unreachable));
    consistently("20s", || victim.has_taint(unreachable));
    eventually("30s", || resident.disruption == "DeletionByTaintManager");
});
