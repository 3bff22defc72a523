//! A taint meant for one node lands on all of them, and is rolled back.
//! A rollback undoes what came after the checkpoint, keeps what came before, and waits for the workloads to recover.
//! tags: taint, eviction, rollback

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();
let originals = web.pods();

let retiring = workers()[0].alias("retiring");
retiring.taint("retiring:PreferNoSchedule");
let before = checkpoint();

step("Taint every worker by mistake", || {
    workers().taint("maintenance=now:NoExecute");
    eventually("1m", || service("web").ready_endpoints == 0 && web.pending_replicas == 3);
    eventually("1m", || workers().all(|worker| worker.pods().is_empty()));
    snapshot("outage");
});

step("Roll back", || {
    rollback(before);
    assert_eq(changes_since(before), []);
    assert_eq(retiring.taints, ["retiring:PreferNoSchedule"]);
    eventually("30s", || service("web").ready_endpoints == 3);
    assert(originals.all(|original| !original.exists));
    note("Evictions cannot be undone. These are new pods, and they may all be on the node that was cleared first.");
});
