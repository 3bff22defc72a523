//! Values on their way into and out of scripts.

use std::time::Duration;

use rhai::{Array, Dynamic, Map};
use serde_json::Value;

use super::{fields::Fields, types::Type};
use crate::{
    action::Returned,
    base::{CollectMap, Error, Result, text},
    drill::{Handle, Mark},
    k8s::Object,
};

const DEEPEST: usize = 100;

pub trait IntoScript {
    fn into_script(self) -> Dynamic;
}

macro_rules! as_they_are {
    ($($type:ty),*) => {$(
        impl IntoScript for $type {
            fn into_script(self) -> Dynamic {
                Dynamic::from(self)
            }
        }
    )*};
}

as_they_are!((), bool, i64, f64, String, &'static str, Dynamic, Handle, Mark, Fields);

impl IntoScript for usize {
    fn into_script(self) -> Dynamic {
        Dynamic::from_int(self as i64)
    }
}

impl IntoScript for Duration {
    fn into_script(self) -> Dynamic {
        Dynamic::from_float(self.as_secs_f64())
    }
}

impl<T: IntoScript> IntoScript for Option<T> {
    fn into_script(self) -> Dynamic {
        self.map_or(Dynamic::UNIT, T::into_script)
    }
}

impl<T: IntoScript> IntoScript for Vec<T> {
    fn into_script(self) -> Dynamic {
        Dynamic::from_array(self.into_iter().map(T::into_script).collect())
    }
}

/// Maps made so are strict: a missing key is an error.
impl IntoScript for Value {
    fn into_script(self) -> Dynamic {
        from_json(&self)
    }
}

impl IntoScript for Returned {
    fn into_script(self) -> Dynamic {
        match self {
            Self::Handle(handle) => handle.into_script(),
            Self::Handles(handles) => handles.into_script(),
            Self::Data(value) => value.into_script(),
        }
    }
}

impl IntoScript for Object {
    fn into_script(self) -> Dynamic {
        from_json(&self)
    }
}

fn from_json(value: &Value) -> Dynamic {
    match value {
        Value::Null => Dynamic::UNIT,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.as_i64().map_or_else(|| number.as_f64().into_script(), Dynamic::from_int),
        Value::String(text) => text.into(),
        Value::Array(items) => Dynamic::from_array(items.iter().map(from_json).collect()),
        Value::Object(map) => {
            Dynamic::from_map(map.iter().map(|(key, value)| (key.into(), from_json(value))).collect_map())
        }
    }
}

/// A map of either sort.
pub fn as_map(value: &Dynamic) -> Option<Map> {
    value
        .read_lock::<Map>()
        .map(|map| map.clone())
        .or_else(|| value.read_lock::<Fields>().map(|fields| fields.map.clone()))
}

/// A handle becomes its object.
pub fn to_json(value: &Dynamic) -> Result<Value> {
    to_json_with(value, &|handle| Ok(handle.object()?.to_value()))
}

pub fn to_json_with(value: &Dynamic, handle_as: &dyn Fn(&Handle) -> Result<Value>) -> Result<Value> {
    convert(value, handle_as, DEEPEST)
}

fn convert(value: &Dynamic, handle_as: &dyn Fn(&Handle) -> Result<Value>, depth: usize) -> Result<Value> {
    let depth = depth
        .checked_sub(1)
        .ok_or_else(|| Error::usage(format!("the value nests deeper than the limit of {DEEPEST}")))?;
    if let Some(handle) = value.read_lock::<Handle>() {
        return handle_as(&handle);
    }
    if let Some(items) = value.read_lock::<Array>() {
        return items.iter().map(|item| convert(item, handle_as, depth)).collect();
    }
    if let Some(map) = as_map(value) {
        return map
            .iter()
            .map(|(key, value)| Ok((key.to_string(), convert(value, handle_as, depth)?)))
            .collect::<Result<_>>()
            .map(Value::Object);
    }
    let finite = value.as_float().is_ok_and(f64::is_finite);
    let plain = finite || value.is_unit() || value.is_bool() || value.is_int() || value.is_string() || value.is_char();
    serde_json::to_value(value)
        .ok()
        .filter(|_| plain)
        .ok_or_else(|| Error::usage(format!("{} is not data", noun_of(value))))
}

/// For a message.
pub fn show(value: &Dynamic) -> String {
    if let Some(handle) = value.read_lock::<Handle>() {
        return handle.to_string();
    }
    to_json_with(value, &|handle| Ok(handle.to_string().into()))
        .map_or_else(|_| noun_of(value).into(), |json| text::show(&json))
}

/// A character counts as a string. `Any` is whatever else Rhai has, such as a range.
pub fn type_of(value: &Dynamic) -> Type {
    let plain = [
        Type::Unit,
        Type::Bool,
        Type::Int,
        Type::Float,
        Type::String,
        Type::Array,
        Type::Map,
        Type::Closure,
        Type::Mark,
        Type::Handle(None),
    ];
    match plain.into_iter().find(|known| known.id() == value.type_id()) {
        Some(known) => known,
        None if value.is_char() => Type::String,
        None if value.is::<Fields>() => Type::Map,
        None => Type::Any,
    }
}

/// Its type in a message, with the article.
pub fn noun_of(value: &Dynamic) -> &'static str {
    match type_of(value) {
        Type::Any => value.type_name(),
        known => known.noun(),
    }
}

pub fn wrong_type(wanted: &str, value: &Dynamic) -> Error {
    Error::usage(format!("expected {wanted}, not {}", show(value)))
}

pub fn string(value: &Dynamic) -> Result<String> {
    value.clone().into_string().map_err(|_| wrong_type("a string", value))
}

pub fn flag(value: &Dynamic) -> Result<bool> {
    value.as_bool().map_err(|_| wrong_type("true or false", value))
}

pub fn list<T>(value: &Dynamic, read: impl Fn(&Dynamic) -> Result<T>) -> Result<Vec<T>> {
    value.read_lock::<Array>().ok_or_else(|| wrong_type("an array", value))?.iter().map(read).collect()
}
