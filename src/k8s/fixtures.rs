//! Small objects for tests that need no cluster. Each has its name as its UID, and is in the namespace `shop`.

use serde_json::{Value, json};

use super::Object;

/// `object` with each of these JSON pointers set.
pub fn with(object: &Object, fields: &[(&str, Value)]) -> Object {
    let mut value = object.to_value();
    for (pointer, field) in fields {
        *pointer.split('/').skip(1).fold(&mut value, |parent, key| &mut parent[key]) = field.clone();
    }
    Object::new(value)
}

pub fn object(kind: &str, name: &str, mut rest: Value) -> Object {
    rest["kind"] = json!(kind);
    for (key, value) in [("name", name), ("uid", name), ("namespace", if kind == "Node" { "" } else { "shop" })] {
        rest["metadata"][key] = json!(value);
    }
    Object::new(rest)
}

pub fn ready(status: &str) -> Value {
    json!([{ "type": "Ready", "status": status }])
}

/// Ready, with room for four CPUs.
pub fn node(name: &str) -> Object {
    object(
        "Node",
        name,
        json!({ "status": { "allocatable": { "cpu": "4", "pods": "10" }, "conditions": ready("True") } }),
    )
}

/// As the node controller leaves one that has stopped answering.
pub fn lost(node: &Object) -> Object {
    let taints = json!([{ "key": "node.kubernetes.io/unreachable", "effect": "NoExecute" }]);
    with(node, &[("/status/conditions", ready("Unknown")), ("/spec/taints", taints)])
}

/// A ready pod of the ReplicaSet `web`, with the container `main` and the usual 300 s on a lost node.
pub fn pod(name: &str, node: &str) -> Object {
    let owner = json!({ "kind": "ReplicaSet", "name": "web", "uid": "web", "controller": true });
    let toleration = json!({ "key": "node.kubernetes.io/unreachable", "operator": "Exists", "tolerationSeconds": 300 });
    let container = json!({ "name": "main", "containerID": format!("test://{name}-0"), "state": { "running": {} } });
    object(
        "Pod",
        name,
        json!({
            "metadata": { "labels": { "app": "web" }, "ownerReferences": [owner] },
            "spec": { "nodeName": node, "restartPolicy": "Always", "tolerations": [toleration] },
            "status": { "phase": "Running", "conditions": ready("True"), "containerStatuses": [container] },
        }),
    )
}
