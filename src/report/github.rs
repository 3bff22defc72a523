//! GitHub Actions: annotations, the step summary, and keeping other text from being taken for a workflow command.

use anstream::adapter::strip_str;

use super::{
    diagnostic,
    record::{Record, Run},
    remarks::Sort,
    sketch,
    style::printable,
};
use crate::{
    base::{
        Error, ErrorKind, Location, duration,
        text::{shorten, ticks},
    },
    event::Status,
};

/// GitHub drops a summary of more than 1 MiB. The table and the failures may each take this much.
const LARGEST_SECTION: usize = 400_000;
/// In characters.
const LONGEST_FAILURE: usize = 8000;

/// The runner obeys a line that starts with `::`, after any space, and `##[` anywhere in a line.
pub fn without_commands(text: &str) -> String {
    let defuse = |line: &str| {
        let plain = strip_str(line).to_string();
        // A diagnostic marks a second place with `:::`, which is no command.
        let leads = plain.trim_start().strip_prefix("::").is_some_and(|rest| !rest.starts_with(':'));
        if !leads && !plain.contains("##[") {
            return line.to_owned();
        }
        plain.replacen("::", "\\::", usize::from(leads)).replace("##[", "##\\[")
    };
    text.split_inclusive(['\n', '\r']).map(defuse).collect()
}

pub(super) fn command_data(text: &str) -> String {
    printable(text).replace('%', "%25").replace('\n', "%0A")
}

pub(super) fn command_property(text: &str) -> String {
    command_data(text).replace(':', "%3A").replace(',', "%2C")
}

/// Gives a file's path in the repository, or nothing for text that came from no file.
pub type Locate<'a> = &'a dyn Fn(&str) -> Option<String>;

/// `level` is the workflow command.
fn annotation(run: &Run, level: &str, locations: &[Location], message: &str, locate: Locate) -> String {
    let at_line = locations.iter().find_map(|location| {
        Some(format!(
            "file={},line={},col={},",
            command_property(&locate(&location.file)?),
            location.line,
            location.column
        ))
    });
    let place = at_line.or_else(|| Some(format!("file={},", command_property(&locate(&run.heading.path)?))));
    let title = format!("{} ({}, seed {})", run.heading.title, run.setting(), run.heading.seed);
    let message = command_data(&shorten(message, LONGEST_FAILURE));
    format!("::{level} {}title={}::{message}", place.unwrap_or_default(), command_property(&title))
}

/// A workflow command for each error, warning, assumption and loss.
pub fn annotations(record: &Record, locate: Locate) -> Vec<String> {
    let mut commands = vec![];
    for run in &record.runs {
        for error in run.outcome.errors.iter().filter(|error| error.kind != ErrorKind::Skipped) {
            let message = diagnostic::plain(&Error { locations: vec![], ..error.clone() });
            commands.push(annotation(run, "error", &error.locations, &message, locate));
        }
        for remark in run.remarks() {
            let level = if remark.sort == Sort::Assumption { "notice" } else { "warning" };
            commands.push(annotation(run, level, remark.location.cloned().as_slice(), &remark.text(), locate));
        }
    }
    commands
}

/// One line of Markdown that shows exactly this text.
pub(super) fn inline(text: &str) -> String {
    let escape = |c: char| match c {
        '\n' => " ".into(),
        _ if c.is_ascii_punctuation() => format!("\\{c}"),
        _ => c.to_string(),
    };
    printable(&shorten(text, 300)).chars().map(escape).collect()
}

pub(super) fn fenced(text: &str) -> String {
    let fence = ticks(text, 3);
    format!("{fence}text\n{text}\n{fence}")
}

fn mark(status: Status) -> &'static str {
    match status {
        Status::Passed => "✅ passed",
        Status::Failed => "❌ failed",
        Status::Error => "💥 error",
        Status::Skipped => "⏭️ skipped",
    }
}

fn row(run: &Run) -> String {
    let (heading, outcome) = (&run.heading, &run.outcome);
    let skip = outcome.errors.first().filter(|_| outcome.status == Status::Skipped);
    let reason = skip.map(|reason| format!("<br>{}", inline(&reason.message))).unwrap_or_default();
    let remarks: String =
        run.remarks().map(|remark| format!("<br>⚠️ {}: {}", remark.sort.word(), inline(&remark.text()))).collect();
    let scenario = format!("{}<br><sub>{}</sub>{reason}{remarks}", inline(&heading.title), inline(&heading.path));
    let [cluster, wall] = [outcome.cluster_time, outcome.wall_time].map(duration::format);
    format!(
        "| {} | {scenario} | {} | {} | {cluster} | {wall} |\n",
        mark(outcome.status),
        inline(&run.setting()),
        heading.seed
    )
}

fn failure(run: &Run) -> String {
    let timeline = sketch::render(run).map(|sketch| format!("\n\n{}", strip_str(&sketch))).unwrap_or_default();
    let text = shorten(&run.diagnostics(), LONGEST_FAILURE) + timeline.as_str();
    format!("\n### {}\n\n{}\n", inline(&run.heading.title), fenced(&text))
}

pub(super) fn as_many_as_fit<T>(runs: &[&T], render: fn(&T) -> String) -> String {
    let mut text = String::new();
    for (index, run) in runs.iter().enumerate() {
        if text.len() > LARGEST_SECTION {
            return format!("{text}\n… and {} more\n", runs.len() - index);
        }
        text += &render(run);
    }
    text
}

pub fn summary(record: &Record) -> String {
    let runs = record.worst_first();
    let wrong = &runs[..runs.partition_point(|run| run.went_wrong())];
    format!(
        "\n## kubedrill: {}\n\n| result | scenario | cluster | seed | cluster time | wall time |\n|---|---|---|--:|--:|--:|\n{}{}",
        record.verdict().1,
        as_many_as_fit(&runs, row),
        as_many_as_fit(wrong, failure)
    )
}
