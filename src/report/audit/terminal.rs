//! An audit as the terminal shows it.

use anstyle::Style;

use super::{coverage, effort, gaps, groups, table, upgrades};
use crate::{
    base::text::{first_few, indent, wrap},
    event::finding::{Audit, Finding, Novelty, Severity, Stage},
    report::{
        record::Run,
        sketch,
        style::{BAD, FAINT, GOOD, NOTICE, STRONG, paint, printable},
    },
};

const WIDTH: usize = 118;
/// Of the objects that were not audited for one reason.
const MOST_NAMED: usize = 12;

fn colour(severity: Option<Severity>) -> Style {
    match severity {
        Some(Severity::Error) => BAD,
        Some(Severity::Warning) => NOTICE,
        Some(Severity::Note) => Style::new(),
        None => FAINT,
    }
}

fn overview(audit: &Audit) -> String {
    let headings = ["workload"].into_iter().chain(audit.stages().into_iter().map(Stage::heading));
    let mut lines = vec![headings.map(|text| (STRONG, text.to_owned())).collect::<Vec<_>>()];
    for row in table::rows(audit) {
        let style = |cell: &table::Cell| if cell.is_fine { GOOD } else { colour(cell.severity()) };
        let cells = row.cells.iter().map(|cell| (style(cell), cell.text.clone()));
        lines.push([(Style::new(), row.name.to_owned())].into_iter().chain(cells).collect());
    }
    let width = |column: usize| lines.iter().map(|line| line[column].1.chars().count()).max().unwrap_or_default();
    let widths: Vec<usize> = (0..lines[0].len()).map(width).collect();
    let render = |line: &Vec<(Style, String)>| {
        let padded = |((style, text), width): (&(Style, String), &usize)| {
            paint(*style, text) + " ".repeat(width + 2 - text.chars().count()).as_str()
        };
        line.iter().zip(&widths).map(padded).collect::<String>().trim_end().to_owned()
    };
    lines.iter().map(render).collect::<Vec<_>>().join("\n")
}

/// `text` after `label`, which is `margin` wide, and wrapped to stand clear of it.
fn hanging(label: &str, margin: usize, text: &str) -> String {
    let lines = wrap(&printable(text), WIDTH.saturating_sub(margin).max(50));
    format!("{label}{}", lines.join(&format!("\n{:margin$}", "")))
}

pub(super) fn describe(group: &[&Finding]) -> String {
    let first = group[0];
    let novelty = match first.baseline {
        Some(Novelty::New) => " (new)",
        Some(Novelty::Worse) => " (worse than in the baseline)",
        _ => "",
    };
    let mut lines =
        vec![paint(colour(Some(first.severity)).bold(), format_args!("{}: {}{novelty}", first.severity, first.kind))];
    let width = group.iter().map(|finding| finding.object.chars().count()).max().unwrap_or_default();
    for finding in group {
        let label = format!("  {}  ", paint(STRONG, format_args!("{:width$}", finding.object)));
        lines.push(hanging(&label, width + 4, &finding.effect));
    }
    let field = |name: &str, text: &str| hanging(&format!("  {} ", paint(FAINT, format_args!("{name:6}"))), 9, text);
    if let Some(story) = &first.story {
        lines.extend(story.lines.iter().zip(1..).map(|(line, number)| hanging(&format!("  {number}. "), 5, line)));
        lines.push(paint(FAINT, hanging("  ", 2, &format!("This {}.", story.footnote()))));
    }
    lines.push(field("cause:", &first.cause));
    lines.extend(first.evidence.iter().map(|line| paint(FAINT, hanging(&format!("{:9}- ", ""), 11, line))));
    lines.push(field("fix:", &first.fix));
    let timeline = first.story.as_ref().and_then(|story| sketch::render(&Run::of_episode(&story.recording)));
    lines.extend(timeline.map(|timeline| indent(&timeline, 2)));
    lines.join("\n")
}

pub(super) fn describe_gaps(audit: &Audit) -> Option<String> {
    let line = |(reason, objects): (&str, Vec<&str>)| {
        hanging("  ", 4, &format!("{}: {reason}", first_few(&objects, MOST_NAMED)))
    };
    let lines: Vec<String> = gaps(audit).into_iter().map(line).collect();
    (!lines.is_empty()).then(|| format!("{}\n{}", paint(NOTICE.bold(), "not audited"), lines.join("\n")))
}

pub fn render(audit: &Audit) -> String {
    if audit.workloads.is_empty() {
        return describe_gaps(audit).unwrap_or_default();
    }
    let mut parts = Vec::from_iter(audit.exploration.is_none().then(|| overview(audit)));
    parts.extend(groups(audit.open_findings()).iter().map(|group| describe(group)));
    parts.extend(describe_gaps(audit));
    let known = audit.findings.iter().filter(|finding| finding.accepted.is_none() && !finding.is_open());
    let known = known.map(|finding| format!("in the baseline: {} of {}", finding.kind, finding.object));
    let accepted = audit.findings.iter().filter_map(|finding| {
        let reason = finding
            .accepted
            .as_ref()
            .map(|reason| if reason.is_empty() { String::new() } else { format!(": {reason}") })?;
        Some(format!("accepted {} of {}{reason}", finding.kind, finding.object))
    });
    let asides =
        known.chain(accepted).chain(coverage(audit)).chain(upgrades(audit)).chain(audit.remarks.iter().cloned());
    let asides: Vec<String> = asides.map(|text| paint(FAINT, hanging("· ", 2, &text))).collect();
    parts.extend((!asides.is_empty()).then(|| asides.join("\n")));
    let (style, word) = match (audit.is_complete, audit.has_failed()) {
        (false, _) => (BAD, "ERROR"),
        (true, true) => (BAD, "FAIL"),
        (true, false) => (GOOD, "PASS"),
    };
    parts.push(format!(
        "{} {} {}",
        paint(style.bold(), word),
        audit.tally(),
        paint(FAINT, format_args!("({})", effort(audit)))
    ));
    parts.join("\n\n")
}
