//! Everything in a cluster that a drill could leave changed, down to field managers and the order of revisions.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Staging;

const KINDS: &str = "nodes,namespaces,deployments,replicasets,statefulsets,daemonsets,controllerrevisions,jobs,pods,\
    services,configmaps,secrets,poddisruptionbudgets,persistentvolumeclaims,persistentvolumes,priorityclasses,leases";
/// Controllers keep these up to date. Revisions are compared by their order.
const COUNTERS: [&str; 5] = [
    "deployment.kubernetes.io/revision",
    "deployment.kubernetes.io/revision-history",
    "deployment.kubernetes.io/desired-replicas",
    "deployment.kubernetes.io/max-replicas",
    "deprecated.daemonset.template.generation",
];

/// By `NAMESPACE/kind/NAME`, as reports name objects.
#[derive(PartialEq)]
pub struct Census(BTreeMap<String, Value>);

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn managers(about: &Value) -> BTreeSet<String> {
    let is_writer = |entry: &&Value| entry["subresource"] != "status" && entry["manager"] != "kube-controller-manager";
    let describe = |entry: &Value| format!("{} {} {}", entry["manager"], entry["operation"], entry["fieldsV1"]);
    items(&about["managedFields"]).filter(is_writer).map(describe).collect()
}

fn facts(object: &Value) -> Value {
    let (about, mut spec) = (&object["metadata"], object["spec"].clone());
    let mut annotations = about["annotations"].as_object().cloned().unwrap_or_default();
    annotations.retain(|key, _| !COUNTERS.contains(&key.as_str()));
    spec.get_mut("taints").and_then(Value::as_array_mut).into_iter().for_each(|all| all.sort_by_key(Value::to_string));
    json!({
        "uid": about["uid"], "labels": about["labels"], "annotations": annotations, "finalizers": about["finalizers"],
        "owners": about["ownerReferences"], "deleted": about["deletionTimestamp"], "managers": managers(about),
        "spec": spec, "data": object["data"], "immutable": object["immutable"],
    })
}

impl Census {
    pub fn take(staging: &Staging) -> Self {
        let listed = staging.kubectl(&format!("get {KINDS} --all-namespaces --show-managed-fields -o json"));
        let all: Value = serde_json::from_str(&listed).unwrap();
        let (mut found, mut histories) = (BTreeMap::new(), BTreeMap::<String, BTreeMap<u64, Value>>::new());
        for object in items(&all["items"]) {
            let about = &object["metadata"];
            let namespace = about["namespace"].as_str().map(|name| format!("{name}/")).unwrap_or_default();
            let name_of = |kind: &Value, name: &Value| {
                format!("{namespace}{}/{}", kind.as_str().unwrap().to_lowercase(), name.as_str().unwrap())
            };
            let owner = items(&about["ownerReferences"]).next().map(|owner| name_of(&owner["kind"], &owner["name"]));
            let annotated = about["annotations"][COUNTERS[0]].as_str().and_then(|text| text.parse().ok());
            match (owner, object["revision"].as_u64().or(annotated)) {
                _ if namespace.starts_with("kube-") => continue,
                (Some(owner), _) if object["kind"] == "Pod" => {
                    let pods = found.entry(format!("{owner}: pods")).or_insert(json!([]));
                    pods.as_array_mut()
                        .unwrap()
                        .push(json!([object["spec"]["containers"][0]["image"], about["deletionTimestamp"]]));
                    continue;
                }
                (Some(owner), Some(number)) => {
                    drop(histories.entry(owner).or_default().insert(number, about["name"].clone()))
                }
                _ => {}
            }
            found.insert(name_of(&object["kind"], &about["name"]), facts(object));
        }
        found.extend(
            histories.into_iter().map(|(owner, all)| (format!("{owner}: revisions"), all.into_values().collect())),
        );
        Self(found)
    }

    /// Each object that differs, with how.
    pub fn changes_since(&self, start: &Self) -> Vec<(String, String)> {
        let names: BTreeSet<&String> = self.0.keys().chain(start.0.keys()).collect();
        let describe = |name: &String| {
            let (was, is) = (json!(start.0.get(name)), json!(self.0.get(name)));
            let fields = was.as_object().filter(|_| is.is_object()).into_iter().flatten();
            let parts = fields
                .filter(|(key, old)| is[key] != **old)
                .map(|(key, old)| format!("{key} was {old}\n  is {}", is[key]));
            let how = parts.reduce(|all, next| format!("{all}\n  {next}")).unwrap_or(format!("was {was}\n  is {is}"));
            (was != is).then(|| (name.clone(), how))
        };
        names.into_iter().filter_map(describe).collect()
    }

    /// Only the controllers' own work may still be under way: pods that start or stop.
    #[track_caller]
    pub fn assert_unchanged(&self, staging: &Staging, reported: &dyn Fn(&str) -> bool, when: &str) {
        let mut unreported = vec![];
        for _ in 0..60 {
            unreported = Self::take(staging).changes_since(self);
            unreported.retain(|(name, _)| !reported(name));
            if unreported.is_empty() || !unreported.iter().all(|(name, _)| name.ends_with(": pods")) {
                break;
            }
            std::thread::sleep(std::time::Duration::from_millis(500));
        }
        let lines: Vec<String> = unreported.iter().map(|(name, how)| format!("{name}:\n  {how}")).collect();
        assert!(lines.is_empty(), "{when}\n{}", lines.join("\n"));
    }
}
