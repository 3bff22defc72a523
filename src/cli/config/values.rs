//! A setting as the words that would give it on the command line.

use std::{error::Error as _, ffi::OsString};

use clap::{Arg, ArgAction, Command, ValueHint};

use super::{Config, yaml::Setting};
use crate::base::{Error, Result};

/// Whether the option takes `NAME=VALUE`, and so may be written as a map.
pub fn takes_pairs(option: &Arg) -> bool {
    option.get_value_names().unwrap_or_default().iter().any(|name| name.contains('='))
}

/// Checks `setting` with the option's own parser. There is a word for each value.
pub fn words(config: &Config, option: &Arg, setting: &Setting) -> Result<Vec<OsString>> {
    let long = option.get_long().unwrap_or_default();
    if !option.get_action().takes_values() {
        return match setting {
            Setting::One(text) if text.eq_ignore_ascii_case("true") => Ok(vec![format!("--{long}").into()]),
            Setting::One(text) if text.eq_ignore_ascii_case("false") => Ok(vec![]),
            _ => Err(Error::usage(format!("`{long}` must be true or false"))),
        };
    }
    let takes_many = matches!(option.get_action(), ArgAction::Append);
    let values = match setting {
        Setting::Empty => return Err(Error::usage(format!("`{long}` has no value")).help("give one, or remove it")),
        Setting::One(value) => vec![value.clone()],
        Setting::List(values) if takes_many => values.clone(),
        Setting::Map(pairs) if takes_many && takes_pairs(option) => {
            pairs.iter().map(|(name, value)| format!("{name}={value}")).collect()
        }
        _ if takes_many => return Err(Error::usage(format!("`{long}` takes a value or a list of values"))),
        _ => return Err(Error::usage(format!("`{long}` takes a single value"))),
    };
    values.iter().map(|value| word(config, option, value)).collect()
}

fn word(config: &Config, option: &Arg, value: &str) -> Result<OsString> {
    let long = option.get_long().unwrap_or_default();
    let is_path = matches!(option.get_value_hint(), ValueHint::AnyPath | ValueHint::FilePath | ValueHint::DirPath);
    let meant: OsString = if is_path { config.resolve(value).into() } else { value.into() };
    let alone = Arg::new("value")
        .long("value")
        .value_parser(option.get_value_parser().clone())
        .value_delimiter(option.get_value_delimiter())
        .ignore_case(option.is_ignore_case_set());
    let spelled = |long: &str| OsString::from_iter([format!("--{long}=").into(), meant.clone()]);
    let Err(refusal) = Command::new("").no_binary_name(true).arg(alone).try_get_matches_from([spelled("value")]) else {
        return Ok(spelled(long));
    };
    let cause = refusal.source().map(|cause| format!(": {cause}")).unwrap_or_default();
    let choices = option.get_possible_values();
    Err(Error::usage(format!("`{long}` cannot be {value:?}{cause}"))
        .suggest(value, choices.iter().map(|choice| choice.get_name())))
}
