//! A node that reboots within the toleration keeps its pods, and their containers restart.
//! tags: outage

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();

let originals = web.pods();
let passenger = originals[0];
let host = passenger.node.alias("host");
invariant("no pod is replaced, and the others keep working", || web.pods() == originals && web.working_replicas >= 2);

step("The node goes down for 90 s", || {
    host.reboot(#{ down: "90s" });
    note("Users feel it at once. Kubernetes needs most of a minute.");
    assert(web.working_replicas == 2 && web.ready_replicas == 3);
    eventually("80s", || !host.ready && web.ready_replicas == 2);
});

step("It comes back by itself", || {
    eventually("2m", || host.ready && web.working_replicas == 3);
    assert_eq(passenger.restarts, 1);
});
