//! From what was seen to findings, each with its cause and the usual fix.

mod before;
mod downtime;
mod drains;
mod loops;
mod obstacle;
mod placement;
mod recovery;

use super::{
    settle::Returns,
    sighting::Sighting,
    state::{State, Workload},
    trial::Trial,
};
use crate::{base::Result, drill::Drill};

/// `applied` still has the workloads that `looping` names, and those that have ended since.
pub fn at_rest(
    drill: &Drill,
    applied: &State,
    state: &State,
    looping: &[(&Workload, Returns)],
) -> Result<Vec<Sighting>> {
    let templates = before::templates(drill, applied, state)?;
    let mut seen = before::unschedulable(drill, state)?;
    seen.extend(before::no_endpoints(state, &templates));
    seen.extend(looping.iter().filter_map(|(workload, returns)| loops::at_rest(state, workload, returns)));
    seen.extend(placement::judge(state, &templates));
    Ok(without_home(seen, state))
}

pub fn after(drill: &Drill, state: &State, trial: &Trial) -> Result<Vec<Sighting>> {
    let mut seen = downtime::judge(state, trial);
    seen.extend(loops::under_fault(state, trial));
    seen.extend(recovery::missing_replicas(drill, state, trial)?);
    seen.extend(recovery::stalled_rollout(drill, state, trial)?);
    seen.extend(drains::judge(drill, state, trial)?);
    Ok(without_home(seen, state))
}

/// The cluster's messages name the namespace that stood in for none, which would mean nothing to the reader.
fn without_home(mut seen: Vec<Sighting>, state: &State) -> Vec<Sighting> {
    for sighting in &mut seen {
        for text in sighting.finding.evidence.iter_mut().chain([&mut sighting.finding.cause]) {
            *text = text.replace(&format!("{}/", state.home), "").replace(&state.home, "NAMESPACE");
        }
    }
    seen
}
