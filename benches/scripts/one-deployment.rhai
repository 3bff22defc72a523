//! One Deployment fills ten zones, and then one of them is cut off until its pods run elsewhere.

let size = param("nodes", 1000);
let replicas = size * param("pods_per_node", 10);
let zones = [];
for number in 1..=10 {
    zones += `zone-${number}`;
}
cluster(#{ pools: #{ worker: #{ count: size, zones: zones } } });

print("mark begin");
let container = #{ name: "main", image: "app:1", resources: #{ requests: #{ cpu: "10m", memory: "16Mi" } } };
apply(#{
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: #{ name: "app" },
    spec: #{
        replicas: replicas,
        selector: #{ matchLabels: #{ app: "app" } },
        template: #{ metadata: #{ labels: #{ app: "app" } }, spec: #{ containers: [container] } },
    },
});
let app = deployment("app");
eventually("1h", || app.ready_replicas == replicas);

if param("outage", true) {
    let lost = zone("zone-1");
    lost.partition();
    // The node controller taints one node of a zone every 10 s.
    for node in lost {
        eventually("1h", || !node.ready && node.pods().all(|pod| pod.terminating));
    }
    eventually("10m", || app.ready_replicas == replicas);
}
print("mark end");
