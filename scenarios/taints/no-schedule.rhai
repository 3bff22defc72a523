//! NoSchedule keeps running pods and repels new ones.
//! Only the scheduler reads this effect, so it does nothing to a pod that already has its node.
//! tags: taint

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();

let resident = web.pods()[0];
let tainted = resident.node.alias("tainted");
invariant("the pod on the tainted node keeps running", || resident.ready && !resident.terminating);

step("Taint a node", || {
    tainted.taint("maintenance=planned:NoSchedule");
    assert(!resident.tolerates("maintenance=planned:NoSchedule"));
    consistently("20s", || web.ready_replicas == 3);
});

step("New pods go elsewhere", || {
    web.scale(6);
    web.wait_ready();
    assert_eq(tainted.pods(), [resident]);
    snapshot("scaled-up");
});

step("Without the taint, the node takes pods again", || {
    tainted.untaint("maintenance:NoSchedule");
    consistently("10s", || tainted.pods() == [resident]);
    // The other nodes hold two and three pods, so web's spread constraint fills this one first.
    web.scale(9);
    web.wait_ready();
    assert_eq(tainted.pods().len(), 3);
});
