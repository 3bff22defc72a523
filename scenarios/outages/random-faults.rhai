//! A service survives any sequence of single-node faults.
//! The seed chooses each round's node, its fault, and whether the fault lasts until the pods have
//! moved. Try other sequences with --repeat, and replay one with --seed.
//! tags: outage, random

cluster(#{ workers: 3, timings: #{ node_grace: "20s", default_toleration: "30s" } });
apply("../manifests/web.yaml");

let web = deployment("web");
web.wait_ready();
invariant("the service keeps an endpoint", || service("web").ready_endpoints >= 1);

for round in 1..=param("rounds", 4) {
    let victim = pick(workers());
    let fault = pick(["partition", "stop_kubelet", "power_off"]);
    let length = pick(["short", "long"]);

    step(`Round ${round}: a ${length} ${fault} on ${victim.name}`, || {
        let bystanders = web.pods().filter(|p| p.node != victim);
        invariant("pods on other nodes are left alone", || bystanders.all(|p| p.ready && !p.terminating));

        switch fault {
            "partition" => victim.partition(),
            "stop_kubelet" => victim.stop_kubelet(),
            "power_off" => victim.power_off(),
        }
        eventually("1m", || !victim.ready && web.ready_replicas == bystanders.len());
        if length == "long" {
            eventually("2m", || web.ready_replicas == 3);
        }

        victim.heal();
        victim.wait_ready();
        eventually("2m", || web.terminating_replicas == 0 && service("web").ready_endpoints == 3);
        web.wait_ready();
    });
}
