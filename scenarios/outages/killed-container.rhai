//! A killed container restarts where it is: at once the first time, and after a back-off the next.
//! tags: outage, container

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();

let originals = web.pods();
let victim = originals[0];
invariant("no pod is replaced, and the others keep working", || web.pods() == originals && web.working_replicas >= 2);

step("The first kill costs a moment", || {
    victim.kill();
    assert_eq(web.working_replicas, 2);
    eventually("30s", || victim.restarts == 1 && victim.ready);
    assert_eq(victim.get(".status.containerStatuses[0].lastState.terminated.exitCode"), 137);
});

step("The second makes the kubelet wait", || {
    victim.kill("web");
    eventually("20s", || !victim.ready);
    consistently("5s", || !victim.ready);
    eventually("1m", || victim.restarts == 2 && web.working_replicas == 3);
});
