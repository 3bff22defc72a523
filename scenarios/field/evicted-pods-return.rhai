//! Pods whose toleration has run out come straight back to the tainted node.
//! To the scheduler, a toleration of ten seconds is a toleration like any other. Each replacement is
//! placed on the same node and starts a timer of its own.
//! tags: field, taint
//! source: https://github.com/kubernetes/kubernetes/issues/117520

import "_make" as make;

cluster(#{ workers: 3 });

let host = workers()[0].alias("tainted");
apply(make::deployment("web", 2, #{
    nodeSelector: make::only(host),
    tolerations: [#{ key: "hello", operator: "Exists", effect: "NoExecute", tolerationSeconds: 10 }],
}));

let web = deployment("web");
web.wait_ready();

step("With NoExecute alone, one generation of pods follows another", || {
    host.taint("hello:NoExecute");
    for round in 1..=3 {
        let doomed = host.pods().filter(|p| !p.terminating);
        assert_eq(doomed.len(), 2);
        eventually("20s", || doomed.all(|p| p.terminating && p.disruption == "DeletionByTaintManager"));
        eventually("10s", || host.pods().filter(|p| !p.terminating).len() == 2);
    }
});

step("NoSchedule beside it ends the loop", || {
    host.taint("hello:NoSchedule");
    eventually("1m", || host.pods().is_empty() && web.pending_replicas == 2);
    consistently("20s", || host.pods().is_empty());
    snapshot("kept-out");
});
