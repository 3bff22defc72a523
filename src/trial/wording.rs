//! Pieces of sentences.

use std::time::Duration;

use crate::base::{duration, text::first_few};

const MOST_NAMED: usize = 5;

/// `a`, `a and b`, `a, b, c, d, e and 2 more`.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    match names.split_last() {
        Some((last, others @ [_, ..])) if names.len() <= MOST_NAMED => {
            format!("{} and {}", first_few(others, MOST_NAMED), last.as_ref())
        }
        _ => first_few(names, MOST_NAMED),
    }
}

/// Rounds to whole seconds, and at least one, since the clock's steps make tenths meaningless.
pub fn span(time: Duration) -> String {
    duration::format(Duration::from_secs(time.as_secs_f64().round().max(1.0) as u64))
}

pub fn seconds(time: Duration) -> f64 {
    (time.as_secs_f64() * 10.0).round() / 10.0
}
