//! What an audit found. docs/audit.md describes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use strum::Display;

use crate::base::text::count;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// The kinds of finding, in the order of a report.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Problem {
    Unschedulable,
    NoEndpoints,
    EvictionLoop,
    Downtime,
    NoRecovery,
    DrainBlocked,
    RolloutStalled,
    Placement,
}

/// The sorts of fault, which are the columns of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    AtRest,
    Drain,
    NodeLost,
    ZoneLost,
    Restart,
}

impl Stage {
    pub const ALL: [Self; 5] = [Self::AtRest, Self::Drain, Self::NodeLost, Self::ZoneLost, Self::Restart];

    pub fn heading(self) -> &'static str {
        match self {
            Self::AtRest => "no fault",
            Self::Drain => "drain",
            Self::NodeLost => "node lost",
            Self::ZoneLost => "zone lost",
            Self::Restart => "restart",
        }
    }
}

/// One cause and its worst effect on one object.
#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: Problem,
    pub object: String,
    pub severity: Severity,
    pub fault: String,
    pub seconds: Option<f64>,
    pub effect: String,
    pub cause: String,
    pub fix: String,
    pub depends_on_placement: bool,
    /// Every fault that showed it.
    pub faults: Vec<String>,
    pub evidence: Vec<String>,
    pub file: Option<String>,
    pub line: Option<usize>,
    /// The scenario that was written for it.
    pub script: Option<String>,
    /// Why it is accepted, if it is; the reason may be empty.
    #[serde(rename = "reason", skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
    /// A few words for each cell of the table in which it stands.
    #[serde(skip)]
    pub marks: BTreeMap<Stage, String>,
}

/// One fault that was tried.
#[derive(Clone, Debug, Serialize)]
pub struct Attempt {
    pub fault: String,
    /// The nodes or zones that are interchangeable with this one, and so were not tried.
    pub stands_for: Vec<String>,
    pub cluster_seconds: f64,
}

#[derive(Clone, Debug, Default)]
pub struct Audit {
    /// Such as `6 workers in 3 zones`.
    pub cluster: String,
    pub kubernetes: String,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// Each workload, with the sorts of fault that reached it.
    pub workloads: BTreeMap<String, Vec<Stage>>,
    pub attempts: Vec<Attempt>,
    /// What was assumed, or left out.
    pub remarks: Vec<String>,
    /// What simulated nodes made up: an object, and a sentence about it.
    pub assumptions: BTreeSet<(String, String)>,
    /// The mildest severity that fails the audit, if any does.
    pub fail_on: Option<Severity>,
    pub is_complete: bool,
    pub cluster_time: Duration,
    pub wall_time: Duration,
}

impl Audit {
    /// Those that are not accepted.
    pub fn open_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.accepted.is_none())
    }

    pub fn fails_for(&self, finding: &Finding) -> bool {
        finding.accepted.is_none() && self.fail_on.is_some_and(|mildest| finding.severity <= mildest)
    }

    pub fn has_failed(&self) -> bool {
        self.findings.iter().any(|finding| self.fails_for(finding))
    }

    /// `2 errors, 1 note`.
    pub fn tally(&self) -> String {
        let of = |severity| self.open_findings().filter(|finding| finding.severity == severity).count();
        let severities = [Severity::Error, Severity::Warning, Severity::Note].into_iter();
        let mut parts: Vec<String> = severities
            .filter(|severity| of(*severity) > 0)
            .map(|severity| count(of(severity), &severity.to_string()))
            .collect();
        let accepted = self.findings.len() - self.open_findings().count();
        parts.extend((accepted > 0).then(|| format!("{accepted} accepted")));
        let tally = if parts.is_empty() { "no findings".into() } else { parts.join(", ") };
        if self.is_complete { tally } else { format!("not finished, with {tally} so far") }
    }
}
