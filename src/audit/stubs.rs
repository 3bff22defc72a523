//! Stubs for the objects that manifests refer to and expect the target cluster to have.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::input::{namespace_of, pod_spec_pointer};
use crate::{
    cluster::manifest::Manifest,
    k8s::{
        Json, Kind,
        kind::{NAMESPACE, PRIORITY_CLASS, SERVICE_ACCOUNT, STORAGE_CLASS},
    },
};

/// In the order in which they must be made, each with the names that every cluster has.
static KINDS: [(&Kind, &[&str]); 4] = [
    (&NAMESPACE, &["default", "kube-system", "kube-public", "kube-node-lease"]),
    (&SERVICE_ACCOUNT, &["default"]),
    (&PRIORITY_CLASS, &["system-cluster-critical", "system-node-critical"]),
    (&STORAGE_CLASS, &["standard"]),
];

/// The namespace and name of each object of `kind` that `manifest` needs.
fn references<'a>(manifest: &'a Manifest, kind: &Kind) -> Vec<(&'a str, &'a str)> {
    let (object, namespace) = (&manifest.object, namespace_of(manifest));
    let pod = pod_spec_pointer(manifest.kind()).and_then(|pointer| object.pointer(pointer)).unwrap_or(&Value::Null);
    match &*kind.name {
        "Namespace" => vec![("", namespace)],
        "ServiceAccount" => {
            vec![(namespace, pod["serviceAccountName"].as_str().unwrap_or(pod["serviceAccount"].text()))]
        }
        "PriorityClass" => vec![("", pod["priorityClassName"].text())],
        _ => {
            let itself = (manifest.kind() == "PersistentVolumeClaim").then_some(object);
            let ephemeral = pod["volumes"].items().iter().map(|volume| &volume["ephemeral"]["volumeClaimTemplate"]);
            let claims = object["spec"]["volumeClaimTemplates"].items().iter().chain(itself).chain(ephemeral);
            claims.map(|claim| ("", claim["spec"]["storageClassName"].text())).collect()
        }
    }
}

fn defines(manifest: &Manifest, kind: &Kind, namespace: &str, name: &str) -> bool {
    let object = &manifest.object;
    let is_it = manifest.kind() == kind.name && object["metadata"]["name"] == name;
    // A static PersistentVolume needs only the class's name, not a StorageClass object.
    let serves = *kind == STORAGE_CLASS && manifest.kind() == "PersistentVolume";
    (is_it && (!kind.namespaced || namespace_of(manifest) == namespace))
        || (serves && object["spec"]["storageClassName"] == name)
}

fn stub(kind: &Kind, namespace: &str, name: &str) -> Value {
    let mut object = match &*kind.name {
        "PriorityClass" => json!({ "value": 0 }),
        "StorageClass" => json!({ "provisioner": "kubedrill/simulated", "volumeBindingMode": "WaitForFirstConsumer" }),
        _ => json!({}),
    };
    (object["apiVersion"], object["kind"]) = (kind.api_version().into(), json!(kind.name));
    object["metadata"] = json!({ "name": name });
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = namespace.into();
    }
    object
}

/// The objects to make first, and their names.
pub fn for_manifests(manifests: &[Manifest]) -> (Vec<Value>, Vec<String>) {
    let (mut objects, mut names) = (vec![], vec![]);
    for (kind, built_in) in KINDS {
        let needed: BTreeSet<_> = manifests.iter().flat_map(|manifest| references(manifest, kind)).collect();
        for (namespace, name) in needed.into_iter().filter(|(_, name)| !name.is_empty() && !built_in.contains(name)) {
            if manifests.iter().any(|manifest| defines(manifest, kind, namespace, name)) {
                continue;
            }
            // Stub the namespace too: even if the manifests define it, they are applied after the stubs.
            let home = stub(&NAMESPACE, "", namespace);
            if !namespace.is_empty() && !KINDS[0].1.contains(&namespace) && !objects.contains(&home) {
                objects.push(home);
            }
            objects.push(stub(kind, namespace, name));
            names.push(kind.named(namespace, name).relative_to(""));
        }
    }
    (objects, names)
}
