//! The types of bindings' parameters.
//!
//! A parameter's Rust type says how its argument is read. `check` reads literals with the same code, so it
//! finds what a run would find, in the same words.

use std::{path::Path, time::Duration};

use rhai::{Array, Dynamic, FnPtr, Map};

use super::{types::Type, values};
use crate::{
    base::{Result, files},
    drill::{Handle, Mark},
};

/// What a parameter takes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// Rhai chooses the overload by this type.
    Exactly(Type),
    /// Rhai passes any value, so that we can word the complaint about one of another type.
    Read(Type),
    /// A map with a fixed set of keys.
    Options,
    Duration,
}

impl Form {
    /// The type that is registered with Rhai.
    pub fn registered(self) -> Type {
        if let Self::Exactly(own) = self { own } else { Type::Any }
    }

    /// The first stands for them all in a message.
    pub fn types(self) -> Vec<Type> {
        match self {
            Self::Exactly(own) | Self::Read(own) => vec![own],
            Self::Options => vec![Type::Map],
            Self::Duration => vec![Type::String, Type::Int, Type::Float],
        }
    }

    pub fn name(self) -> &'static str {
        if self == Self::Duration { "Duration" } else { self.types()[0].name() }
    }
}

pub trait Argument: Sized {
    const FORM: Form;

    fn read(value: &Dynamic) -> Result<Self>;

    /// Finds what is wrong with a literal, without a cluster. `folder` is where paths start, if that is known.
    fn check(value: &Dynamic, _folder: Option<&Path>) -> Result<()> {
        Self::read(value).map(drop)
    }
}

/// Makes a type an [`Argument`], given how to read it and, if reading does not find everything, how to check it.
macro_rules! argument {
    ($type:ty, $form:expr, $read:expr $(, $check:expr)?) => {
        impl $crate::script::arguments::Argument for $type {
            const FORM: $crate::script::arguments::Form = $form;

            fn read(value: &rhai::Dynamic) -> $crate::base::Result<Self> {
                let read: fn(&rhai::Dynamic) -> $crate::base::Result<Self> = $read;
                read(value)
            }
            $(
                fn check(value: &rhai::Dynamic, folder: Option<&std::path::Path>) -> $crate::base::Result<()> {
                    let check: fn(Self, Option<&std::path::Path>) -> $crate::base::Result<()> = $check;
                    check(Self::read(value)?, folder)
                }
            )?
        }
    };
}

/// Makes a type an [`Argument`] that is parsed from a string.
macro_rules! parsed {
    ($type:ty, $parse:expr) => {
        argument!($type, $crate::script::arguments::TEXT, |value| {
            let parse: fn(&str) -> $crate::base::Result<$type> = $parse;
            parse(&$crate::script::values::string(value)?)
        });
    };
}

/// Declares a string that a run judges only when it uses it, and says how to judge it beforehand.
macro_rules! checked_text {
    ($name:ident, $check:expr) => {
        struct $name(String);
        argument!(
            $name,
            $crate::script::arguments::TEXT,
            |value| $crate::script::values::string(value).map($name),
            $check
        );
    };
}

pub const TEXT: Form = Form::Exactly(Type::String);

fn cast<T: Argument + Clone + Send + Sync + 'static>(value: &Dynamic) -> Result<T> {
    value.clone().try_cast().ok_or_else(|| values::wrong_type(T::FORM.types()[0].noun(), value))
}

argument!(Dynamic, Form::Read(Type::Any), |value| Ok(value.clone()));
argument!(String, TEXT, values::string);
argument!(bool, Form::Read(Type::Bool), values::flag);
argument!(usize, Form::Read(Type::Int), values::count);
argument!(Duration, Form::Duration, values::duration);
argument!(i64, Form::Exactly(Type::Int), cast);
argument!(f64, Form::Exactly(Type::Float), cast);
argument!(Array, Form::Exactly(Type::Array), cast);
argument!(Map, Form::Exactly(Type::Map), cast);
argument!(FnPtr, Form::Exactly(Type::Closure), cast);
argument!(Mark, Form::Exactly(Type::Mark), cast);
argument!(Handle, Form::Exactly(Type::Handle(None)), cast);

/// Where a script's `path` leads, unless its folder is unknown.
pub fn resolve(folder: Option<&Path>, path: &str) -> Option<std::path::PathBuf> {
    folder.map(|folder| folder.strip_prefix(".").unwrap_or(folder).join(path))
}

pub fn must_exist(folder: Option<&Path>, path: &str) -> Result<()> {
    let exists = |path: &Path| path.metadata().map(drop).map_err(|error| files::unreadable(path, &error));
    resolve(folder, path).as_deref().map_or(Ok(()), exists)
}
