//! What an audit found. docs/audit.md describes it.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::{Deserialize, Serialize};
use strum::Display;

use super::exploration::{Exploration, Story};
use crate::base::text::count;

/// Worst first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display)]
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
    AdmissionBlocked,
    QuorumLost,
    Downtime,
    VolumeBlocked,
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
    Upgrade,
    /// Of a pool of spot nodes.
    Reclaim,
    /// A workload is scaled to the maximum of its HPA, and restarted.
    Maximum,
}

impl Stage {
    /// Whether a fault of this sort is done to a whole pool.
    pub fn is_of_pool(self) -> bool {
        matches!(self, Self::Upgrade | Self::Reclaim)
    }

    pub fn heading(self) -> &'static str {
        match self {
            Self::AtRest => "no fault",
            Self::Drain => "drain",
            Self::NodeLost => "node lost",
            Self::ZoneLost => "zone lost",
            Self::Restart => "restart",
            Self::Upgrade => "upgrade",
            Self::Reclaim => "spot",
            Self::Maximum => "HPA maximum",
        }
    }
}

/// How a finding compares with a baseline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Novelty {
    New,
    Worse,
    Known,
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
    /// Tells the causes of one kind apart, and stays when the wording changes.
    pub cause_id: String,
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
    /// Only with `--baseline`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Novelty>,
    /// Only from an exploration.
    #[serde(flatten)]
    pub story: Option<Story>,
    /// A few words for each cell of the table in which it stands.
    #[serde(skip)]
    pub marks: BTreeMap<Stage, String>,
}

impl Finding {
    /// The story, the cause and the fix, as lines.
    pub fn explanation(&self) -> String {
        let story: String = self.story.iter().flat_map(Story::numbered).map(|line| line + "\n").collect();
        format!("{story}Cause: {}\nFix: {}", self.cause, self.fix)
    }

    /// Whether it is neither accepted nor in the baseline.
    pub fn is_open(&self) -> bool {
        self.accepted.is_none() && self.baseline != Some(Novelty::Known)
    }
}

/// The fewest pods of a workload that worked under one sort of fault.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Fewest {
    pub working: usize,
    pub of: usize,
}

/// How the upgrade of one pool went.
#[derive(Clone, Debug, Serialize)]
pub struct Upgrade {
    pub pool: String,
    pub strategy: String,
    pub nodes: usize,
    pub seconds: f64,
    pub blocked: bool,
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
    pub workloads: BTreeMap<String, BTreeMap<Stage, Fewest>>,
    /// The reason for each object or path.
    pub not_audited: BTreeMap<String, String>,
    pub attempts: Vec<Attempt>,
    pub upgrades: Vec<Upgrade>,
    /// A file of the input, for reports that need a place for every finding.
    pub first_file: Option<String>,
    /// What was assumed, or left out.
    pub remarks: Vec<String>,
    /// What simulated nodes made up: an object, and a sentence about it.
    pub assumptions: BTreeSet<(String, String)>,
    /// The mildest severity that fails the audit, if any does.
    pub fail_on: Option<Severity>,
    /// Set if this is the report of `kubedrill explore`.
    pub exploration: Option<Exploration>,
    pub is_complete: bool,
    pub cluster_time: Duration,
    pub wall_time: Duration,
}

impl Audit {
    pub fn command(&self) -> &'static str {
        if self.exploration.is_some() { "explore" } else { "audit" }
    }

    pub fn noun(&self) -> &'static str {
        if self.exploration.is_some() { "exploration" } else { "audit" }
    }

    /// Those that are neither accepted nor in the baseline.
    pub fn open_findings(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_open())
    }

    /// The columns of the table: those that most clusters have, and any other that has been tried.
    pub fn stages(&self) -> Vec<Stage> {
        let usual = [Stage::AtRest, Stage::Drain, Stage::NodeLost, Stage::ZoneLost, Stage::Restart, Stage::Upgrade];
        let marked = self.findings.iter().flat_map(|finding| finding.marks.keys());
        let tried = self.workloads.values().flat_map(BTreeMap::keys).chain(marked).copied();
        tried.chain(usual).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub fn fails_for(&self, finding: &Finding) -> bool {
        finding.is_open() && self.fail_on.is_some_and(|mildest| finding.severity <= mildest)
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
        let accepted = self.findings.iter().filter(|finding| finding.accepted.is_some()).count();
        let known = self.findings.len() - self.open_findings().count() - accepted;
        parts.extend((known > 0).then(|| format!("{known} in the baseline")));
        parts.extend((accepted > 0).then(|| format!("{accepted} accepted")));
        let mut tally = if parts.is_empty() { "no findings".into() } else { parts.join(", ") };
        if let Some(exploration) = self.exploration.as_ref().filter(|_| self.is_complete && !self.has_failed()) {
            tally = match exploration.exhausted_depth {
                depth if exploration.is_shallow() => {
                    format!("{tally}, but the budget ended within depth {}", depth + 1)
                }
                depth => format!("{tally} to depth {depth}"),
            };
        }
        let tally = match self.not_audited.len() {
            1.. if self.workloads.is_empty() => "nothing was audited".into(),
            _ if !self.is_complete => format!("not finished, with {tally} so far"),
            0 => tally,
            left_out => format!("{tally}; {left_out} not audited"),
        };
        match self.exploration.as_ref().map_or(0, |exploration| exploration.single_actions.len()) {
            0 => tally,
            others => format!(
                "{tally}; not counted: {} that one action or none is enough to cause (see `kubedrill audit`)",
                count(others, "problem")
            ),
        }
    }
}
