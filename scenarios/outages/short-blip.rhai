//! A blip shorter than the toleration moves nothing.
//! A silent node's pods leave the Service as soon as the silence is noticed, but their eviction is
//! only a timer, and the node's return cancels it.
//! tags: outage

cluster(#{ workers: 3, timings: #{ node_grace: "20s", default_toleration: "60s" } });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();

let originals = web.pods();
let victim = originals[0].node.alias("victim");
invariant("no pod is evicted", || originals.all(|p| p.exists && !p.terminating));

step("The node goes silent and its pod stops getting traffic", || {
    victim.partition();
    eventually("1m", || victim.has_taint("node.kubernetes.io/unreachable:NoExecute"));
    eventually("10s", || service("web").ready_endpoints == 2);
    sleep("10s");
});

step("It is back before the toleration ends", || {
    victim.heal();
    victim.wait_ready("45s");
    eventually("30s", || service("web").ready_endpoints == 3);
});

step("The old deadline passes and nothing happens", || {
    consistently("1m", || web.pods() == originals);
    snapshot("unmoved");
});
