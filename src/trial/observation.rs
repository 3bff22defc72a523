//! What one trial showed of one object, and why.

use std::{cmp::Reverse, time::Duration};

use super::{
    experiment::Experiment,
    state::{Named, Workload},
    wording,
};
use crate::{
    event::finding::{Finding, Problem, Severity, Stage},
    k8s::taint::Taint,
};

const UNLUCKY: &str = "This depends on placement: with luck the scheduler would have chosen otherwise.";

/// Why something happened, and what is usually done about it.
pub struct Cause {
    /// The same for every observation of this cause.
    pub key: String,
    pub text: String,
    pub fix: String,
    pub evidence: Vec<String>,
    /// Set if this cause makes a finding of its own kind, whatever showed it.
    pub kind: Option<Problem>,
}

impl Cause {
    pub fn new(key: impl Into<String>, text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { key: key.into(), text: text.into(), fix: fix.into(), evidence: vec![], kind: None }
    }
}

/// One problem of one object under one fault.
#[derive(Clone)]
pub struct Observation {
    pub finding: Finding,
    pub about: Named,
    pub experiment: Experiment,
    /// The taint that a finding of placement is about.
    pub taint: Option<Taint>,
    /// A Deployment whose pods a failed webhook refuses.
    pub covered: Option<Named>,
    /// The workload had no pod on the faulted nodes, but lost its capacity to the pods displaced from them.
    pub is_bystander: bool,
    /// What was seen, which a script must check. The finding's kind differs if the cause has one of its own.
    pub symptom: Problem,
}

impl Observation {
    /// The severity starts as `Error`. `mark` is the text for the summary table's cell.
    pub fn new(
        kind: Problem,
        about: &Named,
        experiment: &Experiment,
        mark: &str,
        effect: String,
        cause: Cause,
    ) -> Self {
        let finding = Finding {
            kind: cause.kind.unwrap_or(kind),
            cause_id: cause.key,
            baseline: None,
            object: about.name.clone(),
            severity: Severity::Error,
            fault: experiment.to_string(),
            seconds: None,
            effect,
            cause: cause.text,
            fix: cause.fix,
            depends_on_placement: false,
            faults: (experiment.stage != Stage::AtRest).then(|| experiment.to_string()).into_iter().collect(),
            evidence: cause.evidence,
            file: None,
            line: None,
            script: None,
            accepted: None,
            story: None,
            marks: [(experiment.stage, mark.to_owned())].into(),
        };
        Self {
            finding,
            about: about.clone(),
            experiment: experiment.clone(),
            taint: None,
            covered: None,
            is_bystander: false,
            symptom: kind,
        }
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

    /// The cause, without the remark about luck.
    pub fn plain_cause(&self) -> &str {
        self.finding.cause.trim_end_matches(UNLUCKY).trim_end()
    }

    pub fn hitting(mut self, workload: &Workload) -> Self {
        self.is_bystander = !self.experiment.reaches(workload);
        self
    }

    pub fn tenths(&self) -> u64 {
        (self.finding.seconds.unwrap_or_default() * 10.0) as u64
    }

    /// Sort key: the lowest observation of a cause is reported, which is the most severe under the likeliest fault.
    pub fn rank(&self) -> impl Ord + use<> {
        let likeliest = [
            Stage::AtRest,
            Stage::NodeLost,
            Stage::ZoneLost,
            Stage::Drain,
            Stage::Upgrade,
            Stage::Reclaim,
            Stage::Restart,
            Stage::Maximum,
        ];
        (
            self.finding.severity,
            likeliest.iter().position(|stage| *stage == self.experiment.stage),
            Reverse(self.tenths()),
        )
    }
}
