//! Causing one fault, and waiting until its outcome is certain.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{
    experiment::Experiment,
    measurement::Measurement,
    sandbox::Sandbox,
    state::{State, is_live},
};
use crate::{
    action::object::delete,
    base::{ErrorKind, Result},
    drill::Precision,
    k8s::{Object, Target, kind::POD, rollout::Rollout},
};

/// What has not come back after this long has not recovered.
pub const HORIZON: Duration = Duration::from_secs(15 * 60);
/// The time limit for a drain or a rollout that is slow but still making progress.
const LONGEST_PROGRESS: Duration = Duration::from_secs(6 * 3600);
/// A node is drained again while its pods come back, as Cluster Autoscaler would, up to this many times in all.
const MOST_DRAINS: usize = 3;
/// A workload with more than this many returning pods per original pod would swamp the cluster.
const RUNAWAY: usize = 8;

/// How a fault ended. The cluster is still in that state.
pub struct Trial {
    pub experiment: Experiment,
    pub measurement: Measurement,
    pub end: Duration,
    /// The pods that a drain could not evict.
    pub held: Vec<Object>,
    /// How long causing the fault took, which for a drain may be long.
    pub effort: Duration,
    /// What a restart was still waiting for.
    pub stall: Option<String>,
}

impl Trial {
    /// Whether every pod that had to go has gone, and been replaced.
    pub fn has_ended_well(&self) -> bool {
        self.held.is_empty() && self.stall.is_none() && self.measurement.has_recovered()
    }

    pub fn length(&self) -> Duration {
        self.end - self.measurement.start
    }
}

struct Run<'a> {
    sandbox: &'a Sandbox,
    state: &'a State,
    experiment: &'a Experiment,
    measurement: Arc<Mutex<Measurement>>,
}

pub fn run(sandbox: &Sandbox, state: &Arc<State>, experiment: Experiment) -> Result<Trial> {
    sandbox.set_precision(Precision::Outages)?;
    let fresh = || Measurement::new(state.clone(), experiment.clone(), sandbox.now());
    let run = Run { sandbox, state, experiment: &experiment, measurement: Arc::new(Mutex::new(fresh())) };
    let (mut held, mut stall, mut effort) = (vec![], None, Duration::ZERO);
    sandbox.checks().step(&experiment.to_string(), || {
        // Invariants run after every event, even during a drain. This one never fails; it only updates the measurement.
        let (watcher, measurement) = (sandbox.clone(), run.measurement.clone());
        let look = move || {
            let session = watcher.session()?;
            watcher.inspect(|view| measurement.lock().look(view, &session.breakage(), watcher.moves(), watcher.now()))
        };
        sandbox.checks().invariant("the trial is watching", look, None)?;
        match &experiment.workload {
            Some(workload) => return run.restart(&workload.target).map(|waiting| stall = waiting),
            None if experiment.cuts_off() => run.perform()?,
            None => held = run.drain()?,
        }
        effort = sandbox.now() - run.measurement.lock().start;
        run.await_recovery()
    })?;
    let measurement = std::mem::replace(&mut *run.measurement.lock(), fresh());
    Ok(Trial { measurement, end: sandbox.now(), held, effort, stall, experiment })
}

impl Run<'_> {
    fn perform(&self) -> Result<()> {
        self.experiment.actions.iter().try_for_each(|action| action.perform(self.sandbox).map(drop))
    }

    /// Returns the pods that stay for good.
    fn drain(&self) -> Result<Vec<Object>> {
        let (start, mut drains) = (self.sandbox.now(), 0);
        loop {
            let is_done = match self.perform() {
                Err(error) if error.kind == ErrorKind::Refused => false,
                result => result.map(|()| true)?,
            };
            drains += usize::from(is_done);
            // Give replacements time to be scheduled. A refused eviction returns at once, so it needs a pause too.
            self.sandbox.waiter().sleep(Duration::from_secs(if is_done { 2 } else { 5 }))?;
            let mut left = self.sandbox.inspect(|view| view.on_node(&POD, &self.experiment.subject))?;
            left.retain(|pod| is_live(pod) && !pod.belongs_to_its_node());
            let now = self.sandbox.now();
            let is_overdue = now > start + LONGEST_PROGRESS;
            if is_done && (left.is_empty() || drains == MOST_DRAINS || is_overdue) {
                return Ok(vec![]);
            }
            if !is_done
                && (is_overdue
                    || self.sandbox.inspect(|view| self.measurement.lock().quiescence.is_at_rest(view, now))?)
            {
                return Ok(left);
            }
        }
    }

    fn runaway(&self, measurement: &Measurement) -> Option<usize> {
        let mut pairs = self.state.workloads.iter().zip(&measurement.effects);
        pairs.position(|(workload, effect)| {
            !effect.is_removed && effect.returns.count > RUNAWAY * workload.pods.len().max(1)
        })
    }

    /// The horizon counts from when the nodes were cut off, or from the end of the drain.
    fn await_recovery(&self) -> Result<()> {
        let deadline = self.sandbox.now() + HORIZON;
        loop {
            self.sandbox.await_view(deadline.saturating_sub(self.sandbox.now()), |_| {
                let measurement = self.measurement.lock();
                (measurement.is_noticed && measurement.has_recovered()) || self.runaway(&measurement).is_some()
            })?;
            let Some(index) = self.runaway(&self.measurement.lock()) else { return Ok(()) };
            self.measurement.lock().effects[index].is_removed = true;
            self.sandbox.act_on(&delete::ACTION, &self.state.workloads[index].is.target)?;
        }
    }

    /// A rollout may still finish after its progress deadline, so a stall is defined as a long time without change.
    fn restart(&self, target: &Target) -> Result<Option<String>> {
        self.perform()?;
        let mut waiting = None;
        self.sandbox.await_view(LONGEST_PROGRESS, |view| {
            let measurement = self.measurement.lock();
            let rollout = view.get(target).map_or(Rollout::Complete, |now| view.rollout(&now));
            waiting =
                if let Rollout::Progressing(cause) | Rollout::Stalled(cause) = rollout { Some(cause) } else { None };
            if waiting.is_some() {
                measurement.quiescence.still_for(self.sandbox.now()) >= HORIZON
            } else {
                measurement.has_recovered()
            }
        })?;
        Ok(waiting)
    }
}
