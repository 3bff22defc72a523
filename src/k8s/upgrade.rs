//! The patch from one version of a manifest to the next, as `helm upgrade` and `kubectl apply` make it.

use serde_json::{Value, json};

use super::Json;

/// The field by which a strategic merge tells the items of this list apart. Other lists are replaced whole.
fn merge_key(kind: &str, list: &str, item: &Value) -> Option<&'static str> {
    match list {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "webhooks" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        "volumeDevices" => Some("devicePath"),
        "hostAliases" => Some("ip"),
        "topologySpreadConstraints" => Some("topologyKey"),
        "ports" if kind == "Service" => Some("port"),
        "ports" if !item["containerPort"].is_null() => Some("containerPort"),
        _ => None,
    }
}

/// All of `new`, and the removal of what only `old` has. Without `is_strategic` it is a JSON merge patch.
pub fn patch(old: &Value, new: &Value, is_strategic: bool) -> Value {
    patch_field(Some(new["kind"].text()).filter(|_| is_strategic), "", old, new)
}

fn patch_field(kind: Option<&str>, field: &str, old: &Value, new: &Value) -> Value {
    let key = kind.zip(old.items().first()).and_then(|(kind, item)| merge_key(kind, field, item));
    match (old, new, key) {
        (Value::Object(_) | Value::Null, Value::Object(_), _) => {
            let fields = old.entries().chain(new.entries()).map(|(name, _)| name);
            let mut patch: Value =
                fields.map(|name| (name.clone(), patch_field(kind, name, &old[name], &new[name]))).collect();
            // The server's defaults for one type of strategy are forbidden with the other.
            if kind == Some("Deployment") && field == "strategy" && new["type"] == "Recreate" {
                patch["rollingUpdate"] = Value::Null;
            }
            patch
        }
        (Value::Array(old), Value::Array(new), Some(key)) => {
            let before = |item: &Value| old.iter().find(|other| other[key] == item[key]).unwrap_or(&Value::Null);
            let dropped = old.iter().filter(|item| new.iter().all(|other| other[key] != item[key]));
            let kept = new.iter().map(|item| patch_field(kind, "", before(item), item));
            kept.chain(dropped.map(|item| json!({ key: item[key], "$patch": "delete" }))).collect()
        }
        _ => new.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_new_manifest_drops_is_removed() {
        let pod = |containers, tolerations| json!({ "kind": "Pod", "spec": { "containers": containers, "tolerations": tolerations } });
        let old =
            pod(json!([{ "name": "a", "livenessProbe": { "exec": {} } }, { "name": "b" }]), json!([{ "key": "x" }]));
        let new = pod(json!([{ "name": "a", "image": "2" }]), json!([{ "key": "y" }]));
        let containers =
            json!([{ "name": "a", "image": "2", "livenessProbe": null }, { "name": "b", "$patch": "delete" }]);
        assert_eq!(patch(&old, &new, true), pod(containers, json!([{ "key": "y" }])));
        assert_eq!(patch(&old, &new, false), new);
    }
}
