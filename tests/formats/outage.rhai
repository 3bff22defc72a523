//! Written for the first release, with the snapshots beside it.
//! tags: sample

cluster(#{ pools: #{ worker: #{ count: 2, zones: ["a", "b"] }, gpu: #{ taints: ["gpu:NoSchedule"] } } });
apply(param("manifest"));
let web = deployment("web");
web.wait_ready();

step("Lose a node", || {
    node("worker-1").partition();
    eventually("7m", || web.terminating_replicas > 0 && web.ready_replicas == 3);
    snapshot("lost");
    snapshot("a value", #{ replicas: web.replicas, words: ["on", "two\nlines"] });
    save("replicas", web.replicas);
});
