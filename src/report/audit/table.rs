//! The table of workloads by faults.

use crate::event::finding::{Audit, Finding, Problem, Severity, Stage};

pub const FINE: &str = "ok";
const UNTRIED: &str = "–";

pub struct Cell<'a> {
    pub text: String,
    /// The most severe finding in the cell.
    pub finding: Option<&'a Finding>,
}

impl Cell<'_> {
    /// An accepted finding has none.
    pub fn severity(&self) -> Option<Severity> {
        self.finding.filter(|finding| finding.accepted.is_none()).map(|finding| finding.severity)
    }
}

pub struct Row<'a> {
    pub name: &'a str,
    pub cells: [Cell<'a>; Stage::ALL.len()],
}

fn cell<'a>(audit: &'a Audit, name: &str, stage: Stage) -> Cell<'a> {
    let mut found: Vec<&Finding> =
        audit.findings.iter().filter(|finding| finding.object == name && finding.marks.contains_key(&stage)).collect();
    // `down 15m+` already implies that it never recovered.
    if found.iter().any(|finding| finding.kind == Problem::Downtime && finding.marks[&stage].ends_with('+')) {
        found.retain(|finding| finding.kind != Problem::NoRecovery);
    }
    let mut marks: Vec<&str> = found.iter().map(|finding| &*finding.marks[&stage]).collect();
    marks.dedup();
    let was_tried = audit.workloads.get(name).is_some_and(|stages| stages.contains(&stage));
    let text = if marks.is_empty() { (if was_tried { FINE } else { UNTRIED }).into() } else { marks.join(", ") };
    Cell { text, finding: found.first().copied() }
}

/// Worst first, as the findings are.
pub fn rows(audit: &Audit) -> Vec<Row<'_>> {
    let mut names: Vec<&str> = vec![];
    for name in audit.findings.iter().map(|finding| &finding.object).chain(audit.workloads.keys()) {
        names.extend((!names.contains(&&**name)).then_some(&**name));
    }
    names.into_iter().map(|name| Row { name, cells: Stage::ALL.map(|stage| cell(audit, name, stage)) }).collect()
}
