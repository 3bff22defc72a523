//! Maps of options, in which an unknown key is an error.

use serde_json::{Map, Value};

use super::arguments::{self, argument};
use crate::base::{Error, Result, duration, error::Cause};

pub struct Options(Map<String, Value>);

impl Options {
    pub fn new(value: &Value, known: &[&str]) -> Result<Self> {
        let map = arguments::map(value)?;
        let Some(key) = map.keys().find(|key| !known.contains(&key.as_str())) else { return Ok(Self(map.clone())) };
        let error = Error::usage(format!("there is no option `{key}`")).because(Cause::UnknownOption(key.clone()));
        Err(error.suggest(key, known.iter().copied()))
    }

    pub fn get<T>(&self, key: &str, read: impl Fn(&Value) -> Result<T>) -> Result<Option<T>> {
        self.0.get(key).map(|value| read(value).map_err(|error| error.context(key))).transpose()
    }

    pub fn require<T>(&self, key: &str, read: impl Fn(&Value) -> Result<T>) -> Result<T> {
        self.get(key, read)?
            .ok_or_else(|| Error::usage(format!("the option `{key}` is missing")).because(Cause::MissingOption))
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        Ok(self.get(key, arguments::flag)?.unwrap_or(default))
    }

    /// For a map that has just one option.
    pub fn only<T>(value: &Value, key: &str, read: impl Fn(&Value) -> Result<T>) -> Result<Option<T>> {
        Self::new(value, &[key])?.get(key, read)
    }
}

/// kubectl's `--overwrite`.
#[derive(Clone, Copy, Default)]
pub struct Overwrite(pub bool);

argument!(Overwrite, Options, |options| Ok(Self(
    Options::only(options, "overwrite", arguments::flag)?.unwrap_or_default()
)));

impl Overwrite {
    pub fn flag(self) -> Option<String> {
        self.0.then(|| "--overwrite".into())
    }

    /// The error for a change that needs `overwrite`.
    pub fn needed(message: String) -> Error {
        Error::refused(message).help("pass #{ overwrite: true } to replace it")
    }
}

/// In whole seconds. As for kubectl, -1 leaves each pod its own grace period.
pub fn grace_period(value: &Value) -> Result<Option<i64>> {
    (*value != -1).then(|| arguments::duration(value).map(duration::whole_seconds)).transpose()
}
