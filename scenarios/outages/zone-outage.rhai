//! A zone goes dark: a Deployment recovers, a StatefulSet with a volume cannot.
//! Declaring the nodes out of service frees the stateful pod's name, but its volume is still in the
//! lost zone, and the new pod can run nowhere else.
//! tags: outage, zone, statefulset

cluster(#{
    pools: #{ worker: #{ count: 4, zones: ["a", "b"] } },
    timings: #{ node_grace: "20s", default_toleration: "30s" },
});
apply("../manifests/web.yaml");
apply("manifests/db.yaml");

let web = deployment("web");
let db = statefulset("db");
web.scale(4);
web.wait_ready();
db.wait_ready();
invariant("the other zone keeps serving", || service("web").ready_endpoints >= 2);

let original = db.pods()[0];
let home = original.node.alias("db-host");
let lost = zone(home.zone);
lost.find(|n| n != home).alias("same-zone");

step("The database's zone loses power", || {
    lost.power_off();
    eventually("2m", || web.terminating_replicas == 2 && original.terminating);
    eventually("1m", || web.ready_replicas == 4);
    assert_eq(web.spread("topology.kubernetes.io/zone")[home.zone], 0);
    snapshot("zone-lost");
});

step("Out of service: the pod is recreated, but has nowhere to go", || {
    lost.taint("node.kubernetes.io/out-of-service=nodeshutdown:NoExecute");
    eventually("1m", || !original.exists && pod("db-0").unschedulable);
    for survivor in workers().filter(|n| n.zone != home.zone) {
        assert_contains(pod("db-0").explain(), `${survivor.name}: the volume of claim data-db-0 needs`);
    }
    eventually("1m", || web.terminating_replicas == 0);
    snapshot("volume-stranded");
});

step("Only the zone's return brings the database back", || {
    lost.heal();
    lost.untaint("node.kubernetes.io/out-of-service");
    db.wait_ready();
    assert_eq(pod("db-0").node.zone, home.zone);
});
