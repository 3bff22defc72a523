//! Scenarios that both passed and failed on one backend and version.

use std::collections::BTreeMap;

use super::Run;
use crate::{
    base::ErrorKind,
    event::{Outcome, Status},
};

pub struct Flaky<'a> {
    /// Never empty.
    pub failures: Vec<Run<'a>>,
    pub passes: usize,
}

pub fn flaky<'a>(runs: &[(Run<'a>, Outcome)]) -> Vec<Flaky<'a>> {
    let mut all = BTreeMap::new();
    for (run, outcome) in runs {
        let key = (&run.scenario.path, run.launcher.name(), run.launcher.version());
        let record = all.entry(key).or_insert(Flaky { failures: vec![], passes: 0 });
        let was_only_stopped = |kind| matches!(kind, ErrorKind::Interrupted | ErrorKind::Skipped);
        if outcome.status == Status::Passed {
            record.passes += 1;
        } else if !outcome.errors.iter().all(|error| was_only_stopped(error.kind)) {
            record.failures.push(*run);
        }
    }
    all.into_values().filter(|record| record.passes > 0 && !record.failures.is_empty()).collect()
}
