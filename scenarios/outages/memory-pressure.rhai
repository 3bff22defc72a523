//! A node short of memory evicts the pods that requested none first.
//! The kubelet does this by itself, one pod at a time, while a taint keeps new pods away. The taint
//! outlasts the shortage by five minutes, so that the node does not flap.
//! tags: outage, pressure

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");
apply("manifests/cache.yaml");

let web = deployment("web");
let cache = deployment("cache");
web.wait_ready();
cache.wait_ready();

let with_request = cache.pods()[0];
let victim = with_request.node.alias("victim");
let best_effort = web.pods().find(|p| p.node == victim);
invariant("the node stays Ready", || victim.ready);

step("Memory runs low: the pod without a request goes first", || {
    invariant("the order is kept", || with_request.phase == "Running" || best_effort.reason == "Evicted");
    victim.pressure("memory");
    eventually("1m", || best_effort.reason == "Evicted");
    eventually("30s", || victim.has_taint("node.kubernetes.io/memory-pressure:NoSchedule"));
});

step("The shortage lasts, so the other one follows", || {
    note("A request buys a later place in the queue, not immunity.");
    eventually("1m", || with_request.reason == "Evicted");
    eventually("1m", || web.ready_replicas == 3 && cache.ready_replicas == 1);
    snapshot("evicted");
});

step("The node stays closed for five minutes after it recovers", || {
    victim.heal();
    consistently("4m", || victim.condition("MemoryPressure") == "True");
    eventually("2m", || victim.taints.is_empty());
});
