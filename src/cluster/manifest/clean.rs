//! Making an object fit to apply, wherever it was copied from.

use serde_json::{Value, json};

use crate::k8s::{Json, metadata::LAST_APPLIED, rollout};

/// Maps of free text, in which a null is an empty string and a template is just text.
const FREE_TEXT: [&str; 5] = ["annotations", "labels", "data", "stringData", "nodeSelector"];
const SERVER_SET: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
];

pub fn for_apply(object: &mut Value) {
    let exported = !object["metadata"]["uid"].is_null() || !object["metadata"]["resourceVersion"].is_null();
    object.remove_key("status");
    for field in SERVER_SET {
        object["metadata"].remove_key(field);
    }
    if exported {
        drop_ties_to_origin(object);
    }
    drop_nulls(object, false);
}

/// Removes what only held in the cluster that `kubectl get` read the object from.
fn drop_ties_to_origin(object: &mut Value) {
    let kind = object["kind"].text().to_owned();
    let headless = object["spec"]["clusterIP"] == "None";
    let generated_selector = !object["spec"]["manualSelector"].is_true();
    let mut remove = |pointer: &str, keys: &[&str]| {
        if let Some(Value::Object(map)) = object.pointer_mut(pointer) {
            map.retain(|key, _| !keys.contains(&key.as_str()));
        }
    };
    // With its owner absent here, the garbage collector would delete the object at once.
    remove("/metadata", &["ownerReferences"]);
    remove("/metadata/annotations", &[LAST_APPLIED, rollout::REVISION, "deprecated.daemonset.template.generation"]);
    match &*kind {
        "Service" if !headless => remove("/spec", &["clusterIP", "clusterIPs"]),
        "Pod" => remove("/spec", &["nodeName", "priority", "preemptionPolicy"]),
        "Job" if generated_selector => {
            remove("/spec", &["selector"]);
            for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
                remove(labels, &["controller-uid", "batch.kubernetes.io/controller-uid"]);
            }
        }
        "PersistentVolumeClaim" => {
            remove("/spec", &["volumeName"]);
            remove(
                "/metadata/annotations",
                &[
                    "pv.kubernetes.io/bind-completed",
                    "pv.kubernetes.io/bound-by-controller",
                    "volume.kubernetes.io/selected-node",
                ],
            );
        }
        "PersistentVolume" => remove("/spec/claimRef", &["uid", "resourceVersion"]),
        _ => {}
    }
}

/// To kubectl a key without a value is absent; server-side apply would refuse some.
fn drop_nulls(value: &mut Value, free_text: bool) {
    match value {
        Value::Object(map) => map.retain(|key, child| {
            if free_text && child.is_null() {
                *child = json!("");
            }
            drop_nulls(child, FREE_TEXT.contains(&key.as_str()));
            !child.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(|item| drop_nulls(item, false)),
        _ => {}
    }
}

/// The path of a quoted Helm action, which is valid YAML and which the server might even accept.
pub fn template_left_in(value: &Value) -> Option<Vec<String>> {
    let within = |key: String, child| template_left_in(child).map(|path| [vec![key], path].concat());
    match value {
        Value::String(text) => {
            let action = text.split_once("{{")?.1;
            [".Values", ".Release", ".Chart", "include \""].iter().any(|word| action.contains(word)).then(Vec::new)
        }
        Value::Array(items) => items.iter().enumerate().find_map(|(index, item)| within(index.to_string(), item)),
        Value::Object(map) => {
            let structured = |key: &str| !["annotations", "data", "stringData", "description", "values"].contains(&key);
            map.iter().filter(|(key, _)| structured(key)).find_map(|(key, child)| within(key.clone(), child))
        }
        _ => None,
    }
}
