//! A pod on a lost node stays Terminating, although failover has worked.
//! The Deployment does not count that pod and has already replaced it. The object remains because
//! the kubelet that has to confirm its end cannot be reached.
//! tags: field, outage
//! source: https://github.com/kubernetes/kubernetes/issues/72226

import "_make" as make;

cluster(#{ workers: 3, timings: #{ node_grace: "20s", default_toleration: "30s" } });
apply(make::deployment("web", 2, #{ affinity: make::one_per_node("web") }));

let web = deployment("web");
web.wait_ready();

let stranded = web.pods()[0];
let victim = stranded.node.alias("victim");

step("The pod is replaced", || {
    victim.partition();
    eventually("2m", || stranded.terminating && web.ready_replicas == 2);
    snapshot("two-ready-one-terminating");
});

step("Its 30-second grace period ends and it is still listed", || {
    consistently("1m", || stranded.exists && web.pods().len() == 3);
});

step("It goes when the kubelet returns", || {
    victim.heal();
    eventually("1m", || !stranded.exists);
    assert_eq(web.ready_replicas, 2);
});
