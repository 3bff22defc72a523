//! Changing a taint from NoSchedule to NoExecute evicts pods.
//! Even a pod that tolerated the taint has to go, if its toleration names the old effect.
//! tags: taint, toleration, eviction

import "_workloads" as workloads;

cluster(#{ workers: 3 });

let tainted = workers()[0].alias("tainted");
tainted.label("team=data");
tainted.taint("team=data:NoSchedule");

let one_effect = workloads::deploy("one-effect", #{
    nodeSelector: #{ team: "data" },
    tolerations: [#{ key: "team", value: "data", effect: "NoSchedule" }],
});
let any_effect = workloads::deploy("any-effect", #{
    nodeSelector: #{ team: "data" },
    tolerations: [#{ key: "team", value: "data" }],
});

step("Under NoSchedule, both workloads run on the node", || {
    one_effect.wait_ready();
    any_effect.wait_ready();
    snapshot("no-schedule");
});

let evicted = one_effect.pods()[0];
let survivor = any_effect.pods()[0];
invariant("a toleration without an effect covers them all", || survivor.ready && !survivor.terminating);

step("Change the effect", || {
    tainted.taint("team=data:NoExecute", #{ overwrite: true });
    note("A taint is identified by its key and effect, so even with overwrite this adds a second one.");
    assert_eq(tainted.taints.len(), 2);
    tainted.untaint("team:NoSchedule");
    assert_eq(tainted.taints, ["team=data:NoExecute"]);
});

step("The pod that tolerated only NoSchedule is evicted, and has nowhere to go", || {
    eventually("5s", || evicted.terminating);
    assert_eq(evicted.disruption, "DeletionByTaintManager");
    eventually("1m", || tainted.pods() == [survivor] && one_effect.pending_replicas == 1);
    snapshot("no-execute");
});
