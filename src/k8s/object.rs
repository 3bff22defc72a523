//! Kubernetes objects as JSON, so that no field is lost whatever the server's version.

use std::{
    ops::Deref,
    sync::{Arc, OnceLock},
};

use internment::ArcIntern;
use serde_json::Value;

use super::metadata::{CONTROL_PLANE_LABELS, STAMP_LABEL};
use crate::base::CollectMap;

/// A JSON object with these entries.
pub fn json_object(entries: impl Iterator<Item = (String, Value)>) -> Value {
    Value::Object(entries.collect_map())
}

/// Lenient reads: what is absent counts as empty, as it does in the API.
pub trait Json {
    fn text(&self) -> &str;
    fn int(&self) -> i64;
    fn is_true(&self) -> bool;
    fn items(&self) -> &[Value];
    fn entries(&self) -> impl Iterator<Item = (&String, &Value)>;
    /// Removes `key` if this is a map that has it.
    fn remove_key(&mut self, key: &str) -> Option<Value>;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn int(&self) -> i64 {
        self.as_i64().unwrap_or_default()
    }

    fn is_true(&self) -> bool {
        self.as_bool().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn entries(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.as_object().into_iter().flatten()
    }

    fn remove_key(&mut self, key: &str) -> Option<Value> {
        self.as_object_mut()?.remove(key)
    }
}

/// One version of one object. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Object(Arc<Contents>);

#[derive(Debug)]
struct Contents {
    gist: Arc<Gist>,
    /// The JSON text of a packed object, which the view and the kubelet share. `tree` is parsed from it on first use.
    text: Option<ArcIntern<str>>,
    tree: OnceLock<Value>,
}

/// Fields that are read at every watch event, cached so that reading them does not parse a packed object.
#[derive(Debug)]
pub(super) struct Gist {
    name: String,
    namespace: String,
    uid: String,
    version: u64,
    /// These two are the same for all the pods of a workload.
    labels: ArcIntern<Value>,
    controller: ArcIntern<Value>,
    is_terminating: bool,
    is_ready: bool,
    pub node_name: String,
    pub phase: String,
    pub priority: i64,
}

fn condition_in<'a>(object: &'a Value, name: &str) -> &'a Value {
    let conditions = object["status"]["conditions"].items();
    conditions.iter().find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
}

impl Gist {
    fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let controller = metadata["ownerReferences"].items().iter().find(|owner| owner["controller"].is_true());
        Self {
            name: metadata["name"].text().into(),
            namespace: metadata["namespace"].text().into(),
            uid: metadata["uid"].text().into(),
            version: metadata["resourceVersion"].text().parse().unwrap_or_default(),
            labels: metadata["labels"].clone().into(),
            controller: controller.cloned().unwrap_or_default().into(),
            is_terminating: !metadata["deletionTimestamp"].is_null(),
            is_ready: condition_in(object, "Ready")["status"] == "True",
            node_name: object["spec"]["nodeName"].text().into(),
            priority: object["spec"]["priority"].int(),
            phase: object["status"]["phase"].text().into(),
        }
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        // The text is our own rendering of a tree that the same parser has read.
        self.0.tree.get_or_init(|| serde_json::from_str(self.0.text.as_deref().unwrap_or_default()).unwrap_or_default())
    }
}

impl PartialEq for Object {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Object {
    /// Drops `managedFields`, as kubectl does: they are half of an object's size.
    pub fn new(mut value: Value) -> Self {
        if let Some(metadata) = value.get_mut("metadata") {
            metadata.remove_key("managedFields");
        }
        Self(Arc::new(Contents { gist: Gist::of(&value).into(), text: None, tree: value.into() }))
    }

    /// A copy stored as JSON text, which takes a seventh of the memory while only its `Gist` fields are read. Parsing
    /// the copy does not affect the original, or the reverse.
    pub fn packed(&self) -> Self {
        let text = self.0.text.clone().or_else(|| Some(serde_json::to_string(&**self).ok()?.as_str().into()));
        Self(Arc::new(Contents { gist: self.0.gist.clone(), text, tree: OnceLock::new() }))
    }

    /// Frees the parsed form, if there is one.
    pub fn pack(&mut self) {
        if self.0.tree.get().is_some() {
            *self = self.packed();
        }
    }

    pub(super) fn gist(&self) -> &Gist {
        &self.0.gist
    }

    pub fn to_value(&self) -> Value {
        (**self).clone()
    }

    pub fn name(&self) -> &str {
        &self.gist().name
    }

    pub fn namespace(&self) -> &str {
        &self.gist().namespace
    }

    pub fn uid(&self) -> &str {
        &self.gist().uid
    }

    /// The resourceVersion, which is etcd's revision and so orders writes.
    pub fn version(&self) -> u64 {
        self.gist().version
    }

    pub fn labels(&self) -> &Value {
        &self.gist().labels
    }

    pub fn annotations(&self) -> &Value {
        &self["metadata"]["annotations"]
    }

    pub fn is_terminating(&self) -> bool {
        self.gist().is_terminating
    }

    /// Whether its Ready condition is true.
    pub fn is_ready(&self) -> bool {
        self.gist().is_ready
    }

    /// The owner reference of the controller, or null.
    pub fn controller(&self) -> &Value {
        &self.gist().controller
    }

    /// The status condition of this type, or null.
    pub fn condition(&self, name: &str) -> &Value {
        condition_in(self, name)
    }

    pub fn has_condition(&self, name: &str) -> bool {
        self.condition(name)["status"] == "True"
    }

    /// Whether the controller has seen the latest spec.
    pub fn is_observed(&self) -> bool {
        self["status"]["observedGeneration"].int() >= self["metadata"]["generation"].int()
    }

    pub fn is_control_plane(&self) -> bool {
        CONTROL_PLANE_LABELS.iter().any(|role| !self.labels()[role].is_null())
            || matches!(self.labels()["kubernetes.io/role"].text(), "master" | "control-plane")
    }

    /// The UIDs of all its owners.
    pub fn owners(&self) -> impl Iterator<Item = &str> {
        self["metadata"]["ownerReferences"].items().iter().map(|owner| owner["uid"].text())
    }

    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        self["metadata"]["finalizers"].items().iter().map(Json::text)
    }

    /// As scripts see it: without the label by which a write of ours is recognised.
    pub fn without_stamp(self) -> Self {
        if self.labels()[STAMP_LABEL].is_null() {
            return self;
        }
        let mut value = self.to_value();
        let metadata = &mut value["metadata"];
        metadata["labels"].remove_key(STAMP_LABEL);
        if metadata["labels"].entries().next().is_none() {
            metadata.remove_key("labels");
        }
        Self::new(value)
    }

    pub fn is_cordoned(&self) -> bool {
        self["spec"]["unschedulable"].is_true()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_packed_object_is_the_same_and_unpacks_only_on_demand() {
        let pod = Object::new(json!({
            "metadata": { "name": "a", "labels": { "app": "wéb \"1\"" }, "ownerReferences": [{ "controller": true, "uid": "7" }] },
            "spec": { "nodeName": "n", "priority": i64::MIN },
            "status": { "phase": "Running", "conditions": [{ "type": "Ready", "status": "True" }] },
        }));
        let packed = pod.packed();
        assert_eq!((packed.name(), packed.node_name(), crate::k8s::pod::state(&packed)), ("a", "n", "ready"));
        assert_eq!((packed.labels(), packed.controller()["uid"].text()), (pod.labels(), "7"));
        assert!(packed.0.tree.get().is_none());
        let copy = packed.packed();
        assert_eq!(packed, pod);
        assert!(copy.0.tree.get().is_none() && packed.packed().0.tree.get().is_none());
    }
}
