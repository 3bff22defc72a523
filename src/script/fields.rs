//! The maps of `labels`, `annotations` and `object`, in which a missing key is `()`.
//!
//! Rhai's own maps are all strict or all lenient, and we need them strict; so these are a type of
//! their own that behaves like a map.

use rhai::{Dynamic, Engine, FnPtr, ImmutableString, Map, NativeCallContext};
use serde_json::Value;

use super::{host::Raw, values::from_json};

#[derive(Clone, Default)]
pub struct Fields(pub Map);

/// An absent map is an empty one.
pub fn lenient(value: &Value) -> Dynamic {
    if value.is_null() { Dynamic::from(Fields::default()) } else { from_json(value, |map| Dynamic::from(Fields(map))) }
}

impl Fields {
    fn get(&mut self, key: &str) -> Dynamic {
        self.0.get(key).cloned().unwrap_or_default()
    }

    fn set(&mut self, key: &str, value: Dynamic) {
        self.0.insert(key.into(), value);
    }

    fn merged(mut self, more: Map) -> Self {
        self.0.extend(more);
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
        .register_fn("contains", |fields: &mut Fields, key: &str| fields.0.contains_key(key))
        .register_fn("remove", |fields: &mut Fields, key: &str| fields.0.remove(key).unwrap_or_default())
        .register_fn("clear", |fields: &mut Fields| fields.0.clear())
        .register_fn("+", Fields::merged)
        .register_fn("+", |fields: Fields, more: Fields| fields.merged(more.0))
        .register_fn("+", |map: Map, more: Fields| Fields(map).merged(more.0));
    for name in ["+=", "mixin"] {
        engine.register_fn(name, |fields: &mut Fields, more: Map| fields.0.extend(more));
        engine.register_fn(name, |fields: &mut Fields, more: Fields| fields.0.extend(more.0));
        engine.register_fn(name, |map: &mut Map, more: Fields| map.extend(more.0));
    }
    for name in ["keys", "values", "len", "is_empty", "to_string", "to_debug"] {
        engine.register_fn(name, move |context: NativeCallContext, fields: Fields| -> Raw<Dynamic> {
            context.call_native_fn(name, (fields.0,))
        });
    }
    for name in ["filter", "map"] {
        engine.register_fn(name, move |context: NativeCallContext, fields: Fields, closure: FnPtr| -> Raw<Fields> {
            context.call_native_fn(name, (fields.0, closure)).map(Fields)
        });
    }
}
