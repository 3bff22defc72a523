//! YAML and JSON to values, with kubectl's scalar rules.
//!
//! serde_yaml is not used here: it reads `0644` and `yes` as strings, where kubectl does not.

use std::{borrow::Cow, ops::Range};

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_saphyr::{Budget, DuplicateKeyPolicy, Options};

use super::{Source, names_secret, node::Node};
use crate::base::{Error, Location, Result};

const DEEPEST: usize = 100;
const MOST_DOCUMENTS: usize = 20_000;
const MOST_NODES: usize = 5_000_000;
const MOST_ALIASED_NODES: usize = 100_000;

pub(super) fn yaml<T: DeserializeOwned>(text: &str) -> Result<Vec<T>, Box<serde_saphyr::Error>> {
    let mut budget = Budget::default();
    budget.max_depth = DEEPEST;
    budget.max_documents = MOST_DOCUMENTS;
    budget.max_nodes = MOST_NODES;
    budget.max_events = 4 * MOST_NODES;
    budget.max_total_scalar_bytes = 128 << 20;
    // One anchor used a hundred times is ordinary; what matters is how much the aliases expand to.
    budget.enforce_alias_anchor_ratio = false;
    let mut options = Options::default();
    options.budget = Some(budget);
    options.alias_limits.max_total_replayed_events = MOST_ALIASED_NODES;
    options.legacy_octal_numbers = true;
    options.duplicate_keys = DuplicateKeyPolicy::LastWins;
    options.emit_comments = false;
    options.with_snippet = false;
    serde_saphyr::from_multiple_with_options(text, options).map_err(Box::new)
}

/// kubectl reads a number that is too large for a float as text, and a commit such as `12e4567` looks like one. The
/// parser can only refuse it, so it is put in quotes.
pub fn yaml_documents(text: &str) -> Result<Vec<Value>, Box<serde_saphyr::Error>> {
    let mut text = Cow::Borrowed(text);
    loop {
        let cause = match yaml::<Node>(&text) {
            Ok(documents) => return Ok(documents.into_iter().map(|node| node.0).collect()),
            Err(cause) => cause,
        };
        let Some(number) = overflowing_number(&text, &cause) else { return Err(cause) };
        text.to_mut().insert(number.end, '"');
        text.to_mut().insert(number.start, '"');
    }
}

fn overflowing_number(text: &str, cause: &serde_saphyr::Error) -> Option<Range<usize>> {
    let at = cause.location()?;
    let line: usize = text.split_inclusive('\n').take((at.line() as usize).checked_sub(1)?).map(str::len).sum();
    let start = line + text[line..].char_indices().nth((at.column() as usize).checked_sub(1)?)?.0;
    let length =
        text[start..].find(|c: char| !c.is_ascii_digit() && !"eE+-.".contains(c)).unwrap_or(text.len() - start);
    let overflows = text[start..start + length].parse().is_ok_and(f64::is_infinite);
    (overflows && matches!(cause, serde_saphyr::Error::NonFiniteFloat { .. })).then_some(start..start + length)
}

/// The error for a tab-indented line at or near `line`. YAML parsers report only the confusing error that results.
pub fn indenting_tab(name: &str, text: &str, line: usize) -> Option<Error> {
    let has_tab = |line: &str| line[..line.len() - line.trim_start().len()].contains('\t');
    let (index, _) =
        text.lines().enumerate().take(line + 1).skip(line.saturating_sub(2)).find(|(_, text)| has_tab(text))?;
    let error =
        Error::usage("this line is indented with a tab, which YAML does not allow").help("indent it with spaces");
    Some(error.at(Location::new(name, text, index + 1, 1)))
}

pub fn documents(source: &Source) -> Result<Vec<Value>> {
    if source.text.trim_start().starts_with('{') {
        // JSON objects may follow one another without `---`.
        if let Ok(values) = serde_json::Deserializer::from_str(&source.text).into_iter().collect() {
            return Ok(values);
        }
    }
    yaml_documents(&source.text).map_err(|cause| {
        let (line, column) = cause.location().map_or((1, 1), |at| (at.line() as usize, at.column() as usize));
        let quotable = if names_secret(&source.text) { "" } else { &source.text };
        let at = |line, column| Location::new(&source.name, quotable, line, column);
        // The parser may stumble a line or two after the template action that misled it.
        let nearby = source.text.lines().enumerate().take(line).skip(line.saturating_sub(3));
        let action = nearby.filter_map(|(index, text)| Some((index + 1, template_action(text)? + 1))).last();
        match action {
            Some((line, column)) => unrendered_template().at(at(line, column)),
            None => indenting_tab(&source.name, &source.text, line).map_or_else(
                || malformed(&cause.to_string()).at(at(line, column)),
                |mut error| {
                    error.locations = vec![at(error.locations[0].line, 1)];
                    error
                },
            ),
        }
    })
}

/// The column of a `{{` that stands outside quotes and comments.
fn template_action(line: &str) -> Option<usize> {
    let before = &line[..line.find("{{")?];
    (!before.contains(['#', '"', '\''])).then(|| before.chars().count())
}

pub fn unrendered_template() -> Error {
    Error::usage("this is an unrendered Helm template")
        .help("apply the chart with helm(), or render it with `helm template` first")
}

fn malformed(cause: &str) -> Error {
    let cause = cause.rsplit_once(" at line ").map_or(cause, |(cause, _)| cause);
    let lower = cause.to_lowercase();
    if ["budget", "limit"].iter().any(|word| lower.contains(word)) {
        return Error::usage(format!("the manifest is past a limit: {cause}")).help(format!(
            "a file may nest {DEEPEST} deep and hold {MOST_DOCUMENTS} documents and {MOST_NODES} values, {MOST_ALIASED_NODES} of them through aliases"
        ));
    }
    Error::usage(format!("malformed YAML: {cause}"))
}
