//! The reports of an audit or an exploration.

mod ci;
mod sarif;
mod table;
mod terminal;

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};

use super::{Reportable, github::Locate, html};
use crate::{
    base::{
        CollectMap, Result, duration,
        text::{count, first_few},
    },
    event::finding::{Audit, Fewest, Finding, Severity, Stage},
    k8s::Json,
};

pub use sarif::render as sarif;
pub use terminal::render as terminal;

const FORMAT: u32 = 1;

/// Findings that differ only in their object and its measure, and so need their cause and fix told once.
fn groups<'a>(findings: impl Iterator<Item = &'a Finding>) -> Vec<Vec<&'a Finding>> {
    let gist = |finding: &'a Finding| {
        (
            finding.severity,
            finding.kind,
            &finding.cause,
            &finding.fix,
            &finding.evidence,
            &finding.accepted,
            finding.baseline,
            finding.story.as_ref().map(|_| &finding.object),
        )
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
    let work = match &audit.exploration {
        Some(exploration) => count(exploration.episodes, "episode"),
        None => format!("{} tried", count(audit.attempts.len(), "fault")),
    };
    format!("{work}, {cluster} of cluster time in {wall}")
}

/// What an exploration covered, and what it saw without making it a finding. A sentence each.
fn coverage(audit: &Audit) -> Vec<String> {
    let Some(exploration) = &audit.exploration else { return vec![] };
    let single = |(problem, actions): (&String, &Vec<String>)| match &actions[..] {
        [] => format!("not counted, since it needs no action at all: {problem}"),
        _ => format!("not counted, since one action is enough: {problem} ({})", first_few(actions, 3)),
    };
    let limits = format!("seed {}, one {} out at a time", exploration.seed, exploration.tolerate);
    let mut lines = vec![format!("{} ({limits})", exploration.coverage()), exploration.effects()];
    lines.extend(exploration.single_actions.iter().map(single).chain(exploration.unconfirmed()));
    lines.retain(|line| !line.is_empty());
    lines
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

fn not_audited(audit: &Audit) -> impl Iterator<Item = String> {
    audit.not_audited.iter().map(|(object, reason)| format!("not audited: {object}: {reason}"))
}

/// The objects and paths that were not audited, by their reason.
fn gaps(audit: &Audit) -> BTreeMap<&str, Vec<&str>> {
    let mut gaps = BTreeMap::<&str, Vec<&str>>::new();
    audit.not_audited.iter().for_each(|(object, reason)| gaps.entry(reason).or_default().push(object));
    gaps
}

/// A sentence for each pool.
fn upgrades(audit: &Audit) -> impl Iterator<Item = String> {
    audit.upgrades.iter().map(|upgrade| {
        let time = duration::format(Duration::from_secs(upgrade.seconds.round() as u64));
        let (nodes, outcome) =
            (count(upgrade.nodes, "node"), if upgrade.blocked { "was blocked, and stopped after" } else { "took" });
        format!("the upgrade of the pool {} ({nodes}, {}) {outcome} {time}", upgrade.pool, upgrade.strategy)
    })
}

impl Reportable for Audit {
    fn html(&self) -> Result<String> {
        let groups = groups(self.findings.iter());
        let anchor = |finding: &Finding| {
            groups.iter().position(|group| group.iter().any(|member| std::ptr::eq(*member, finding)))
        };
        let cell = |cell: &table::Cell| {
            let tone = if cell.is_fine { "passed" } else { tone(cell.severity()) };
            json!({ "text": cell.text, "tone": tone, "anchor": cell.finding.and_then(anchor) })
        };
        let row =
            |row: &table::Row| json!({ "name": row.name, "cells": row.cells.iter().map(cell).collect::<Value>() });
        let group = |group: &Vec<&Finding>| {
            let severity = Some(group[0].severity).filter(|_| group[0].is_open());
            let story = group[0].story.as_ref().map(|story| {
                json!({ "footnote": story.footnote(), "episode": html::episode(&story.recording, &group[0].effect) })
            });
            json!({ "tone": tone(severity), "first": group[0], "members": group, "story": story })
        };
        let status = if self.has_failed() {
            "failed"
        } else if self.is_complete {
            "passed"
        } else {
            "error"
        };
        let context = json!({
            "command": self.command(),
            "exploration": self.exploration,
            "coverage": coverage(self),
            "status": status,
            "verdict": self.tally(),
            "cluster": self.cluster,
            "kubernetes": self.kubernetes,
            "workloads": self.workloads.len(),
            "cluster_time": duration::format(self.cluster_time),
            "wall_time": duration::format(self.wall_time),
            "headings": self.stages().into_iter().map(Stage::heading).collect::<Value>(),
            "gaps": gaps(self).iter().map(|(reason, objects)| json!({ "reason": reason, "objects": objects })).collect::<Value>(),
            "rows": table::rows(self).iter().map(row).collect::<Value>(),
            "groups": groups.iter().map(group).collect::<Value>(),
            "attempts": self.attempts,
            "remarks": upgrades(self).chain(self.remarks.iter().cloned()).chain(assumptions(self)).collect::<Vec<_>>(),
        });
        html::page(include_str!("audit.html"), &context)
    }

    fn junit(&self) -> Result<String> {
        ci::junit(self)
    }

    fn json(&self) -> Result<String> {
        let (accepted, open): (Vec<_>, Vec<_>) = self.findings.iter().partition(|finding| finding.accepted.is_some());
        let [cluster, wall] = [self.cluster_time, self.wall_time].map(|time| time.as_millis() as f64 / 1000.0);
        let by_heading = |stages: &BTreeMap<Stage, Fewest>| -> Value {
            stages.iter().map(|(stage, fewest)| (stage.heading(), json!(fewest))).collect()
        };
        let mut report = json!({
            "format": FORMAT,
            "findings": open,
            "accepted": accepted,
            "complete": self.is_complete,
            "kubernetes": self.kubernetes,
            "workloads": self.workloads.keys().collect::<Vec<_>>(),
            "fewest_working": self.workloads.iter().map(|(name, stages)| (name, by_heading(stages))).collect_map::<BTreeMap<_, _>>(),
            "not_audited": self.not_audited.iter().map(|(object, reason)| json!({ "object": object, "reason": reason })).collect::<Value>(),
            "upgrades": self.upgrades,
            "tried": self.attempts,
            "remarks": self.remarks,
            "assumptions": self.assumptions.iter().map(|(object, text)| json!({ "object": object, "message": text })).collect::<Value>(),
            "cluster_seconds": cluster,
            "wall_seconds": wall,
        });
        if let (Some(fields), Some(exploration)) = (report.as_object_mut(), &self.exploration) {
            fields.retain(|key, _| !["fewest_working", "upgrades", "tried"].contains(&key.as_str()));
            fields.extend(json!(exploration).entries().map(|(key, value)| (key.clone(), value.clone())));
            fields["remarks"] = self.remarks.iter().cloned().chain(exploration.unconfirmed()).collect();
        }
        Ok(format!("{report:#}\n"))
    }

    fn annotations(&self, locate: Locate) -> Vec<String> {
        self.open_findings().map(|finding| ci::annotation(finding, locate)).chain(ci::gaps_notice(self)).collect()
    }

    fn summary(&self) -> String {
        ci::summary(self)
    }
}
