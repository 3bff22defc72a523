//! A node that no pod may use still counts in a topology spread.
//! The tainted control plane holds zero replicas, so maxSkew: 1 allows each worker only one.
//! nodeTaintsPolicy: Honor leaves such nodes out.
//! tags: field, taint, spread
//! source: https://github.com/kubernetes/kubernetes/issues/116118

import "_make" as make;

cluster(#{ workers: 3 });

let web = deployment("web");
let rule = #{
    maxSkew: 1,
    topologyKey: "kubernetes.io/hostname",
    whenUnsatisfiable: "DoNotSchedule",
    labelSelector: #{ matchLabels: #{ app: "web" } },
};

// Sorted, since it is chance which worker gets the odd pod.
fn pods_per_worker() {
    let counts = workers().map(|n| n.pods().len());
    counts.sort();
    counts
}

step("By default only three of seven replicas run", || {
    apply(make::deployment("web", 7, #{ topologySpreadConstraints: [rule] }));
    eventually("1m", || web.ready_replicas == 3 && web.pods().filter(|p| p.unschedulable).len() == 4);
    assert_eq(pods_per_worker(), [1, 1, 1]);
    snapshot("taints-ignored");
});

step("Deployed afresh with Honor, all seven do", || {
    web.delete();
    eventually("1m", || pods().is_empty());
    apply(make::deployment("web", 7, #{ topologySpreadConstraints: [rule + #{ nodeTaintsPolicy: "Honor" }] }));
    web.wait_ready();
    assert_eq(pods_per_worker(), [2, 2, 3]);
    snapshot("taints-honoured");
});
