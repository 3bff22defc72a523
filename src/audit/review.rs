//! From what an audit or an exploration observed to its report: acceptances, the baseline, places and scenarios.

use std::{path::Path, time::Instant};

use serde::Deserialize;
use wildmatch::WildMatch;

use super::{
    Baseline, Setup,
    emit::{self, Claim},
};
use crate::{
    base::{Error, ErrorKind, Order},
    event::finding::{Audit, Finding, Novelty, Problem},
    trial::Observation,
};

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

pub struct Review<'a> {
    pub accepted: &'a [Acceptance],
    pub baseline: Option<&'a Baseline>,
    /// The folder for a scenario of each finding.
    pub emit: Option<&'a Path>,
    pub started: Instant,
}

/// A report, and the errors that cut it short. It holds what was found until then.
#[derive(Default)]
pub struct Draft {
    pub audit: Audit,
    /// Those of the first job to fail. The others then stop.
    pub errors: Vec<Error>,
}

impl Draft {
    pub fn new(Setup { input, controllers, .. }: &Setup) -> Self {
        let audit = Audit {
            remarks: input.remarks.clone(),
            not_audited: input.not_audited.clone(),
            first_file: input.files.first().map(|file| file.display().to_string()),
            ..Audit::default()
        };
        Self { audit, errors: input.require_workload().err().filter(|_| controllers.is_empty()).into_iter().collect() }
    }

    pub fn note_errors(&mut self, errors: Vec<Error>) {
        if self.errors.is_empty() {
            self.errors = errors;
        }
    }
}

impl Review<'_> {
    /// Whether it is accepted, or in the baseline.
    pub fn knows(&self, finding: &Finding) -> bool {
        self.accepted.iter().any(|entry| entry.covers(finding))
            || self.baseline.is_some_and(|baseline| baseline.judge(finding) == Novelty::Known)
    }

    /// `found` is worst first.
    pub fn conclude(&self, setup: &Setup, mut draft: Draft, mut found: Vec<(Observation, Claim)>) -> Draft {
        let (Draft { audit, errors }, input) = (&mut draft, setup.input);
        audit.is_complete = errors.is_empty();
        // Only a finding may end it with the status of a failed check.
        for error in errors.iter_mut().filter(|error| error.kind.is_catchable() || error.kind == ErrorKind::Violation) {
            *error = error
                .clone()
                .context(format_args!("the {} could not go on", audit.noun()))
                .into_kind(ErrorKind::Cluster);
        }
        audit.assumptions = std::mem::take(&mut setup.assumed.lock());
        for (Observation { finding, .. }, _) in &mut found {
            finding.accepted =
                self.accepted.iter().find(|entry| entry.covers(finding)).map(|entry| entry.reason.clone());
            finding.baseline = self.baseline.map(|baseline| baseline.judge(finding));
        }
        found.order_by_key(|(observation, _)| observation.finding.accepted.is_some());
        if let Some(folder) = self.emit {
            errors.extend(emit::write(folder, setup, audit.command(), &mut found).err());
            if input.sources.is_empty() && found.iter().any(|(observation, _)| observation.finding.script.is_some()) {
                audit
                    .remarks
                    .push("the scenarios apply a copy of the input, so they do not see changes to your files".into());
            }
        }
        for (Observation { mut finding, about, .. }, _) in found {
            let place = about.manifest.and_then(|manifest| input.place_of(manifest));
            (finding.file, finding.line) = place.unzip();
            audit.findings.push(finding);
        }
        // The audit and the search share the list, and most entries are for the audit.
        let is_unused = |entry: &&Acceptance| {
            audit.is_complete
                && audit.exploration.is_none()
                && !audit.findings.iter().any(|finding| entry.covers(finding))
        };
        let unused: Vec<_> = self.accepted.iter().filter(is_unused).collect();
        audit
            .remarks
            .extend(unused.iter().map(|entry| format!("accepted, but not found: {} of {}", entry.kind, entry.object)));
        audit.wall_time = self.started.elapsed();
        draft
    }
}
