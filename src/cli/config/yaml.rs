//! The file's top-level keys, their values as written, and their places.

use std::{collections::BTreeMap, fmt, marker::PhantomData, path::Path};

use serde::{
    Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, IgnoredAny, MapAccess, Visitor},
};
use serde_yaml::{Mapping, Value};

use crate::base::{Error, Location, Result, files};

const LARGEST_FILE_MIB: u64 = 1;
const DEEPEST_BRACKETS: usize = 64;

/// Scalars keep their spelling, so that `1.30` is not `1.3`.
pub enum Setting {
    Empty,
    One(String),
    List(Vec<String>),
    Map(BTreeMap<String, String>),
}

#[derive(Default)]
pub struct Document {
    name: String,
    text: String,
    entries: Mapping,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let text = files::read_text(path, LARGEST_FILE_MIB)?;
        let mut document = Self { name: path.display().to_string(), text, entries: Mapping::new() };
        document.check_brackets()?;
        document.entries = match serde_yaml::from_str(&document.text).map_err(|error| document.malformed(&error))? {
            Value::Null => Mapping::new(),
            Value::Mapping(entries) if entries.keys().all(Value::is_string) => entries,
            _ => return Err(Error::usage("expected options by name, like `jobs: 4`").at(document.at(1, 1))),
        };
        Ok(document)
    }

    /// The parser's time grows with the square of this depth.
    fn check_brackets(&self) -> Result<()> {
        let mut depth = 0_usize;
        for (index, line) in self.text.lines().enumerate() {
            for c in line.chars() {
                depth = (depth + usize::from("[{".contains(c))).saturating_sub("]}".contains(c).into());
                if depth > DEEPEST_BRACKETS {
                    let message = format!("brackets nest deeper than the limit of {DEEPEST_BRACKETS}");
                    return Err(Error::usage(message).at(self.at(index + 1, 1)));
                }
            }
        }
        Ok(())
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.keys().filter_map(Value::as_str)
    }

    /// Reads from the text again, since only that gives errors their lines and scalars their spelling.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        if !self.entries.contains_key(key) {
            return Ok(None);
        }
        let parser = serde_yaml::Deserializer::from_str(&self.text);
        parser.deserialize_map(ValueOf(key, PhantomData)).map_err(|error| self.malformed(&error))
    }

    pub fn setting(&self, key: &str) -> Result<Option<Setting>> {
        Ok(match self.entries.get(key) {
            None => None,
            Some(Value::Null) => Some(Setting::Empty),
            Some(Value::Sequence(_)) => self.get(key)?.map(Setting::List),
            Some(Value::Mapping(_)) => self.get(key)?.map(Setting::Map),
            Some(_) => self.get(key)?.map(Setting::One),
        })
    }

    pub fn place_of(&self, key: &str) -> Location {
        self.place(serde_yaml::Deserializer::from_str(&self.text).deserialize_map(StopAt(key)).err().as_ref())
    }

    fn place(&self, error: Option<&serde_yaml::Error>) -> Location {
        let (line, column) = error.and_then(|error| error.location()).map_or((1, 1), |at| (at.line(), at.column()));
        self.at(line, column)
    }

    fn at(&self, line: usize, column: usize) -> Location {
        Location::new(&self.name, &self.text, line, column)
    }

    fn malformed(&self, error: &serde_yaml::Error) -> Error {
        let text = error.to_string();
        let cause = text.split(" at line ").next().unwrap_or(&text);
        // The parser places a repeated key at the start of its map.
        let repeated = cause.strip_prefix("duplicate entry with key \"").and_then(|rest| rest.strip_suffix('"'));
        let place = repeated.map_or_else(|| self.place(Some(error)), |key| self.place_of(key));
        crate::cluster::manifest::indenting_tab(&self.name, &self.text, place.line)
            .unwrap_or_else(|| Error::usage(cause).at(place))
    }
}

/// Reads the value of one key, and skips the others.
struct ValueOf<'a, T>(&'a str, PhantomData<T>);

impl<'de, T: DeserializeOwned> Visitor<'de> for ValueOf<'_, T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut found = None;
        while let Some(key) = entries.next_key::<String>()? {
            if key == self.0 {
                found = Some(entries.next_value()?);
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(found)
    }
}

/// Fails at one key: serde_yaml tells places only in errors.
#[derive(Clone, Copy)]
struct StopAt<'a>(&'a str);

impl<'de> DeserializeSeed<'de> for StopAt<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, key: D) -> Result<(), D::Error> {
        key.deserialize_str(self)
    }
}

impl<'de> Visitor<'de> for StopAt<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a map or its key")
    }

    fn visit_str<E: de::Error>(self, key: &str) -> Result<(), E> {
        if key == self.0 { Err(E::custom("here")) } else { Ok(()) }
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while entries.next_key_seed(self)?.is_some() {
            entries.next_value::<IgnoredAny>()?;
        }
        Ok(())
    }
}
