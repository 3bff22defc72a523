//! A toleration and node affinity together dedicate a GPU pool.
//! The taint keeps other pods out, the toleration lets the pool's own pods in, and the affinity keeps them there.
//! tags: taint, toleration, affinity

import "_workloads" as workloads;

cluster(#{ pools: #{
    worker: #{ count: 2, cpu: 1 },
    gpu: #{ cpu: 1, labels: #{ accelerator: "gpu" }, taints: ["dedicated=gpu:NoSchedule"] },
} });

let gpu = nodes("accelerator=gpu")[0];
let trainer = workloads::deploy("trainer", #{ replicas: 2, affinity: workloads::node_affinity("accelerator", "gpu") });

invariant("the GPU node runs only trainers", || gpu.pods().all(|guest| guest.labels.app == "trainer"));
invariant("trainers run only on the GPU node", || trainer.nodes().all(|host| host == gpu));

step("Affinity alone does not get past the taint", || {
    eventually("30s", || trainer.pods().filter(|waiting| waiting.unschedulable).len() == 2);
    assert_contains(trainer.pods()[0].explain(), `${gpu.name}: untolerated taint dedicated=gpu:NoSchedule`);
});

step("Add the toleration", || {
    let toleration = #{ key: "dedicated", value: "gpu", effect: "NoSchedule" };
    trainer.patch(#{ spec: #{ template: #{ spec: #{ tolerations: [toleration] } } } });
    trainer.wait_ready();
});

step("Other pods double up rather than enter the pool", || {
    apply("../manifests/web.yaml");
    deployment("web").wait_ready();
    snapshot("dedicated");
});
