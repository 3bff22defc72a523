//! An error as people read it: the cause, the line, what was seen, and what to do.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use anstyle::Style;

use super::style::{BAD, FAINT, GOOD, STRONG, paint, printable};
use crate::base::{Error, ErrorKind, Location, error::Detail, text::indent};

/// The word that starts at the location's column.
fn span(location: &Location) -> Range<usize> {
    let text = &location.text;
    let start = text.char_indices().nth(location.column - 1).map_or(text.len(), |(at, _)| at);
    let start = start + usize::from(text[start..].starts_with(['.', '"']));
    let word = text[start..].find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(text.len() - start);
    start..start + word
}

pub fn detail(detail: &Detail) -> String {
    let style = |line: &str| match line.chars().next() {
        _ if detail.title != Detail::DIFF => Style::new(),
        Some('+') => GOOD,
        Some('-') => BAD,
        _ => FAINT,
    };
    let lines: Vec<String> = detail.lines.iter().map(|line| paint(style(line), line)).collect();
    format!("{}\n{}", paint(STRONG, format_args!("{}:", detail.title)), indent(&lines.join("\n"), 2))
}

/// The word in front of the message.
pub(super) fn label(error: &Error) -> &'static str {
    match error.kind {
        ErrorKind::Assertion | ErrorKind::Refused | ErrorKind::Violation => "failed",
        ErrorKind::Skipped => "skipped",
        _ => "error",
    }
}

pub(super) fn plain(error: &Error) -> String {
    anstream::adapter::strip_str(&render(error)).to_string()
}

pub fn render(error: &Error) -> String {
    let level = Level::ERROR.with_name(label(error));
    let mut group = Group::with_title(level.primary_title(printable(&error.message)));
    for location in &error.locations {
        let path = printable(&location.file);
        group = if location.text.is_empty() {
            group.element(Origin::path(path).line(location.line).char_column(location.column))
        } else {
            let mark = AnnotationKind::Primary.span(span(location));
            group.element(Snippet::source(&location.text).path(path).line_start(location.line).annotation(mark))
        };
    }
    let head = Renderer::styled().render(&[group]);
    let help = error.help.iter().map(|help| format!("{} {}", paint(STRONG, "help:"), printable(help)));
    std::iter::once(head).chain(error.details.iter().map(detail)).chain(help).collect::<Vec<_>>().join("\n")
}
