//! Faults of containers and of the control plane, alike on simulated nodes and on kind.

cluster(#{ workers: 3, timings: #{ node_grace: "20s", default_toleration: "30s" } });
apply("../../scenarios/manifests/web.yaml");

let web = deployment("web");
let front = service("web");
web.wait_ready();
let originals = web.pods();

step("A killed container exits with 137, and restarts in its pod", || {
    let killed = originals[0];
    killed.kill();
    assert(!killed.ready && web.working_replicas == 2);
    eventually("1m", || killed.restarts == 1 && killed.working);
    assert_eq(killed.get(".status.containerStatuses[0].lastState.terminated.exitCode"), 137);
});

step("Hung containers fail their probes, until heal() or a rollback", || {
    web.wait_ready();
    let before = checkpoint();
    [originals[1], originals[2]].hang();
    assert_eq(web.working_replicas, 1);
    eventually("1m", || front.ready_endpoints == 1 && front.serving_endpoints == 1);
    originals[1].heal();
    eventually("1m", || front.ready_endpoints == 2);
    rollback(before);
    assert_eq([web.working_replicas, originals[1].restarts, originals[2].restarts], [3, 0, 0]);
});

step("A hung container that is killed needs no cure", || {
    let twice = originals[1];
    twice.hang();
    twice.kill();
    eventually("1m", || twice.restarts == 1 && twice.working);
});

step("The scheduler and the controller manager work again after a restart", || {
    restart_component("scheduler");
    restart_component("controller-manager");
    web.scale(4);
    web.wait_ready();
    assert_eq(web.working_replicas, 4);
});
