//! Objects without their secret values, for whatever is written to disk.

use serde_json::Value;

use super::HIDDEN;
use crate::k8s::{Json, metadata::LAST_APPLIED};

/// `value` with the contents of any Secret in it hidden, for whatever is written to disk.
pub fn without_secrets(mut value: Value) -> Value {
    fn hide(value: &mut Value) {
        if value["kind"] == "Secret" {
            for pointer in ["/data", "/stringData"] {
                let entries = value.pointer_mut(pointer).and_then(Value::as_object_mut);
                entries.into_iter().flat_map(|map| map.values_mut()).for_each(|secret| *secret = HIDDEN.into());
            }
            value.pointer_mut("/metadata/annotations").and_then(|map| map.remove_key(LAST_APPLIED));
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

/// `value` without what a program reads as its environment or settings, for someone else's object.
pub fn without_environment(mut value: Value) -> Value {
    fn hide(value: &mut Value) {
        let hidden = || Value::from(HIDDEN);
        let Some(map) = value.as_object_mut() else {
            return value.as_array_mut().into_iter().flatten().for_each(hide);
        };
        for (key, field) in map {
            match (key.as_str(), field) {
                ("env", Value::Array(variables)) => {
                    variables
                        .iter_mut()
                        .filter_map(|variable| variable.get_mut("value"))
                        .for_each(|text| *text = hidden());
                }
                ("args" | "command" | "httpHeaders", field) => *field = hidden(),
                // Deployment tools keep whole copies of an object there.
                ("annotations", Value::Object(all)) => {
                    all.values_mut().filter(|text| text.text().contains(['{', '\n'])).for_each(|text| *text = hidden());
                }
                ("data" | "binaryData", Value::Object(all)) if all.values().all(Value::is_string) => {
                    all.values_mut().for_each(|text| *text = hidden());
                }
                (_, field) => hide(field),
            }
        }
    }
    hide(&mut value);
    value
}
