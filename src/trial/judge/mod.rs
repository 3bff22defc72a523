//! From what was seen to findings, each with its cause and the usual fix. Judges only read.
//!
//! Each file has one rule, and a `check` function that generates the script statements to test that rule.

mod admission;
mod advice;
mod before;
mod downtime;
mod drains;
mod lasting;
mod loops;
mod obstacle;
mod placement;
mod quorum;
mod recovery;
#[cfg(test)]
mod tests;

use super::{
    observation::Observation,
    run::Trial,
    script::Script,
    settle::Returns,
    state::{State, Workload},
};
use crate::{cluster::View, event::finding::Problem, k8s::Object};

pub use advice::hard_spread_rules;
pub use lasting::shortfall;

/// The cluster at the moment of judging.
pub struct Scene<'a> {
    pub view: &'a View,
    /// The events in which controllers say why they could not create a pod.
    pub refusals: Vec<Object>,
    /// Those in which the autoscaler says why it adds no node for a pod.
    pub not_scaled: Vec<Object>,
    /// Whether a machine of an autoscaled cluster is still booting.
    pub awaits_machine: bool,
}

/// What a generated scenario proves, and its statements, which fail as long as the observed problem exists.
pub fn check(observation: &Observation, is_capture: bool) -> (&'static str, String) {
    let script = Script::about(observation, is_capture);
    let (claim, statements) = match observation.symptom {
        Problem::Unschedulable => before::check_schedulable(&script),
        Problem::NoEndpoints => ("has endpoints", script.ready),
        Problem::EvictionLoop => loops::check(&script),
        Problem::Downtime => downtime::check(&script),
        Problem::AdmissionBlocked => admission::check(&script),
        Problem::QuorumLost => quorum::check(&script),
        Problem::NoRecovery | Problem::VolumeBlocked => recovery::check_recovery(&script),
        Problem::DrainBlocked => drains::check(&script),
        Problem::RolloutStalled => recovery::check_rollout(&script),
        Problem::Placement => placement::check(&script),
    };
    (claim, statements + "\n")
}

/// `applied` still has the workloads that `looping` names, and those that have ended since.
pub fn at_rest(
    scene: &Scene,
    applied: &State,
    state: &State,
    cron_jobs: &[Object],
    looping: &[(&Workload, Returns)],
) -> Vec<Observation> {
    let templates = before::templates(cron_jobs, applied, state);
    let mut seen = before::unschedulable(scene, state);
    seen.extend(before::no_endpoints(state, &templates));
    seen.extend(looping.iter().filter_map(|(workload, returns)| loops::at_rest(state, workload, returns)));
    seen.extend(placement::judge(state, &templates));
    without_home(seen, state)
}

pub fn after(scene: &Scene, state: &State, trial: &Trial) -> Vec<Observation> {
    let mut seen = downtime::judge(state, trial);
    seen.extend(quorum::judge(state, trial));
    seen.extend(admission::judge(scene, state, trial));
    seen.extend(before::short_of_maximum(scene, state, trial));
    seen.extend(loops::under_fault(state, trial));
    seen.extend(recovery::missing_replicas(scene, state, trial));
    seen.extend(recovery::stalled_rollout(scene, state, trial));
    seen.extend(drains::judge(scene, state, trial));
    without_home(seen, state)
}

/// For a cluster that has had time to recover from faults that are over. `state` is from before all of them.
pub fn after_healing(scene: &Scene, state: &State) -> Vec<Observation> {
    without_home(lasting::judge(scene, state), state)
}

/// Removes the temporary namespace, used for manifests that name none, from messages: the reader does not know it.
fn without_home(mut seen: Vec<Observation>, state: &State) -> Vec<Observation> {
    for observation in &mut seen {
        for text in observation
            .finding
            .evidence
            .iter_mut()
            .chain([&mut observation.finding.cause, &mut observation.finding.fix])
        {
            *text = text.replace(&format!("{}/", state.home), "").replace(&state.home, "NAMESPACE");
        }
    }
    seen
}
