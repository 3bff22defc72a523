//! A pod-security label on the namespace blocks replacement pods.
//! The level is enforced only when a pod is created, so the damage shows at the next eviction, which may be days later.
//! tags: label, eviction, rollback

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();
let before = checkpoint();

step("Enforce the restricted level, which web does not meet", || {
    namespace().label("pod-security.kubernetes.io/enforce=restricted");
    consistently("20s", || web.ready_replicas == 3);
});

step("An evicted pod is not replaced", || {
    assert(web.pods()[0].evict().evicted);
    eventually("1m", || web.condition("ReplicaFailure") == "True" && web.pods().len() == 2);
    note("There is no Pending pod to look at, since none was admitted. The cause is in the Deployment's conditions.");
    assert_contains(web.get(`{.status.conditions[?(@.type=="ReplicaFailure")].message}`), "PodSecurity");
    snapshot("blocked");
});

step("Take the label off", || {
    // The ReplicaSet backs off after each refusal: the longer the block, the later its next try.
    rollback(before);
    assert_eq(web.ready_replicas, 3);
    eventually("30s", || web.condition("ReplicaFailure") == ());
});
