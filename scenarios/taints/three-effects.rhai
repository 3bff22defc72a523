//! The three taint effects, side by side.
//! PreferNoSchedule discourages new pods, NoSchedule refuses them, and NoExecute also evicts those that are there.
//! tags: taint, eviction

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();

// There is one pod on each node.
let originals = web.pods();
let discouraging = originals[0].node.alias("prefer-no-schedule");
let refusing = originals[1].node.alias("no-schedule");
let evicting = originals[2].node.alias("no-execute");

step("PreferNoSchedule and NoSchedule leave running pods alone", || {
    discouraging.taint("example:PreferNoSchedule");
    refusing.taint("example:NoSchedule");
    consistently("20s", || web.pods() == originals && web.ready_replicas == 3);
});

step("NoExecute evicts, and only the PreferNoSchedule node will take the replacement", || {
    evicting.taint("example:NoExecute");
    eventually("1m", || evicting.pods().is_empty() && web.ready_replicas == 3);
    assert_eq(refusing.pods(), [originals[1]]);
    assert_eq(discouraging.pods().len(), 2);
    snapshot("all-three");
});
