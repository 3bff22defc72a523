//! A Pending pod is diagnosed: a taint on one node, too little CPU on two.
//! The scheduler only counts its reasons. explain() says which applies to which node, and names the taint.
//! tags: taint, scheduling, diagnosis

import "_workloads" as workloads;

cluster(#{ pools: #{
    worker: #{ count: 2, cpu: 1 },
    gpu: #{ cpu: 1, labels: #{ accelerator: "gpu" }, taints: ["dedicated=gpu:NoSchedule"] },
} });

// Each node has room for one pod of this size.
let batch = workloads::deploy("batch", #{ replicas: 2, cpu: "600m" });
batch.wait_ready();

let report = workloads::deploy("report", #{ cpu: "600m" });

step("The pod fits nowhere", || {
    eventually("30s", || report.pods().some(|waiting| waiting.unschedulable));
    snapshot("pending");
});

step("Ask why, node by node", || {
    let why = report.pods()[0].explain();
    print(why);
    for worker in workers() {
        let obstacle = switch worker.pool {
            "gpu" => "untolerated taint dedicated=gpu:NoSchedule",
            _ => "insufficient cpu",
        };
        assert_contains(why, `${worker.name}: ${obstacle}`);
    }
});

step("Free some CPU", || {
    note("The taint is doing its job. What the pod lacks is room on the nodes that it may use.");
    batch.scale(1);
    report.wait_ready();
    snapshot("scheduled");
});
