//! The types of bindings' parameters. Plain data is read as an action reads it; the rest are Rhai's own.

use std::path::Path;

use rhai::{Array, Dynamic, FnPtr, Map};
use serde_json::Value;

use super::{types::Type, values};
use crate::{
    action::arguments::{self as data, Shape},
    base::Result,
    drill::{Handle, Mark},
};

/// What a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Rhai chooses the overload by this type.
    Exactly(Type),
    /// Rhai passes any value, so that a wrong type gets our error message rather than Rhai's.
    Read(Type),
    /// A map with a fixed set of keys.
    Options,
    Duration,
}

impl Form {
    pub const fn of(shape: Shape) -> Self {
        match shape {
            Shape::Text => Self::Exactly(Type::String),
            Shape::Flag => Self::Read(Type::Bool),
            Shape::Count => Self::Read(Type::Int),
            Shape::Duration => Self::Duration,
            Shape::Array => Self::Read(Type::Array),
            Shape::Map => Self::Read(Type::Map),
            Shape::Options => Self::Options,
            Shape::Any => Self::Read(Type::Any),
        }
    }

    /// The type that is registered with Rhai.
    pub fn registered(self) -> Type {
        if let Self::Exactly(wanted) = self { wanted } else { Type::Any }
    }

    /// The accepted types. Error messages name only the first.
    pub fn types(self) -> Vec<Type> {
        match self {
            Self::Exactly(wanted) | Self::Read(wanted) => vec![wanted],
            Self::Options => vec![Type::Map],
            Self::Duration => vec![Type::String, Type::Int, Type::Float],
        }
    }

    pub fn name(self) -> &'static str {
        if self == Self::Duration { "Duration" } else { self.types()[0].name() }
    }
}

#[derive(Clone, Copy)]
pub struct Parameter {
    pub name: &'static str,
    pub form: Form,
    data: Option<data::Parameter>,
}

impl From<&data::Parameter> for Parameter {
    fn from(data: &data::Parameter) -> Self {
        Self { name: data.name, form: Form::of(data.shape), data: Some(*data) }
    }
}

impl Parameter {
    /// Finds what is wrong with a literal, without a cluster. `folder` is where paths start, if that is known.
    pub fn check(&self, value: &Dynamic, folder: Option<&Path>) -> Result<()> {
        self.data.map_or(Ok(()), |data| (data.check)(&to_data(value, data.shape)?, folder))
    }
}

pub fn to_data(value: &Dynamic, shape: Shape) -> Result<Value> {
    let wanted = if shape == Shape::Duration { "a duration" } else { Form::of(shape).types()[0].noun() };
    // A handle is converted to its object only for parameters that accept any map.
    let is_misplaced = value.is_fnptr() || (value.is::<Handle>() && ![Shape::Map, Shape::Any].contains(&shape));
    if is_misplaced { Err(values::wrong_type(wanted, value)) } else { values::to_json(value) }
}

pub trait Argument: Sized {
    fn parameter(name: &'static str) -> Parameter;
    fn read(value: &Dynamic) -> Result<Self>;
}

impl<T: data::Argument> Argument for T {
    fn parameter(name: &'static str) -> Parameter {
        (&data::Parameter::of::<T>(name)).into()
    }

    fn read(value: &Dynamic) -> Result<Self> {
        T::read(&to_data(value, T::SHAPE)?)
    }
}

macro_rules! as_rhai_has_them {
    ($($type:ty => $form:expr,)*) => {$(
        impl Argument for $type {
            fn parameter(name: &'static str) -> Parameter {
                Parameter { name, form: $form, data: None }
            }

            fn read(value: &Dynamic) -> Result<Self> {
                value.clone().try_cast().ok_or_else(|| values::wrong_type($form.types()[0].noun(), value))
            }
        }
    )*};
}

as_rhai_has_them! {
    Dynamic => Form::Read(Type::Any),
    i64 => Form::Exactly(Type::Int),
    f64 => Form::Exactly(Type::Float),
    Array => Form::Exactly(Type::Array),
    Map => Form::Exactly(Type::Map),
    FnPtr => Form::Exactly(Type::Closure),
    Mark => Form::Exactly(Type::Mark),
    Handle => Form::Exactly(Type::Handle(None)),
}
