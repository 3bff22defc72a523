//! What each fault showed, and how that becomes one finding for each cause.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use serde::Deserialize;
use wildmatch::WildMatch;

use super::{
    plan::Fault,
    state::{Named, State, Workload},
    trial::Trial,
    wording,
};
use crate::{
    event::finding::{Finding, Problem, Severity, Stage},
    k8s::taint::Taint,
};

const UNLUCKY: &str = "This depends on placement: with luck the scheduler would have chosen otherwise.";

/// An entry of `audit.accept` in kubedrill.yaml.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Acceptance {
    pub kind: Problem,
    /// It may have `*` and `?`.
    pub object: String,
    #[serde(default)]
    pub reason: String,
}

impl Acceptance {
    pub fn covers(&self, finding: &Finding) -> bool {
        self.kind == finding.kind && WildMatch::new(&self.object).matches(&finding.object)
    }
}

/// Why something happened, and what is usually done about it.
pub struct Cause {
    /// The same for every sighting of this cause.
    pub key: String,
    pub text: String,
    pub fix: String,
    pub evidence: Vec<String>,
}

impl Cause {
    pub fn new(key: impl Into<String>, text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { key: key.into(), text: text.into(), fix: fix.into(), evidence: vec![] }
    }
}

/// One problem of one object under one fault.
pub struct Sighting {
    pub finding: Finding,
    pub about: Named,
    pub fault: Fault,
    /// The taint that a finding of placement is about.
    pub taint: Option<Taint>,
    /// It had no pod on the fault's nodes, and lost its room to those that had.
    pub is_bystander: bool,
    pub key: String,
}

impl Sighting {
    /// An error, until told otherwise. `mark` is for the table.
    pub fn new(kind: Problem, about: &Named, fault: &Fault, mark: &str, effect: String, cause: Cause) -> Self {
        let finding = Finding {
            kind,
            object: about.name.clone(),
            severity: Severity::Error,
            fault: fault.to_string(),
            seconds: None,
            effect,
            cause: cause.text,
            fix: cause.fix,
            depends_on_placement: false,
            faults: (fault.stage != Stage::AtRest).then(|| fault.to_string()).into_iter().collect(),
            evidence: cause.evidence,
            file: None,
            line: None,
            script: None,
            accepted: None,
            marks: [(fault.stage, mark.to_owned())].into(),
        };
        Self { finding, about: about.clone(), fault: fault.clone(), taint: None, is_bystander: false, key: cause.key }
    }

    pub fn severity(mut self, severity: Severity) -> Self {
        self.finding.severity = severity;
        self
    }

    pub fn lasting(mut self, time: Duration) -> Self {
        self.finding.seconds = Some(wording::seconds(time));
        self
    }

    pub fn unlucky(mut self, is_so: bool) -> Self {
        if is_so && !std::mem::replace(&mut self.finding.depends_on_placement, true) {
            self.finding.cause = format!("{} {UNLUCKY}", self.finding.cause);
        }
        self
    }

    pub fn hitting(mut self, workload: &Workload) -> Self {
        self.is_bystander = !self.fault.reaches(workload);
        self
    }

    fn tenths(&self) -> u64 {
        (self.finding.seconds.unwrap_or_default() * 10.0) as u64
    }

    /// Of the sightings of one cause, the least stands for all: the most severe, under the likeliest fault.
    fn rank(&self) -> impl Ord + use<> {
        let likeliest = [Stage::AtRest, Stage::NodeLost, Stage::ZoneLost, Stage::Drain, Stage::Restart];
        (self.finding.severity, likeliest.iter().position(|stage| *stage == self.fault.stage), Reverse(self.tenths()))
    }
}

/// `2 downtime`, for each kind.
pub fn tally(seen: &[Sighting]) -> Vec<String> {
    let mut counts = BTreeMap::<Problem, usize>::new();
    seen.iter().for_each(|sighting| *counts.entry(sighting.finding.kind).or_default() += 1);
    counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect()
}

#[derive(Default)]
pub struct Sightings {
    by_cause: BTreeMap<(Problem, String, String), Vec<Sighting>>,
    /// The workloads that got over a fault of this sort at least once.
    recoveries: BTreeSet<(Stage, String)>,
}

impl Sightings {
    pub fn add(&mut self, seen: Vec<Sighting>) {
        for own in seen {
            self.by_cause.entry((own.finding.kind, own.finding.object.clone(), own.key.clone())).or_default().push(own);
        }
    }

    pub fn note_recoveries(&mut self, state: &State, trial: &Trial) {
        for (workload, effect) in state.workloads.iter().zip(&trial.watch.effects) {
            if trial.fault.reaches(workload) && effect.working >= workload.working && trial.held.is_empty() {
                self.recoveries.insert((trial.fault.stage, workload.is.name.clone()));
            }
        }
    }

    /// Worst first.
    pub fn merge(self, accepted: &[Acceptance]) -> Vec<Sighting> {
        let mut merged = vec![];
        for mut same in self.by_cause.into_values() {
            let faults = same.iter().flat_map(|own| own.finding.faults.clone()).collect();
            let is_spared = |own: &Sighting| self.recoveries.contains(&(own.fault.stage, own.finding.object.clone()));
            let is_luck = same.iter().all(|own| own.finding.kind == Problem::NoRecovery && is_spared(own));
            same.sort_by_key(Sighting::rank);
            let marks = same.iter().rev().flat_map(|own| own.finding.marks.clone()).collect();
            let mut worst = same.swap_remove(0).unlucky(is_luck);
            (worst.finding.faults, worst.finding.marks) = (faults, marks);
            worst.finding.accepted =
                accepted.iter().find(|entry| entry.covers(&worst.finding)).map(|entry| entry.reason.clone());
            merged.push(worst);
        }
        merged.sort_by_key(|own| {
            let is_downtime = own.finding.kind == Problem::Downtime;
            (
                own.finding.accepted.is_some(),
                own.finding.severity,
                own.finding.kind,
                is_downtime.then(|| Reverse(own.tenths())),
            )
        });
        merged
    }
}
