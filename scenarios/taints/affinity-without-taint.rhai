//! Affinity without a taint does not keep other pods out.
//! Affinity binds the pod that declares it. To every other pod, a labelled node is a node like the rest.
//! tags: taint, affinity

import "_workloads" as workloads;

cluster(#{ workers: 3 });

let gpu = workers()[0].alias("gpu");
gpu.label("accelerator=gpu");

let trainer = workloads::deploy("trainer", #{
    affinity: workloads::node_affinity("accelerator", "gpu"),
    tolerations: [#{ key: "dedicated", value: "gpu" }],
});
trainer.wait_ready();
invariant("the trainer runs on the GPU node", || trainer.nodes() == [gpu] && trainer.ready_replicas == 1);

let web = deployment("web");

step("An unrelated workload moves in beside the trainer", || {
    apply("../manifests/web.yaml");
    web.wait_ready();
    assert_contains(web.nodes(), gpu);
    snapshot("shared");
});

step("A taint reserves the node", || {
    gpu.taint("dedicated=gpu:NoExecute");
    eventually("1m", || gpu.pods() == trainer.pods() && web.ready_replicas == 3);
    snapshot("reserved");
});
