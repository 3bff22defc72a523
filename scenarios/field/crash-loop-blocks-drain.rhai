//! A budget protects pods that are already broken.
//! By default an unready pod may be evicted only while its application has enough healthy ones. When
//! every replica crashes, none can leave, and their nodes cannot be drained.
//! tags: field, drain, pdb
//! source: https://github.com/kubernetes/kubernetes/issues/72320

import "_make" as make;

cluster(#{ workers: 3 });

// httpd exits at once when its document root does not exist.
let broken = make::deployment("web", 2);
broken.spec.template.spec.containers[0].command = ["httpd", "-f", "-p", "8080", "-h", "/missing"];
simulate(#{ image: "busybox:1.36", state: "crash-loop", real_too: true });
apply(broken);
apply(make::budget("web", "web", #{ maxUnavailable: 1 }));

let web = deployment("web");
let budget = pdb("web");

step("Both replicas are Running, and crashing", || {
    note("The phase matters: a Pending pod can be evicted whatever its budget says.");
    eventually("2m", || web.pods().filter(|p| {
        p.phase == "Running" && p.get("{.status.containerStatuses[0].restartCount}") > 0
    }).len() == 2);
    eventually("30s", || budget.current_healthy == 0 && budget.desired_healthy == 1);
});

let crashing = web.pods()[0];

step("The budget holds on to them", || {
    assert_eq(crashing.evict().status, 429);
    assert_fails("DisruptionBudget", || crashing.node.drain(#{ timeout: "15s" }));
});

step("AlwaysAllow lets unready pods go", || {
    budget.patch(#{ spec: #{ unhealthyPodEvictionPolicy: "AlwaysAllow" } });
    // Not a single evict(): the server also answers 429 if the pod's status changes during the request.
    crashing.node.drain(#{ timeout: "1m" });
    assert_eq([crashing.exists, crashing.disruption], [false, "EvictionByEvictionAPI"]);
});
