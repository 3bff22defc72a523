//! The twin of original.rhai starts alike, stays so, and then behaves as the original would.

import "_shape" as shape;

cluster(#{ capture: "capture.json" });
exec(["sh", "-c", `printf %s "$0" > twin.txt`, shape::all()]);
let at_start = pods().map(|pod| pod.uid);
consistently("2m", || pods().map(|pod| pod.uid) == at_start && !node("edge-1").ready && !node("edge-2").ready);

assert(pods().all(|pod| pod.object.metadata.namespace == "shop"));
assert_eq(nodes().map(|node| node.pool), ["control-plane", "worker", "worker", "worker", "general", "general", "general", "gpu"]);
assert_eq(zone("a").len(), 2);
assert_eq(service("shop/web").ready_endpoints, 6);
assert_eq(pod("shop/operated").object.metadata.ownerReferences, ());
assert(pod("shop/operated").get(".status.containerStatuses[0].restartCount") > 2);
assert(resource("cronjob", "shop/report").get(".spec.suspend"));
assert_eq(resource("pvc", `shop/${job("shop/export").pods()[0].name}-scratch`).get(".metadata.ownerReferences[0].kind"), "Pod");

step("What was wrong with a node is not the script's to cure", || {
    node("edge-1").partition();
    node("edge-1").heal();
    consistently("20s", || !node("edge-1").ready);
});

step("The scheduler places replacements, and heeds the volume's zone", || {
    let web = deployment("shop/web");
    let from = web.pods()[0].node;
    from.cordon();
    web.pods()[0].delete();
    eventually("2m", || web.ready_replicas == 3 && web.pods().len() == 3);
    assert_eq(web.get(".spec.template.spec.nodeName"), ());
    from.uncordon();

    let held = zone(pod("shop/db-0").node.zone);
    held.cordon();
    pod("shop/db-0").delete();
    eventually("1m", || pod("shop/db-0").unschedulable);
    assert_contains(pod("shop/db-0").explain(), "the volume of claim data-db-0 needs");
    assert_eq(pod("shop/db-1").evict().status, 429);
    held.uncordon();
    statefulset("shop/db").wait_ready();
});

step("A new node of a captured pool takes the Pending pod", || {
    let trainer = deployment("shop/trainer");
    assert_eq(trainer.pending_replicas, 1);
    assert_eq(add_node("gpu").name, "gpu-2");
    trainer.wait_ready();
});

step("The stalled rollout can be undone", || {
    deployment("shop/canary").rollout_undo();
    deployment("shop/canary").wait_ready();
});

step("What the capture dropped can be put back", || {
    let probe = #{ httpGet: #{ port: "http", path: "/ready" } };
    deployment("shop/web").patch(#{ spec: #{ template: #{ spec: #{ containers: [#{ name: "main", readinessProbe: probe }] } } } });
    deployment("shop/web").wait_ready();
});

rollback();
assert_eq(deployment("shop/web").ready_replicas, 3);
assert(node("general-3").cordoned);
