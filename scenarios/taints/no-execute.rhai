//! NoExecute evicts at once.
//! A pod that does not tolerate the taint is deleted without delay, and does not come back when the taint goes.
//! tags: taint, eviction

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();
invariant("the pods on other nodes keep serving", || service("web").ready_endpoints >= 2);

let resident = web.pods()[0];
let tainted = resident.node.alias("tainted");

step("Taint a node", || {
    tainted.taint("maintenance=now:NoExecute");
    eventually("5s", || resident.terminating);
    assert_eq(resident.disruption, "DeletionByTaintManager");
    note("This is a plain deletion, not a call to the Eviction API: no disruption budget can hold it up.");
});

step("The replacement starts elsewhere", || {
    eventually("1m", || web.ready_replicas == 3 && tainted.pods().is_empty());
    snapshot("evicted");
});

step("Removing the taint moves nothing back", || {
    tainted.untaint("maintenance");
    consistently("20s", || tainted.pods().is_empty());
});
