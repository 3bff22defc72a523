//! The reports of an audit.

mod ci;
mod table;
mod terminal;

use serde_json::{Value, json};

use super::{Reportable, github::Locate, html};
use crate::{
    base::{Result, duration, text::count},
    event::finding::{Audit, Finding, Severity, Stage},
};

pub use terminal::render as terminal;

const FORMAT: u32 = 1;

/// Findings that differ only in their object and its measure, and so need their cause and fix told once.
fn groups<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<Vec<&'a Finding>> {
    let gist = |finding: &'a Finding| {
        (finding.severity, finding.kind, &finding.cause, &finding.fix, &finding.evidence, &finding.accepted)
    };
    let mut groups: Vec<Vec<&Finding>> = vec![];
    for finding in findings {
        match groups.iter_mut().find(|group| gist(group[0]) == gist(finding)) {
            Some(group) => group.push(finding),
            None => groups.push(vec![finding]),
        }
    }
    groups
}

fn effort(audit: &Audit) -> String {
    let [cluster, wall] = [audit.cluster_time, audit.wall_time].map(duration::format);
    format!("{} tried, {cluster} of cluster time in {wall}", count(audit.attempts.len(), "fault"))
}

/// The class of the page's style sheet.
fn tone(severity: Option<Severity>) -> &'static str {
    match severity {
        Some(Severity::Error) => "failed",
        Some(Severity::Warning) => "error",
        _ => "skipped",
    }
}

fn assumptions(audit: &Audit) -> impl Iterator<Item = String> {
    audit.assumptions.iter().map(|(object, text)| format!("assumption: {object}: {text}"))
}

impl Reportable for Audit {
    fn html(&self) -> Result<String> {
        let groups = groups(self.findings.iter());
        let anchor = |finding: &Finding| {
            groups.iter().position(|group| group.iter().any(|member| std::ptr::eq(*member, finding)))
        };
        let cell = |cell: &table::Cell| {
            let tone = if cell.text == table::FINE { "passed" } else { tone(cell.severity()) };
            json!({ "text": cell.text, "tone": tone, "anchor": cell.finding.and_then(anchor) })
        };
        let row =
            |row: &table::Row| json!({ "name": row.name, "cells": row.cells.iter().map(cell).collect::<Value>() });
        let group = |group: &Vec<&Finding>| {
            let severity = Some(group[0].severity).filter(|_| group[0].accepted.is_none());
            json!({ "tone": tone(severity), "first": group[0], "members": group })
        };
        let status = if self.has_failed() {
            "failed"
        } else if self.is_complete {
            "passed"
        } else {
            "error"
        };
        let context = json!({
            "status": status,
            "verdict": self.tally(),
            "cluster": self.cluster,
            "kubernetes": self.kubernetes,
            "workloads": self.workloads.len(),
            "cluster_time": duration::format(self.cluster_time),
            "wall_time": duration::format(self.wall_time),
            "headings": Stage::ALL.map(Stage::heading),
            "rows": table::rows(self).iter().map(row).collect::<Value>(),
            "groups": groups.iter().map(group).collect::<Value>(),
            "attempts": self.attempts,
            "remarks": self.remarks.iter().cloned().chain(assumptions(self)).collect::<Vec<_>>(),
        });
        html::page(include_str!("audit.html"), &context)
    }

    fn junit(&self) -> Result<String> {
        ci::junit(self)
    }

    fn json(&self) -> Result<String> {
        let (accepted, open): (Vec<_>, Vec<_>) = self.findings.iter().partition(|finding| finding.accepted.is_some());
        let [cluster, wall] = [self.cluster_time, self.wall_time].map(|time| time.as_millis() as f64 / 1000.0);
        let report = json!({
            "format": FORMAT,
            "findings": open,
            "accepted": accepted,
            "complete": self.is_complete,
            "kubernetes": self.kubernetes,
            "workloads": self.workloads.keys().collect::<Vec<_>>(),
            "tried": self.attempts,
            "remarks": self.remarks,
            "assumptions": self.assumptions.iter().map(|(object, text)| json!({ "object": object, "message": text })).collect::<Value>(),
            "cluster_seconds": cluster,
            "wall_seconds": wall,
        });
        Ok(format!("{report:#}\n"))
    }

    fn annotations(&self, locate: Locate) -> Vec<String> {
        self.open_findings().map(|finding| ci::annotation(finding, locate)).collect()
    }

    fn summary(&self) -> String {
        ci::summary(self)
    }
}
