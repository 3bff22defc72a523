//! A third of a large cluster is cut off until all its pods run elsewhere, and then comes back.

let size = param("nodes", 1000);
cluster(#{ pools: #{ worker: #{ count: size, zones: ["a", "b", "c"] } } });

// Upstream's Deployment controller reads every pod of the namespace at each change, so each gets its own. Made with
// kubectl, they are not rolled back, which would take as long as the outage.
exec(["sh", "-ec", `for number in $(seq ${size / 10}); do
    printf '{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "app-%s"}}' $number
done | kubectl create -f -`]);

// Ten pods to a node, a hundred to a Deployment.
let apps = [];
for number in 1..=size / 10 {
    let name = `app-${number}`;
    let container = #{ name: "main", image: "app:1", resources: #{ requests: #{ cpu: "100m", memory: "128Mi" } } };
    apps += apply(#{
        apiVersion: "apps/v1",
        kind: "Deployment",
        metadata: #{ name: name, namespace: name },
        spec: #{
            replicas: 100,
            selector: #{ matchLabels: #{ app: name } },
            template: #{ metadata: #{ labels: #{ app: name } }, spec: #{ containers: [container] } },
        },
    });
}
for app in apps {
    eventually("30m", || app.ready_replicas == 100);
}

let lost = zone("a");
print("mark begin");
step("Outage", || {
    lost.partition();
    for node in lost {
        eventually("2m", || !node.ready);
    }
    // The node controller taints one node of a zone every 10 s.
    for node in lost {
        eventually("2h", || node.pods().all(|pod| pod.terminating));
    }
    for app in apps {
        eventually("10m", || app.ready_replicas == 100);
    }
    lost.heal();
    for node in lost {
        eventually("10m", || node.ready && node.taints.is_empty() && node.pods().is_empty());
    }
});
print("mark end");
