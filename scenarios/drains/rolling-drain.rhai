//! Every node is drained in turn, with no loss of service.
//! The loop never waits for a replacement pod. The budget sets the pace, by holding each eviction
//! back until two other replicas are ready.
//! tags: drain, pdb

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");
apply("manifests/budget.yaml");

let web = deployment("web");
web.wait_ready();
invariant("two replicas keep serving", || service("web").ready_endpoints >= 2);

let originals = web.pods();

for worker in workers() {
    step(`Drain ${worker.name} and return it to service`, || {
        worker.drain(#{ timeout: "2m" });
        assert_eq(worker.pods(), []);
        worker.uncordon();
        eventually("30s", || worker.taints.is_empty());
    });
}

step("Every pod has been replaced", || {
    web.wait_ready();
    assert(originals.all(|p| !p.exists && p.disruption == "EvictionByEvictionAPI"));
    note("Nothing moves pods back, so the node that was drained last stays empty.");
    snapshot("after-the-last-drain");
});
