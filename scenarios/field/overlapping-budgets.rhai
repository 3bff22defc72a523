//! A pod that two budgets select cannot be evicted at all.
//! Both budgets are accepted and both have room. The Eviction API still answers 500, which a drain
//! does not retry.
//! tags: field, drain, pdb
//! source: https://github.com/kubernetes/kubernetes/issues/75957

import "_make" as make;

cluster(#{ workers: 3 });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();

// The budgets come last: a change to a pod updates only one of them, and the other's count goes stale.
apply(make::budget("from-the-chart", "web", #{ maxUnavailable: 1 }));
apply(make::budget("from-the-platform", "web", #{ maxUnavailable: 1 }));

let covered = web.pods()[0];
let host = covered.node;

step("Each budget would allow a disruption", || {
    let budgets = covered.selected_by().filter(|owner| owner.kind == "PodDisruptionBudget");
    assert_eq(budgets.len(), 2);
    eventually("30s", || budgets.all(|b| b.disruptions_allowed == 1));
});

step("Together they allow none, and the drain gives up early", || {
    assert_matches(covered.evict(), #{ evicted: false, status: 500 });
    let started = now();
    assert_fails(covered.name, || host.drain(#{ timeout: "2m" }));
    assert(now() - started < 30, "the drain kept retrying");
    assert(!covered.terminating);
});

step("With one budget the drain completes", || {
    pdb("from-the-platform").delete();
    host.drain(#{ timeout: "1m" });
    assert(!covered.exists);
});
