//! Collecting the secret values that a scenario handles, and redacting them from its output.

mod charts;
mod commands;
mod objects;
mod procedures;
mod scripts;

pub use objects::{without_environment, without_secrets};

use std::{collections::BTreeSet, fmt, ops::Range, sync::Arc};

use k8s_openapi::ByteString;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Event;
use crate::{
    base::{Error, Location, Order},
    k8s::Json,
};

pub const HIDDEN: &str = "<hidden>";
/// A shorter value, such as `1`, is everywhere. It is hidden only in quotes or after `=`.
const SHORTEST: usize = 4;
/// Up to this length, a plain word or number such as `postgres` is left where it is part of a name or path.
const LONGEST_WORD: usize = 12;
/// Shorter lines of a longer value, such as `}`, give nothing away.
const SHORTEST_LINE: usize = 8;
/// No message shows more of a value than this before it cuts it short.
const LONGEST_SHOWN: usize = 4000;

/// Each secret value in every form in which it can be printed: plain, escaped, quoted and base64.
#[derive(Clone, Default)]
pub struct Secrets(BTreeSet<String>);

impl fmt::Debug for Secrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

fn escaped(text: &str) -> String {
    let quoted = json!(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn decoded(base64: &str) -> Option<String> {
    String::from_utf8(ByteString::deserialize(&json!(base64)).ok()?.0).ok()
}

impl Secrets {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    fn learn(&mut self, value: &str) {
        // Secrets often hold boolean flags too, which are not worth redacting.
        if ["", "true", "false"].contains(&value) {
            return;
        }
        let lines = value.lines().map(str::trim).filter(|line| line.len() >= SHORTEST_LINE);
        for part in lines.chain([value.trim()]).filter(|part| !part.is_empty()) {
            let once = escaped(part);
            self.0.extend([escaped(&once), once, part.replace('\'', "''"), part.into()]);
        }
        self.0.insert(json!(ByteString(value.into())).text().into());
    }

    /// A value that may or may not be base64.
    fn learn_either(&mut self, value: &str) {
        self.learn(value);
        if let Some(plain) = decoded(value) {
            self.learn(&plain);
        }
    }

    /// The API server quotes a value of the wrong type in its complaint, so those count too.
    fn learn_values(&mut self, values: &Value) {
        match values {
            Value::String(text) => self.learn_either(text),
            Value::Number(number) => self.learn(&number.to_string()),
            Value::Object(map) => map.values().for_each(|value| self.learn_values(value)),
            Value::Array(items) => items.iter().for_each(|value| self.learn_values(value)),
            Value::Bool(_) | Value::Null => {}
        }
    }

    /// From a Secret, or a patch of any type for one.
    pub fn learn_from_secret(&mut self, secret: &Value) {
        for field in ["data", "stringData"] {
            self.learn_values(&secret[field]);
            let writes_it = |operation: &&Value| operation["path"].text().split('/').nth(1) == Some(field);
            secret.items().iter().filter(writes_it).for_each(|operation| self.learn_values(&operation["value"]));
        }
    }

    /// From the Secrets in a text, if it is YAML or JSON.
    fn learn_from_documents(&mut self, text: &str) {
        let documents =
            serde_yaml::Deserializer::from_str(text).map_while(|document| Value::deserialize(document).ok());
        for document in documents {
            let objects = document["items"].items().iter().chain([&document]);
            objects.filter(|object| object["kind"] == "Secret").for_each(|secret| self.learn_from_secret(secret));
        }
    }

    /// Line breaks stay, so that a script's lines keep their numbers.
    pub fn hidden(&self, text: &str) -> String {
        let mut places: Vec<Range<usize>> = self.0.iter().flat_map(|value| places_of(value, text)).collect();
        places.order_by_key(|place| place.start);
        let (mut result, mut done) = (String::new(), 0);
        for place in places {
            if place.start >= done {
                result.extend([&text[done..place.start], HIDDEN]);
            }
            let end = place.end.max(done);
            result.extend(text[place.start.max(done)..end].matches('\n'));
            done = end;
        }
        result + &text[done..]
    }

    fn hide<'a>(&self, texts: impl IntoIterator<Item = &'a mut String>) {
        texts.into_iter().for_each(|text| *text = self.hidden(text));
    }

    fn hide_in_value(&self, value: &mut Value) {
        match value {
            Value::String(text) if self.0.contains(text) => *text = HIDDEN.into(),
            Value::String(text) => self.hide([text]),
            Value::Array(items) => items.iter_mut().for_each(|item| self.hide_in_value(item)),
            Value::Object(map) => map.values_mut().for_each(|item| self.hide_in_value(item)),
            _ => {}
        }
    }

    pub fn hide_in_error(&self, error: &mut Error) {
        self.hide(error.help.iter_mut().chain([&mut error.message]));
        self.hide(error.details.iter_mut().flat_map(|detail| &mut detail.lines));
        error.locations.iter_mut().for_each(|location| self.hide_in_location(location));
    }

    fn hide_in_location(&self, location: &mut Location) {
        if !location.text.is_empty() {
            let before: String = location.text.chars().take(location.column - 1).collect();
            location.column = self.hidden(&before).chars().count() + 1;
            self.hide([&mut location.text]);
        }
    }

    /// Every field is named here, so that a new one cannot be forgotten.
    pub fn hide_in_event(&self, event: &mut Event) {
        match event {
            _ if self.is_empty() => {}
            Event::Note { text }
            | Event::Print { text }
            | Event::Warning { text }
            | Event::Assumption { text, object: _ }
            | Event::Loss { text, object: _ }
            | Event::Script { text, path: _ }
            | Event::Progress { activity: text }
            | Event::Check { description: text }
            | Event::StepStarted { title: text }
            | Event::StepFinished { title: text, passed: _, seconds: _ } => self.hide([text]),
            Event::Change { description, command, reversible: _ } => self.hide(command.iter_mut().chain([description])),
            Event::RolledBack { undone, irreversible, commands } => {
                self.hide(undone.iter_mut().chain(irreversible).chain(commands))
            }
            Event::Doubt { text, location } => {
                self.hide([text]);
                if let Some(location) = location {
                    self.hide_in_location(location);
                }
            }
            Event::Saved { value, name: _ } => self.hide_in_value(value),
            Event::Finished(outcome) => outcome.errors.iter_mut().for_each(|error| self.hide_in_error(error)),
            Event::Procedure(procedure) => self.hide_in_procedure(Arc::make_mut(procedure)),
            // These hold only names, which reports use to correlate events, so they are not redacted.
            Event::Started { .. }
            | Event::ClusterReady { .. }
            | Event::Node { .. }
            | Event::Pod { .. }
            | Event::Workload { .. }
            | Event::Fault { .. }
            | Event::Controller { .. }
            | Event::Scaling { .. }
            | Event::SnapshotWritten { .. }
            | Event::Inventory(_)
            | Event::Episode(_)
            | Event::Secrets(_) => {}
        }
    }
}

fn places_of(value: &str, text: &str) -> Vec<Range<usize>> {
    let is_word = value.len() <= LONGEST_WORD
        && (value.bytes().all(|byte| byte.is_ascii_lowercase()) || value.bytes().all(|byte| byte.is_ascii_digit()));
    let counts = |place: &Range<usize>| {
        let (before, after) = (&text[..place.start], &text[place.end..]);
        let stands_alone = !continues_name(before.chars().rev()) && !continues_name(after.chars());
        match value.len() {
            ..SHORTEST => stands_alone && (before.ends_with('=') || (before.ends_with('"') && after.starts_with('"'))),
            _ => stands_alone || !is_word || before.ends_with("\\n"),
        }
    };
    let whole = text.match_indices(value).map(|(start, _)| start..start + value.len()).filter(counts);
    // A long value is shown only in part, up to an ellipsis.
    let cut_short = text.match_indices('…').filter_map(|(end, _)| {
        let mut lengths = (SHORTEST..value.len().min(end + 1).min(LONGEST_SHOWN)).rev();
        let shown = lengths.find(|length| value.get(..*length).is_some_and(|start| text[..end].ends_with(start)))?;
        Some(end - shown..end)
    });
    whole.chain(cut_short).collect()
}

/// Whether these neighbours of a word make it part of something like `statefulset/word` or `word-0`.
fn continues_name(mut neighbours: impl Iterator<Item = char>) -> bool {
    match neighbours.next() {
        Some('-' | '_' | '.' | '/') => neighbours.next().is_some_and(char::is_alphanumeric),
        next => next.is_some_and(char::is_alphanumeric),
    }
}

#[cfg(test)]
mod tests;
