//! From the observations of all trials to one finding for each cause.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use crate::{
    base::{CollectMap, Order},
    event::finding::{Problem, Stage},
    trial::{Observation, Trial, state::State},
};

/// `2 downtime`, for each kind.
pub fn tally(seen: &[Observation]) -> Vec<String> {
    let mut counts = BTreeMap::<Problem, usize>::new();
    seen.iter().for_each(|observation| *counts.entry(observation.finding.kind).or_default() += 1);
    counts.iter().map(|(kind, count)| format!("{count} {kind}")).collect()
}

#[derive(Default)]
pub struct Observations {
    by_cause: BTreeMap<(Problem, String, String), Vec<Observation>>,
    /// The workloads that recovered from a fault of this stage at least once.
    recoveries: BTreeSet<(Stage, String)>,
}

impl Observations {
    pub fn add(&mut self, seen: Vec<Observation>) {
        for observation in seen {
            self.by_cause
                .entry((
                    observation.finding.kind,
                    observation.finding.object.clone(),
                    observation.finding.cause_id.clone(),
                ))
                .or_default()
                .push(observation);
        }
    }

    pub fn note_recoveries(&mut self, state: &State, trial: &Trial) {
        for (workload, effect) in state.workloads.iter().zip(&trial.measurement.effects) {
            if trial.experiment.reaches(workload) && effect.working() >= workload.working && trial.held.is_empty() {
                self.recoveries.insert((trial.experiment.stage, workload.is.name.clone()));
            }
        }
    }

    /// Worst first.
    pub fn merge(self) -> Vec<Observation> {
        let mut merged = vec![];
        for mut same in self.by_cause.into_values() {
            let mut faults: Vec<String> =
                same.iter().flat_map(|observation| observation.finding.faults.clone()).collect();
            faults.dedup();
            let is_spared = |observation: &Observation| {
                self.recoveries.contains(&(observation.experiment.stage, observation.finding.object.clone()))
            };
            let is_luck = same
                .iter()
                .all(|observation| observation.finding.kind == Problem::NoRecovery && is_spared(observation));
            same.order_by_key(Observation::rank);
            let marks = same.iter().rev().flat_map(|observation| observation.finding.marks.clone()).collect_map();
            let mut worst = same.swap_remove(0).unlucky(is_luck);
            (worst.finding.faults, worst.finding.marks) = (faults, marks);
            merged.push(worst);
        }
        merged.order_by_key(|observation| {
            let is_downtime = matches!(observation.finding.kind, Problem::Downtime | Problem::QuorumLost);
            (observation.finding.severity, observation.finding.kind, is_downtime.then(|| Reverse(observation.tenths())))
        });
        merged
    }
}
