//! The example survives the loss of a node.
//! A worker stops answering. Its pods wait out their five-minute toleration and are then replaced elsewhere.
//! tags: outage

cluster(#{ workers: 3 });
apply("manifests/example.yaml");

let web = deployment("web");
web.wait_ready();

// How many ready pods each node has. It fails if they ever pile up on one.
snapshot("spread", placement("kubernetes.io/hostname"));

// Judged after every event in the cluster, from here to the end.
invariant("two replicas keep serving", || service("web").ready_endpoints >= 2);

// The scheduler chooses the node, so the snapshot calls it by an alias.
let victim = web.pods()[0].node.alias("victim");

step("Cut the node off", || {
    victim.partition();
    eventually("90s", || !victim.ready);
});

step("Wait for its pod to be replaced", || {
    eventually("6m", || web.terminating_replicas == 1 && web.ready_replicas == 3);
    snapshot("after-eviction");
});

step("Bring the node back", || {
    victim.heal();
    eventually("1m", || victim.ready && victim.pods().is_empty());
});
