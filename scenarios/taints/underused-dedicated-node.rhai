//! A dedicated node stays underused while other pods wait, and one small pod holds it.
//! This looks like a broken autoscaler. None runs here: the scenario shows the scheduling facts that one goes by.
//! tags: taint, toleration, scheduling

import "_workloads" as workloads;

cluster(#{ pools: #{
    worker: #{ count: 2, cpu: 1 },
    gpu: #{ cpu: 1, labels: #{ accelerator: "gpu" }, taints: ["dedicated=gpu:NoSchedule"] },
} });

let gpu = nodes("accelerator=gpu")[0];

let notebook = workloads::deploy("notebook", #{
    cpu: "100m",
    nodeSelector: #{ accelerator: "gpu" },
    tolerations: [#{ key: "dedicated", value: "gpu", effect: "NoSchedule" }],
});
notebook.wait_ready();

// Each node has room for one pod of this size.
let batch = workloads::deploy("batch", #{ replicas: 4, cpu: "600m" });

step("Two pods wait beside a node that has room", || {
    eventually("1m", || batch.ready_replicas == 2 && batch.pods().filter(|own| own.unschedulable).len() == 2);
    assert(gpu.requested("cpu") + 0.6 <= 1, "the GPU node should have room for a batch pod");
    let waiting = batch.pods().find(|own| own.unschedulable);
    assert_contains(waiting.explain(), `${gpu.name}: untolerated taint dedicated=gpu:NoSchedule`);
    note("A new GPU node would carry the same taint, so an autoscaler has to grow another pool for these pods.");
    snapshot("underused");
});

step("The node's one pod can run nowhere else", || {
    let why = notebook.pods()[0].explain();
    for worker in batch.nodes() {
        assert_contains(why, `${worker.name}: node selector needs accelerator=gpu`);
    }
    note("An autoscaler removes an underused node only if its pods fit elsewhere, so this one stays.");
});

step("Without that pod the node is empty, and the others still wait", || {
    notebook.scale(0);
    eventually("1m", || gpu.pods().is_empty());
    consistently("20s", || gpu.pods().is_empty() && batch.pending_replicas == 2);
});
