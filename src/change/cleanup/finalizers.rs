//! Taking off the finalizers that the scenario put on, where they hold up a deletion.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Cleanup, Write};
use crate::{
    base::Result,
    change::Executor,
    cluster::{PatchType, Request},
    k8s::{
        Json, Object, Target,
        kind::{POD, PVC},
        selector::Selector,
    },
};

/// A finalizer in a manifest may well have a controller, which gets this long to do its work.
const GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finalizers {
    /// With an empty name, every object of that kind in the namespace that matches `labels`.
    pub target: Target,
    labels: Value,
    pub names: Vec<String>,
    is_from_manifest: bool,
}

/// The finalizers in `metadata` but not in `old`. Built-in ones protect data, so they are left to Kubernetes.
fn added(metadata: &Value, old: &Value) -> Vec<String> {
    let is_upstream = |name: &str| name.contains("kubernetes.io/") || !name.contains('/');
    let new = metadata["finalizers"].items().iter().filter(|name| !old["finalizers"].items().contains(name));
    new.map(Json::text).filter(|name| !is_upstream(name)).map(Into::into).collect()
}

impl Executor<'_> {
    pub(super) fn foresee_finalizers(&self, write: &Write, after: &Object) {
        let (old, namespace) = (write.before.unwrap_or(&Value::Null), &*write.target.namespace);
        let plan = |target: Target, labels: &Value, names: Vec<String>| {
            if !names.is_empty() {
                let is_from_manifest = write.before.is_none();
                self.plan(Cleanup::Finalizers(Finalizers { target, labels: labels.clone(), names, is_from_manifest }));
            }
        };
        plan(write.target.clone(), &Value::Null, added(&after["metadata"], &old["metadata"]));
        let [template, old_template] = [&**after, old].map(|object| &object["spec"]["template"]["metadata"]);
        let selector = &after["spec"]["selector"]["matchLabels"];
        let labels = if selector.is_null() { &template["labels"] } else { selector };
        if write.target.kind.is_workload() {
            plan(POD.named(namespace, ""), labels, added(template, old_template));
        }
        for claim in after["spec"]["volumeClaimTemplates"].items().iter().filter(|_| write.before.is_none()) {
            plan(PVC.named(namespace, ""), labels, added(&claim["metadata"], &Value::Null));
        }
    }

    pub(super) fn remove_finalizers(&self, ours: &Finalizers, waited: Duration) -> Result<Option<String>> {
        let (api, kind) = (self.backend.api(), &ours.target.kind);
        let mut held = match &*ours.target.name {
            "" => api.list(kind, &ours.target.namespace)?,
            _ => api.get(&ours.target)?.into_iter().collect(),
        };
        let is_ours = |name: &&str| ours.names.iter().any(|added| added == name);
        held.retain(|object| {
            object.is_terminating()
                && object.finalizers().any(|name| is_ours(&name))
                && Selector::from_labels(&ours.labels).matches(object.labels())
        });
        for object in held.iter().filter(|_| !ours.is_from_manifest || waited >= GRACE) {
            let rest: Vec<&str> = object.finalizers().filter(|name| !is_ours(name)).collect();
            let metadata = json!({ "finalizers": rest, "resourceVersion": object["metadata"]["resourceVersion"] });
            let request = Request::patch(&kind.target(object), PatchType::Merge, &json!({ "metadata": metadata }));
            self.try_once(&request)?;
        }
        Ok(held.first().map(|object| format!("our finalizer still holds {}", kind.target(object).relative_to(""))))
    }
}
