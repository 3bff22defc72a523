//! Does what `leave-traces` would prevent, and adds a line with the cluster's objects to census.jsonl.

import "_server" as server;
print(`served by ${server::identity()}`);

exec(["sh", "-ec", `
    kinds=$(kubectl api-resources --verbs=list --output=name | grep -vE '^(events|componentstatuses)' | paste -sd,)
    kubectl get "$kinds" --all-namespaces --output=json | tr -d '\n' >>census.jsonl
    echo >>census.jsonl
    if kubectl get --raw=/openapi/v3 | grep example.com; then exit 1; fi
    if [ -f earlier-kubeconfig ] && kubectl --kubeconfig=earlier-kubeconfig get nodes; then exit 1; fi`]);

let spec = #{ type: "NodePort", clusterIP: "10.96.7.7", ports: [#{ port: 80, nodePort: 30080 }] };
apply(#{ apiVersion: "v1", kind: "Service", metadata: #{ name: "fixed" }, spec: spec });
apply(#{ apiVersion: "v1", kind: "Secret", metadata: #{ name: "a" } });
apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "a" } });
apply(#{ apiVersion: "v1", kind: "Pod", metadata: #{ name: "a", namespace: "default" }, spec: #{
    containers: [#{ name: "main", image: "app:1" }],
} });
let plain = pod("default/a");
eventually("1m", || plain.ready);
assert_eq(plain.get(".spec.priority"), 0);
assert_eq(plain.get(".spec.containers[0].resources"), #{});
