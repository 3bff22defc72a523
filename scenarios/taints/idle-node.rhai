//! A taint that nobody tolerates leaves its node idle.
//! The node is Ready, is not cordoned and raises no alarm, while the others carry all the load.
//! tags: taint, scheduling

cluster(#{ workers: 3 });

let forgotten = workers()[0].alias("forgotten");
forgotten.taint("team=disbanded:NoSchedule");

apply("../manifests/web.yaml");
let web = deployment("web");

step("However far the workload grows, the node gets none of it", || {
    invariant("the node looks healthy", || forgotten.ready && !forgotten.cordoned);
    invariant("the node is idle", || forgotten.pods().is_empty());
    web.scale(6);
    web.wait_ready();
    snapshot("idle");
});

step("Find the cause", || {
    assert(pods().all(|running| !running.tolerates("team=disbanded:NoSchedule")));
    assert_contains(web.pods()[0].explain(), `${forgotten.name}: untolerated taint team=disbanded:NoSchedule`);
});

step("Remove the taint", || {
    forgotten.untaint("team");
    note("Nothing rebalances running pods. The node fills only as new ones are made.");
    consistently("10s", || forgotten.pods().is_empty());
    web.scale(9);
    web.wait_ready();
    assert_eq(forgotten.pods().len(), 3);
    snapshot("back-in-use");
});
