//! Which faults are left to try, and which worker tries them.

mod nodes;
mod pools;

use std::collections::{BTreeMap, BTreeSet};

use pools::Pools;

use crate::{
    event::finding::{Fewest, Stage},
    trial::{
        Experiment, Observation, Trial,
        state::{State, Workload},
        wording::some_of,
    },
};

/// A higher maximum is tried with this many replicas.
const MOST_REPLICAS: usize = 200;

fn workload_faults(state: &State) -> Vec<Experiment> {
    let restartable = || state.audited().filter(|workload| workload.can_restart());
    let at_maximum = |workload: &Workload| {
        let replicas = workload.max_replicas?.min(MOST_REPLICAS);
        (replicas > workload.desired()).then(|| Experiment::at_maximum(&workload.is, replicas))
    };
    restartable().map(Experiment::restart).chain(restartable().filter_map(at_maximum)).collect()
}

/// Whether the audit can put every pod back after such a fault.
fn is_undone(stage: Stage) -> bool {
    matches!(stage, Stage::Drain | Stage::NodeLost | Stage::ZoneLost)
}

/// Whether it is a fault of a pool that holds pods which can move.
fn moves_pods_of_pool(experiment: &Experiment, state: &State) -> bool {
    experiment.stage.is_of_pool()
        && state.audited().any(|workload| workload.is_movable() && experiment.reaches(workload))
}

/// The faults tried so far, by all workers. This is kept when a cluster is replaced or pods move.
#[derive(Default)]
pub struct Plan {
    /// One worker tries all the nodes or zones of a stage, since each cluster places the pods in its own way.
    owners: BTreeMap<Stage, usize>,
    /// The other faults that are under way.
    claimed: BTreeSet<(Stage, String)>,
    /// The workers whose pods are no longer where they were at first.
    moved: BTreeSet<usize>,
    tried: BTreeSet<(Stage, String)>,
    /// By workload.
    reached: BTreeMap<String, BTreeMap<Stage, Fewest>>,
    /// The workloads that were deleted because their returning pods flooded the cluster.
    flooders: BTreeSet<String>,
    pools: Pools,
}

impl Plan {
    pub fn note_new_cluster(&mut self, worker: usize) {
        self.moved.remove(&worker);
    }

    /// Those under way included. What needs the first placement comes first, or waits for a new cluster.
    pub fn remaining(&self, worker: usize, state: &State) -> Vec<Experiment> {
        let (pools, workloads) = (self.pools.faults(state), workload_faults(state));
        let mut faults = if self.moved.contains(&worker) {
            [workloads, pools].concat()
        } else {
            [nodes::faults(state), pools, workloads].concat()
        };
        faults.retain(|experiment| {
            // A pod that could not be put back may now be on a node that was already tried.
            let has_escaped = |workload: &Workload| {
                workload.is_followed()
                    && experiment.reaches(workload)
                    && !self.reached.get(&workload.is.name).is_some_and(|stages| stages.contains_key(&experiment.stage))
            };
            experiment.stage == Stage::Upgrade
                || !self.tried.contains(&(experiment.stage, experiment.subject.clone()))
                || (is_undone(experiment.stage) && state.audited().any(has_escaped))
        });
        faults
    }

    pub fn is_open_to(&self, worker: usize, experiment: &Experiment) -> bool {
        !self.claimed.contains(&(experiment.stage, experiment.subject.clone()))
            && self.owners.get(&experiment.stage).is_none_or(|owner| *owner == worker)
    }

    /// An earlier fault may have piled the pods up, and this one would be blamed for that.
    pub fn needs_new_cluster(&self, worker: usize, experiment: &Experiment, state: &State) -> bool {
        self.moved.contains(&worker) && moves_pods_of_pool(experiment, state)
    }

    pub fn claim(&mut self, worker: usize, experiment: &Experiment, state: &State) {
        if is_undone(experiment.stage) {
            self.owners.insert(experiment.stage, worker);
            return;
        }
        self.claimed.insert((experiment.stage, experiment.subject.clone()));
        if !experiment.stage.is_of_pool() || moves_pods_of_pool(experiment, state) {
            self.moved.insert(worker);
        }
    }

    pub fn note(&mut self, state: &State, trial: &Trial, seen: &[Observation]) {
        let experiment @ Experiment { stage, subject, .. } = &trial.experiment;
        self.claimed.remove(&(*stage, subject.clone()));
        self.tried.extend(experiment.stands_for.iter().chain([subject]).map(|name| (*stage, name.clone())));
        self.pools.note_blockers(seen);
        if *stage == Stage::Upgrade {
            self.pools.note_upgrade(state, trial, seen);
        }
        // A DaemonSet's pods on equivalent nodes count as tested too.
        let nodes = [&experiment.nodes[..], &experiment.stands_for].concat();
        for (workload, effect) in state.workloads.iter().zip(&trial.measurement.effects) {
            if effect.is_removed && experiment.without.is_empty() {
                self.flooders.insert(workload.is.name.clone());
            }
            let is_reached = experiment.reaches(workload) || workload.is_on(&nodes);
            let is_cut_short = trial.is_blocked || (effect.is_removed && *stage == Stage::Upgrade);
            if workload.is_audited && workload.working > 0 && is_reached && !is_cut_short {
                let now = Fewest { working: effect.availability.fewest(), of: workload.working };
                let fewest = self.reached.entry(workload.is.name.clone()).or_default().entry(*stage).or_insert(now);
                fewest.working = fewest.working.min(now.working);
            }
        }
    }

    /// The sorts of fault that reached a workload.
    pub fn take_results(&mut self, workload: &str) -> BTreeMap<Stage, Fewest> {
        self.reached.remove(workload).unwrap_or_default()
    }

    pub fn remarks(&self) -> Vec<String> {
        let names = some_of(&self.flooders.iter().collect::<Vec<_>>());
        let deleted =
            format!("deleted as their pods flooded the cluster, so later faults may have missed them: {names}");
        (!names.is_empty()).then_some(deleted).into_iter().chain(self.pools.remarks()).collect()
    }
}
