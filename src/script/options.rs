//! Maps of options, in which an unknown key is an error.

use rhai::{Dynamic, Map};

use super::values;
use crate::base::{Error, Result};

const MISSING: &str = " is missing";

fn unknown(key: &str) -> String {
    format!("there is no option `{key}`")
}

/// Whether the error is about the key itself, whatever its value.
pub fn rejects_key(error: &Error, key: &str) -> bool {
    error.message.ends_with(&unknown(key))
}

/// Whether the error is only that a required option was left out.
pub fn lacks_option(error: &Error) -> bool {
    error.message.ends_with(MISSING)
}

pub struct Options(Map);

impl Options {
    pub fn new(value: &Dynamic, known: &[&str]) -> Result<Self> {
        let map = values::map(value)?;
        match map.keys().find(|key| !known.contains(&key.as_str())) {
            Some(key) => Err(Error::usage(unknown(key)).suggest(key, known.iter().copied())),
            None => Ok(Self(map)),
        }
    }

    pub fn get<T>(&self, key: &str, read: impl Fn(&Dynamic) -> Result<T>) -> Result<Option<T>> {
        self.0.get(key).map(|value| read(value).map_err(|error| error.context(key))).transpose()
    }

    pub fn require<T>(&self, key: &str, read: impl Fn(&Dynamic) -> Result<T>) -> Result<T> {
        self.get(key, read)?.ok_or_else(|| Error::usage(format!("the option `{key}`{MISSING}")))
    }

    pub fn flag(&self, key: &str, default: bool) -> Result<bool> {
        Ok(self.get(key, values::flag)?.unwrap_or(default))
    }

    /// For a map whose only option is one that is off by default.
    pub fn only_flag(value: &Dynamic, key: &str) -> Result<bool> {
        Self::new(value, &[key])?.flag(key, false)
    }
}
