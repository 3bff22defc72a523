//! The ConfigMaps and Secrets that a pod cannot start without.

use serde_json::Value;

use super::{
    Json, Kind, Object, Target,
    kind::{CONFIG_MAP, SECRET},
};

/// Every pod mounts this ConfigMap, and the control plane provides it.
pub const ROOT_CA: &str = "kube-root-ca.crt";

/// A reference that is not optional.
pub struct Reference {
    pub target: Target,
    /// The keys that it names. Without any, it takes whatever is there.
    pub keys: Vec<String>,
}

fn reference(kind: &Kind, namespace: &str, source: &Value) -> Option<Reference> {
    let name = source["name"].as_str().or(source["secretName"].as_str())?;
    let keys = source["items"].items().iter().chain([source]).filter_map(|item| item["key"].as_str());
    (!source["optional"].is_true() && name != ROOT_CA)
        .then(|| Reference { target: kind.named(namespace, name), keys: keys.map(Into::into).collect() })
}

/// What a container's environment comes from.
pub fn of_environment(namespace: &str, container: &Value) -> Vec<Reference> {
    let whole = container["envFrom"].items().iter().map(|source| [&source["configMapRef"], &source["secretRef"]]);
    let single = container["env"].items().iter().map(|variable| &variable["valueFrom"]);
    let sources = whole.chain(single.map(|source| [&source["configMapKeyRef"], &source["secretKeyRef"]]));
    sources.flat_map(|pair| either(namespace, pair)).collect()
}

/// What the pod's volumes come from, each with the volume's name. A volume that no container mounts is not set up.
pub fn of_volumes(pod: &Object) -> Vec<(&str, Reference)> {
    let mut found = vec![];
    for volume in super::pod::mounted_volumes(pod) {
        for source in volume["projected"]["sources"].items().iter().chain([volume]) {
            let references = either(pod.namespace(), [&source["configMap"], &source["secret"]]);
            found.extend(references.map(|reference| (volume["name"].text(), reference)));
        }
    }
    found
}

fn either(namespace: &str, [config_map, secret]: [&Value; 2]) -> impl Iterator<Item = Reference> + use<> {
    reference(&CONFIG_MAP, namespace, config_map).into_iter().chain(reference(&SECRET, namespace, secret))
}

pub fn keys(object: &Object) -> impl Iterator<Item = &String> {
    object["data"].entries().chain(object["binaryData"].entries()).map(|(key, _)| key)
}
