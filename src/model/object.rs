//! Kubernetes objects as JSON, so that no field is lost whatever the server's version.

use std::{ops::Deref, sync::Arc};

use serde_json::Value;

use super::metadata::STAMP_LABEL;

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
#[derive(Clone, Debug, PartialEq)]
pub struct Object(Arc<Value>);

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0
    }
}

impl Object {
    /// Drops `managedFields`, as kubectl does: they are half of an object's size.
    pub fn new(mut value: Value) -> Self {
        if let Some(metadata) = value.get_mut("metadata") {
            metadata.remove_key("managedFields");
        }
        Self(Arc::new(value))
    }

    pub fn to_value(&self) -> Value {
        (*self.0).clone()
    }

    pub fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    pub fn namespace(&self) -> &str {
        self["metadata"]["namespace"].text()
    }

    pub fn uid(&self) -> &str {
        self["metadata"]["uid"].text()
    }

    /// The resourceVersion, which is etcd's revision and so orders writes.
    pub fn version(&self) -> u64 {
        self["metadata"]["resourceVersion"].text().parse().unwrap_or_default()
    }

    pub fn labels(&self) -> &Value {
        &self["metadata"]["labels"]
    }

    pub fn annotations(&self) -> &Value {
        &self["metadata"]["annotations"]
    }

    pub fn is_terminating(&self) -> bool {
        !self["metadata"]["deletionTimestamp"].is_null()
    }

    /// The owner reference of the controller, or null.
    pub fn controller(&self) -> &Value {
        let owners = self["metadata"]["ownerReferences"].items();
        owners.iter().find(|owner| owner["controller"].is_true()).unwrap_or(&Value::Null)
    }

    /// The status condition of this type, or null.
    pub fn condition(&self, name: &str) -> &Value {
        let conditions = self["status"]["conditions"].items();
        conditions.iter().find(|condition| condition["type"] == name).unwrap_or(&Value::Null)
    }

    pub fn has_condition(&self, name: &str) -> bool {
        self.condition(name)["status"] == "True"
    }

    /// Whether the controller has seen the latest spec.
    pub fn is_observed(&self) -> bool {
        self["status"]["observedGeneration"].int() >= self["metadata"]["generation"].int()
    }

    pub fn is_control_plane(&self) -> bool {
        [super::metadata::CONTROL_PLANE_LABEL, "node-role.kubernetes.io/master"]
            .iter()
            .any(|role| !self.labels()[role].is_null())
    }

    /// As scripts see it: without the label by which a write of ours is recognised.
    pub fn without_stamp(mut self) -> Self {
        if !self.labels()[STAMP_LABEL].is_null() {
            let metadata = &mut Arc::make_mut(&mut self.0)["metadata"];
            metadata["labels"].remove_key(STAMP_LABEL);
            if metadata["labels"].entries().next().is_none() {
                metadata.remove_key("labels");
            }
        }
        self
    }

    pub fn is_cordoned(&self) -> bool {
        self["spec"]["unschedulable"].is_true()
    }
}

/// `value` with the contents of any Secret in it hidden, for whatever is written to disk.
pub fn without_secrets(mut value: Value) -> Value {
    fn hide(value: &mut Value) {
        if value["kind"] == "Secret" {
            for pointer in ["/data", "/stringData"] {
                let entries = value.pointer_mut(pointer).and_then(Value::as_object_mut);
                entries.into_iter().flat_map(|map| map.values_mut()).for_each(|secret| *secret = "<hidden>".into());
            }
            value.pointer_mut("/metadata/annotations").and_then(|map| map.remove_key(super::metadata::LAST_APPLIED));
        }
        match value {
            Value::Object(map) => map.values_mut().for_each(hide),
            Value::Array(items) => items.iter_mut().for_each(hide),
            _ => {}
        }
    }
    hide(&mut value);
    value
}
