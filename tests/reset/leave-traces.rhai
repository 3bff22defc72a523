//! Changes what the API server stores, caches and allocates, in ways that no rollback undoes.

import "_server" as server;
print(`served by ${server::identity()}`);

exec(["sh", "-ec", `
    kubectl apply -f traces.yaml
    kubectl wait --for=condition=Established crd/widgets.example.com
    echo '{"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a", "finalizers": ["example.com/a"]}}' |
        kubectl create --raw=/apis/example.com/v1/namespaces/default/widgets -f -
    kubectl label namespace default pod-security.kubernetes.io/enforce=restricted
    kubectl delete clusterrole edit
    kubectl patch clusterrole view --patch='{"aggregationRule": null, "rules": []}'
    kubectl delete service kubernetes --namespace=default
    kubectl delete namespace kube-node-lease --wait=false
    # As a command that is left running would, this keeps the address and the token.
    cp "$KUBECONFIG" earlier-kubeconfig`]);
sleep("5s");
assert(exec(["kubectl", "get", "--raw=/openapi/v3"]).stdout.contains("example.com"));
assert_fails("left behind", || exec(["kubectl", "create", "secret", "generic", "a"]));
assert_fails("failed calling webhook", || exec(["kubectl", "create", "configmap", "a"]));
