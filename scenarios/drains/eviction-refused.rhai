//! A disruption budget refuses the eviction that would be one too many.
//! The budget counts ready pods, so an allowance that has been spent comes back only when a
//! replacement is ready.
//! tags: drain, pdb

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");
apply("manifests/budget.yaml");

let web = deployment("web");
let budget = pdb("web");
web.wait_ready();
invariant("two replicas keep serving", || service("web").ready_endpoints >= 2);

let first = web.pods()[0];
let second = web.pods()[1];
let emptied = first.node.alias("first");
second.node.alias("second");

step("The first eviction spends the allowance", || {
    note("With every worker cordoned, the replacement has to wait.");
    workers().cordon();
    assert_eq(budget.disruptions_allowed, 1);
    assert(first.evict().evicted);
    eventually("1m", || !first.exists && web.pending_replicas == 1);
});

step("The second is refused", || {
    let answer = second.evict();
    assert_matches(answer, #{ evicted: false, status: 429 });
    assert_contains(answer.reason, "DisruptionBudget");
    assert(second.ready && !second.terminating);
    snapshot("refused");
});

step("Once the replacement is ready, the same request succeeds", || {
    emptied.uncordon();
    eventually("1m", || budget.disruptions_allowed == 1);
    assert(second.evict().evicted);
    eventually("10s", || second.disruption == "EvictionByEvictionAPI");
});
