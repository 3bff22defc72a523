//! Pieces of sentences.

use std::time::Duration;

use crate::model::duration;

const MOST_NAMED: usize = 5;

/// `a`, `a and b`, `a, b, c, d, e and 2 more`.
pub fn some_of(names: &[impl AsRef<str>]) -> String {
    let mut shown: Vec<String> = names.iter().take(MOST_NAMED).map(|name| name.as_ref().into()).collect();
    shown.extend((names.len() > MOST_NAMED).then(|| format!("{} more", names.len() - MOST_NAMED)));
    match shown.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => shown.concat(),
    }
}

/// To the second, since the clock's steps make tenths meaningless; but never as nothing.
pub fn span(time: Duration) -> String {
    duration::format(Duration::from_secs(time.as_secs_f64().round().max(1.0) as u64))
}

pub fn seconds(time: Duration) -> f64 {
    (time.as_secs_f64() * 10.0).round() / 10.0
}
