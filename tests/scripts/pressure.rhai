//! The kubelet's own evictions.

import "_objects" as make;

cluster(#{ workers: 1 });
let worker = node("worker-1");
let bound = #{ nodeName: "worker-1" };
apply(#{ apiVersion: "scheduling.k8s.io/v1", kind: "PriorityClass", metadata: #{ name: "high" }, value: 1000 });
let critical = make::new_pod("a-critical", #{ priorityClassName: "system-node-critical" });
let in_order = [
    make::new_pod("d-plain", #{}),
    make::new_pod("c-important", #{ priorityClassName: "high" }),
    make::new_pod("b-within-request", make::requesting(#{ memory: "64Mi" })),
];
pods().wait_ready();
let evicted = || in_order.filter(|pod| pod.reason == "Evicted");

step("Pods go one by one, each once the last is cleaned up: those over their request first, then by priority", || {
    worker.pressure("memory");
    for count in 1..=3 {
        eventually("3s", || evicted.call() == in_order.extract(0, count));
        consistently("1500ms", || evicted.call().len() == count);
    }
    consistently("30s", || critical.ready);
    assert_eq([in_order[0].exists, in_order[0].phase, in_order[0].disruption], [true, "Failed", "TerminationByKubelet"]);
    assert_eq(worker.taints, ["node.kubernetes.io/memory-pressure:NoSchedule"]);
});

step("The condition lingers for five minutes, and refuses only BestEffort pods", || {
    worker.heal();
    let refused = make::new_pod("best-effort", bound);
    make::new_pod("burstable", bound + make::requesting(#{ cpu: "10m" })).wait_ready();
    assert_eq(refused.reason, "Evicted");
    consistently("4m50s", || worker.condition("MemoryPressure") == "True" && pod("burstable").ready);
    eventually("20s", || worker.taints.is_empty());
});

step("Other pressure refuses every ordinary pod", || {
    worker.pressure("pid");
    eventually("3s", || worker.has_taint("node.kubernetes.io/pid-pressure") && pod("burstable").reason == "Evicted");
    let refused = make::new_pod("refused", bound + make::requesting(#{ cpu: "10m" }));
    eventually("3s", || refused.get(".status.message") == "Pod was rejected: The node had condition: [PIDPressure]. ");
});
