//! A hung program is taken out of its Service by its readiness probe, and only a liveness probe restarts it.
//! tags: outage, container

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();

step("Without a liveness probe it stays hung", || {
    let victim = web.pods()[0];
    victim.hang();
    note("Users feel it at once. Kubernetes needs three failed probes.");
    assert(web.working_replicas == 2 && web.ready_replicas == 3);
    eventually("20s", || service("web").ready_endpoints == 2);
    consistently("20s", || !victim.ready && victim.restarts == 0);
    victim.heal();
    eventually("20s", || service("web").ready_endpoints == 3);
});

step("Add a liveness probe", || {
    let server = #{ name: "web", livenessProbe: #{ httpGet: #{ port: 8080 }, periodSeconds: 3 } };
    web.patch(#{ spec: #{ template: #{ spec: #{ terminationGracePeriodSeconds: 5, containers: [server] } } } });
    web.wait_ready();
    eventually("1m", || web.terminating_replicas == 0);
});

step("Now the kubelet kills it, once its grace period is over", || {
    let victim = web.pods()[0];
    victim.hang();
    consistently("10s", || victim.restarts == 0);
    eventually("40s", || victim.restarts == 1 && web.working_replicas == 3);
    assert_eq(victim.get(".status.containerStatuses[0].lastState.terminated.exitCode"), 137);
});
