//! A NoExecute taint removes a pod that its disruption budget protects.
//! Budgets guard the Eviction API and nothing else. What a taint does is also called eviction, but
//! it is a plain delete.
//! tags: field, taint, pdb
//! source: https://github.com/kubernetes/website/issues/40839

import "_make" as make;

cluster(#{ workers: 3 });
apply(make::deployment("web", 1));
apply(make::budget("web", "web", #{ minAvailable: 1 }));

let web = deployment("web");
web.wait_ready();

let guarded = web.pods()[0];
let host = guarded.node.alias("tainted");

step("The budget refuses an eviction", || {
    let answer = guarded.evict();
    assert_eq(answer.status, 429);
    assert_contains(answer.reason, "DisruptionBudget");
});

step("The taint does not ask", || {
    host.taint("maintenance:NoExecute");
    eventually("10s", || guarded.terminating);
    assert_eq(guarded.disruption, "DeletionByTaintManager");
    eventually("1m", || !guarded.exists && web.ready_replicas == 1);
    snapshot("moved");
});
