//! A PreferNoSchedule node is avoided, yet used when nothing else fits.
//! The taint lowers the node's score. It never rules the node out, so it cannot reserve one.
//! tags: taint, scheduling

import "_workloads" as workloads;

cluster(#{ workers: 3 });

let spare = workers()[0].alias("spare");
spare.taint("spare:PreferNoSchedule");

step("Pods with a choice crowd onto the other nodes", || {
    let batch = workloads::deploy("batch", #{ replicas: 4 });
    batch.wait_ready();
    assert_eq(spare.pods(), []);
    snapshot("avoided");
});

step("A pod with no other choice goes there, without a toleration", || {
    // Its spread constraint allows web no second pod on a node while another node has none.
    apply("../manifests/web.yaml");
    deployment("web").wait_ready();
    assert_eq(spare.pods().map(|guest| guest.labels.app), ["web"]);
    assert(!spare.pods()[0].tolerates("spare:PreferNoSchedule"));
    snapshot("used");
});
