//! The maps of `labels`, `annotations` and `object`, in which a missing key is `()`.
//!
//! Rhai's own maps are all strict or all lenient, and we need them strict; so these are a type of
//! their own that behaves like a map.

use std::sync::Arc;

use rhai::{Dynamic, Engine, FnPtr, ImmutableString, Map, NativeCallContext};
use serde_json::Value;

use super::{
    choices,
    host::{Call, Host, Raw},
    values::IntoScript,
};
use crate::{
    base::{CollectMap, Result},
    drill::Handle,
    k8s::{Json, kind::POD, schema::Step},
};

#[derive(Clone, Default)]
pub struct Fields {
    pub map: Map,
    /// The owning object and this map's path in it. `None` for labels and annotations, which take any key.
    origin: Option<Arc<(Handle, Vec<Step>)>>,
}

/// An absent map is an empty one.
pub fn lenient(map: &Value) -> Fields {
    Fields::from(map.entries().map(|(key, value)| (key.into(), value.clone().into_script())).collect_map::<Map>())
}

/// The part of an object at `path`, in which a missing key must be one that its kind can have.
pub fn of_object(value: &Value, handle: &Handle, path: &[Step]) -> Dynamic {
    let inner = |value, step| of_object(value, handle, &[path, &[step]].concat());
    match value {
        Value::Array(items) => Dynamic::from_array(items.iter().map(|item| inner(item, Step::Any)).collect()),
        Value::Object(map) => Dynamic::from(Fields {
            map: map.iter().map(|(key, value)| (key.into(), inner(value, Step::Field(key.clone())))).collect_map(),
            origin: Some(Arc::new((handle.clone(), path.into()))),
        }),
        scalar => marked(scalar.clone().into_script(), handle, path),
    }
}

/// Tags `status.phase` and condition statuses with their choices, as `phase` and `condition()` do.
pub fn marked(value: Dynamic, handle: &Handle, path: &[Step]) -> Dynamic {
    let words: Vec<&str> = path.iter().map(|step| if let Step::Field(name) = step { &**name } else { "*" }).collect();
    match words[..] {
        ["status", "phase"] if *handle.kind() == POD => choices::marked("phase", value),
        // A custom kind may put anything there.
        ["status", "conditions", "*", "status"] if !handle.kind().group.contains('.') => {
            choices::marked("condition", value)
        }
        _ => value,
    }
}

impl From<Map> for Fields {
    fn from(map: Map) -> Self {
        Self { map, origin: None }
    }
}

impl Fields {
    fn get(&mut self, key: &str) -> Dynamic {
        self.map.get(key).cloned().unwrap_or_default()
    }

    /// Fails if `rest` cannot follow this map in any object of its kind.
    pub fn check(&self, call: &Call, rest: &[Step]) -> Result<()> {
        let Some((handle, path)) = self.origin.as_deref() else { return Ok(()) };
        handle.check_field(&[path, rest].concat(), || call.location())
    }

    fn set(&mut self, key: &str, value: Dynamic) {
        self.map.insert(key.into(), value);
    }

    fn merged(mut self, more: Map) -> Self {
        self.map.extend(more);
        self
    }
}

pub fn register(engine: &mut Engine) {
    engine
        .register_type_with_name::<Fields>("map")
        .register_indexer_get_set(
            |fields: &mut Fields, key: ImmutableString| fields.get(&key),
            |fields: &mut Fields, key: ImmutableString, value: Dynamic| fields.set(&key, value),
        )
        .register_fn("get", Fields::get)
        .register_fn("set", Fields::set)
        .register_fn("contains", |fields: &mut Fields, key: &str| fields.map.contains_key(key))
        .register_fn("remove", |fields: &mut Fields, key: &str| fields.map.remove(key).unwrap_or_default())
        .register_fn("clear", |fields: &mut Fields| fields.map.clear())
        .register_fn("+", Fields::merged)
        .register_fn("+", |fields: Fields, more: Fields| fields.merged(more.map))
        .register_fn("+", |map: Map, more: Fields| Fields::from(map).merged(more.map));
    for name in ["+=", "mixin"] {
        engine.register_fn(name, |fields: &mut Fields, more: Map| fields.map.extend(more));
        engine.register_fn(name, |fields: &mut Fields, more: Fields| fields.map.extend(more.map));
        engine.register_fn(name, |map: &mut Map, more: Fields| map.extend(more.map));
    }
    for name in ["keys", "values", "len", "is_empty", "to_string", "to_debug"] {
        engine.register_fn(name, move |context: NativeCallContext, fields: Fields| -> Raw<Dynamic> {
            context.call_native_fn(name, (fields.map,))
        });
    }
    for name in ["filter", "map"] {
        engine.register_fn(name, move |context: NativeCallContext, fields: Fields, closure: FnPtr| -> Raw<Fields> {
            context.call_native_fn(name, (fields.map, closure)).map(|map: Map| Fields::from(map))
        });
    }
}

/// Replaces the reads of one key with ones that know a mistyped field from one that is not set.
pub fn register_checked_reads(engine: &mut Engine, host: &Arc<Host>) {
    type Read = fn(&mut Fields, &str) -> Dynamic;
    let contains: Read = |fields, key| fields.map.contains_key(key).into();
    for (name, read) in [("index$get$", Fields::get as Read), ("get", Fields::get), ("contains", contains)] {
        let host = host.clone();
        engine.register_fn(name, move |context: NativeCallContext, fields: &mut Fields, key: &str| {
            Call { host: &host, context: &context }.finish(|call| {
                if !fields.map.contains_key(key) {
                    fields.check(call, &[Step::Field(key.into())])?;
                }
                Ok(read(fields, key))
            })
        });
    }
}
