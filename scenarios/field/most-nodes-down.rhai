//! When most of a small zone is down, Kubernetes stops evicting.
//! Once at least three nodes and 55% of a zone are not Ready, the node controller suspects the
//! network and hands out no more NoExecute taints. Pods turn unready and stay where they are.
//! tags: field, outage, zone
//! source: https://github.com/kubernetes/kubernetes/issues/101674

import "_make" as make;

// The zone label keeps the control plane's node out of the count.
cluster(#{
    pools: #{ worker: #{ count: 5, zones: ["a"] } },
    timings: #{ node_grace: "20s", default_toleration: "30s" },
});
apply(make::deployment("web", 5, #{ affinity: make::one_per_node("web") }));

let web = deployment("web");
web.wait_ready();

let lost = workers().extract(0, 3);
let no_execute = "node.kubernetes.io/unreachable:NoExecute";

step("Three of five nodes go silent", || {
    lost.partition();
    eventually("1m", || lost.all(|n| n.has_taint("node.kubernetes.io/unreachable:NoSchedule")));
    eventually("10s", || web.ready_replicas == 2);
    sleep("5s");
});

// Heartbeats are not in step, so the node that is missed first can be tainted before the limit applies.
let spared = lost.filter(|n| !n.has_taint(no_execute));

step("NoExecute does not follow, and pods outstay their toleration", || {
    assert(spared.len() >= 2, "more than one node was tainted NoExecute");
    let stranded = spared.map(|n| n.pods()[0]);
    invariant("no further node is tainted", || spared.all(|n| !n.has_taint(no_execute)));
    consistently("1m", || stranded.all(|p| p.phase == "Running" && !p.ready && !p.terminating));
});

step("One node's return starts the evictions on the others", || {
    let still_lost = spared[0];
    lost.find(|n| n != still_lost).heal();
    eventually("1m", || still_lost.has_taint(no_execute));
    eventually("1m", || still_lost.pods()[0].terminating);
});
