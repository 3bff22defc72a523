//! A toleration does not attract a pod to the tainted node.
//! It only makes the node one more candidate. To send the pod there, add a node selector or affinity.
//! tags: taint, toleration, scheduling

import "_workloads" as workloads;

cluster(#{ pools: #{
    worker: #{ count: 2, cpu: 1 },
    gpu: #{ cpu: 1, labels: #{ accelerator: "gpu" }, taints: ["dedicated=gpu:NoSchedule"] },
} });

let gpu = nodes("accelerator=gpu")[0];
let tolerations = [#{ key: "dedicated", value: "gpu", effect: "NoSchedule" }];

// This makes the GPU node the busiest, though it still has room.
let trainer = workloads::deploy("trainer", #{
    cpu: "500m",
    tolerations: tolerations,
    nodeSelector: #{ accelerator: "gpu" },
});
trainer.wait_ready();

let notebook = workloads::deploy("notebook", #{ cpu: "200m", tolerations: tolerations });

step("With a toleration alone, the pod goes to an emptier node", || {
    notebook.wait_ready();
    let stray = notebook.pods()[0];
    assert_contains(stray.explain(), `${gpu.name}: fits`);
    assert_eq(stray.node.pool, "worker");
    snapshot("toleration-only");
});

step("A node selector brings it to the GPU node", || {
    notebook.patch(#{ spec: #{ template: #{ spec: #{ nodeSelector: #{ accelerator: "gpu" } } } } });
    notebook.wait_ready();
    eventually("1m", || notebook.nodes() == [gpu]);
    snapshot("with-selector");
});
