//! Causing one fault, and waiting until its outcome is certain.

use std::{sync::Arc, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use serde_json::json;

use super::{
    experiment::{self, Experiment},
    measurement::Measurement,
    sandbox::Sandbox,
    state::{State, Workload, is_live},
};
use crate::{
    action::{Action, Returned, Role, node::cordon, object::delete, workload::scale},
    base::{ErrorKind, Result, duration},
    cluster::View,
    drill::Precision,
    event::finding::Stage,
    k8s::{
        Json, Object, Target,
        kind::{NODE, POD},
        rollout::Rollout,
    },
};

/// What has not come back after this long has not recovered.
pub const HORIZON: Duration = Duration::from_secs(15 * 60);
/// The time limit for a drain or a rollout that is slow but still making progress.
pub const LONGEST_PROGRESS: Duration = Duration::from_secs(6 * 3600);
/// The timeout of the first attempt at a drain, which is repeated until the cluster stops changing.
const FIRST_ROUND: Duration = Duration::from_secs(20);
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
    /// Whether they stopped an upgrade. Otherwise an upgrade has deleted them.
    pub is_blocked: bool,
    /// Whether a workload could not get all the replicas that it was scaled to.
    pub is_short: bool,
    /// How long causing the fault took, which for a drain may be long.
    pub effort: Duration,
    /// What a restart was still waiting for.
    pub stall: Option<String>,
}

impl Trial {
    /// Whether every pod that had to go has gone, and been replaced.
    pub fn has_ended_well(&self) -> bool {
        self.held.is_empty() && !self.is_short && self.stall.is_none() && self.measurement.has_recovered()
    }

    pub fn has_recovered(&self, state: &State, workload: &Workload) -> bool {
        let mut pairs = state.workloads.iter().zip(&self.measurement.effects);
        pairs.any(|(other, effect)| other.is.target == workload.is.target && effect.availability.is_whole())
    }

    pub fn length(&self) -> Duration {
        self.end - self.measurement.start
    }
}

/// A measurement in progress.
pub struct Run<'a> {
    sandbox: &'a Sandbox,
    state: &'a State,
    measurement: Arc<Mutex<Measurement>>,
}

pub fn run(sandbox: &Sandbox, state: &Arc<State>, experiment: Experiment) -> Result<Trial> {
    if experiment.without.is_empty() {
        return measure(sandbox, state, experiment);
    }
    // One of them may serve a webhook.
    sandbox.without_webhooks(|| {
        for workload in
            state.workloads.iter().filter(|it| experiment.without.iter().any(|gone| gone.target == it.is.target))
        {
            sandbox.act_on(&delete::ACTION, &workload.is.target)?;
            workload.pods.iter().try_for_each(|pod| sandbox.release(pod))?;
            let is_live_in = |view: &View, pod: &Object| view.get(&POD.target(pod)).is_some_and(|now| is_live(&now));
            sandbox.await_view(HORIZON, |view| !workload.pods.iter().any(|pod| is_live_in(view, pod)))?;
            // A pod that is slow to stop would still hold up a drain.
            workload.pods.iter().try_for_each(|pod| sandbox.remove(pod))?;
        }
        measure(sandbox, state, experiment)
    })
}

fn measure(sandbox: &Sandbox, state: &Arc<State>, experiment: Experiment) -> Result<Trial> {
    sandbox.set_precision(Precision::Outages)?;
    Run::measure(sandbox, state, experiment.clone(), |run| {
        if let Some(workload) = &experiment.workload {
            let is_short = !run.scale(&workload.target, experiment.replicas)?;
            let stall = if is_short { None } else { run.restart(&workload.target, &experiment)? };
            return Ok(Trial { is_short, stall, ..run.trial(experiment.clone()) });
        }
        let (held, is_blocked) = match experiment.stage {
            Stage::Drain => (run.drain(&experiment.subject)?, false),
            Stage::Upgrade => run.upgrade(&experiment.actions[0])?,
            _ => run.perform(&experiment).map(|()| (vec![], false))?,
        };
        let effort = sandbox.now() - run.measurement().start;
        if !is_blocked {
            // The horizon counts from when the nodes were cut off, or from the end of the drain.
            run.wait(HORIZON, |_, measurement| measurement.is_noticed && measurement.has_recovered())?;
        }
        Ok(Trial { held, is_blocked, effort, ..run.trial(experiment.clone()) })
    })
}

impl Run<'_> {
    /// Follows the workloads of `state` while `body` runs.
    pub fn measure<T>(
        sandbox: &Sandbox,
        state: &Arc<State>,
        experiment: Experiment,
        body: impl FnOnce(&Run) -> Result<T>,
    ) -> Result<T> {
        let measurement = Arc::new(Mutex::new(Measurement::new(state.clone(), experiment, sandbox.now())));
        let run = Run { sandbox, state, measurement: measurement.clone() };
        // Invariants run after every event, even during a drain. This one never fails; it only updates the measurement.
        let watcher = sandbox.clone();
        let look = move || {
            let session = watcher.session()?;
            watcher.inspect(|view| measurement.lock().look(view, &session.breakage(), watcher.moves(), watcher.now()))
        };
        sandbox.checks().scoped(|| {
            sandbox.checks().invariant("the trial is watching", look, None)?;
            body(&run)
        })
    }

    pub fn measurement(&self) -> MutexGuard<'_, Measurement> {
        self.measurement.lock()
    }

    /// What has been measured until now, with nothing held up.
    pub fn trial(&self, experiment: Experiment) -> Trial {
        let (measurement, end) = (self.measurement().clone(), self.sandbox.now());
        let (held, is_blocked, is_short, effort, stall) = Default::default();
        Trial { experiment, measurement, end, held, is_blocked, is_short, effort, stall }
    }

    fn perform(&self, experiment: &Experiment) -> Result<()> {
        experiment.actions.iter().try_for_each(|action| action.perform(self.sandbox).map(drop))
    }

    /// Returns the pods that stay for good.
    pub fn drain(&self, node: &str) -> Result<Vec<Object>> {
        let (start, mut drains, mut round) = (self.sandbox.now(), 0, FIRST_ROUND);
        let is_at_rest = |view: &View| self.measurement.lock().quiescence.is_at_rest(view, self.sandbox.now());
        // The pods that the last attempt left, if the cluster came to rest after it.
        let mut held_at_rest: Option<Vec<Object>> = None;
        loop {
            let (options, round_end) = (json!({ "timeout": duration::format(round) }), self.sandbox.now() + round);
            let refusal = match experiment::action(Stage::Drain, Role::node(node), options).perform(self.sandbox) {
                Err(error) if error.kind == ErrorKind::Refused => Some(error.message),
                result => result.map(|_| None)?,
            };
            let is_done = refusal.is_none();
            // Each round evicts the pods that have come back, so only one that outlasts all its evictions can end this.
            round = (start + LONGEST_PROGRESS).saturating_sub(self.sandbox.now()).clamp(FIRST_ROUND, 2 * round);
            drains += usize::from(is_done);
            // Give replacements time to be scheduled.
            self.sandbox.waiter().sleep(Duration::from_secs(if is_done { 2 } else { 5 }))?;
            let mut left = self.sandbox.inspect(|view| view.on_node(&POD, node))?;
            left.retain(|pod| match &refusal {
                Some(message) => message.contains(&format!("pod/{}: ", pod.name())),
                None => is_live(pod) && !pod.belongs_to_its_node(),
            });
            let is_overdue = self.sandbox.now() > start + LONGEST_PROGRESS;
            let earlier = held_at_rest.take();
            if is_done {
                if left.is_empty() || drains == MOST_DRAINS || is_overdue {
                    return Ok(vec![]);
                }
                continue;
            }
            let is_unchanged =
                earlier.is_some_and(|held| held.iter().map(Object::uid).eq(left.iter().map(Object::uid)));
            if is_overdue || is_unchanged || self.sandbox.inspect(is_at_rest)? {
                return Ok(left);
            }
            // An eviction that fails outright ends the attempt at once, long before its round is over.
            if self.sandbox.await_view(round_end.saturating_sub(self.sandbox.now()), is_at_rest)? {
                held_at_rest = Some(left);
            }
        }
    }

    /// Returns the pods that no drain could evict, and whether they stopped the upgrade.
    pub fn upgrade(&self, upgrade: &Action) -> Result<(Vec<Object>, bool)> {
        match upgrade.perform(self.sandbox) {
            Ok(Returned::Data(result)) => {
                let seen = &self.measurement.lock().pods;
                Ok((result["forced"].items().iter().filter_map(|name| seen.get(name.text()).cloned()).collect(), false))
            }
            Err(error) if error.kind == ErrorKind::Refused => {
                let mut held = self.sandbox.inspect(|view| view.all(&POD))?;
                held.retain(|pod| error.message.contains(&format!("pod/{} on {}: ", pod.name(), pod.node_name())));
                if held.is_empty() { Err(error) } else { Ok((held, true)) }
            }
            result => result.map(|_| (vec![], false)),
        }
    }

    /// Returns whether the workload has got all its replicas, if the experiment scales it.
    fn scale(&self, target: &Target, replicas: Option<usize>) -> Result<bool> {
        let Some(replicas) = replicas else { return Ok(true) };
        Action::new(&scale::ACTION, Role::named(target)).with(replicas.into()).perform(self.sandbox)?;
        let is_whole = |view: &View| view.get(target).is_some_and(|now| view.ready_replicas(&now) >= replicas as i64);
        self.sandbox.await_view(LONGEST_PROGRESS, |view| {
            is_whole(view) || self.measurement.lock().quiescence.is_at_rest(view, self.sandbox.now())
        })?;
        self.sandbox.inspect(is_whole)
    }

    fn runaway(&self, measurement: &Measurement) -> Option<usize> {
        let mut pairs = self.state.workloads.iter().zip(&measurement.effects);
        pairs.position(|(workload, effect)| {
            !effect.is_removed && effect.returns.count > RUNAWAY * workload.pods.len().max(1)
        })
    }

    /// Waits until `done` (true) or `timeout` (false). A workload that floods the cluster meanwhile is deleted.
    pub fn wait(&self, timeout: Duration, mut done: impl FnMut(&View, &Measurement) -> bool) -> Result<bool> {
        let deadline = self.sandbox.now() + timeout;
        loop {
            let is_done = self.sandbox.await_view(deadline.saturating_sub(self.sandbox.now()), |view| {
                let measurement = self.measurement.lock();
                done(view, &measurement) || self.runaway(&measurement).is_some()
            })?;
            let Some(index) = self.runaway(&self.measurement.lock()) else { return Ok(is_done) };
            self.measurement.lock().effects[index].is_removed = true;
            self.sandbox.act_on(&delete::ACTION, &self.state.workloads[index].is.target)?;
        }
    }

    /// A rollout may still finish after its progress deadline, so a stall is defined as a long time without change.
    fn restart(&self, target: &Target, experiment: &Experiment) -> Result<Option<String>> {
        if let Some(node) = &experiment.closed {
            self.sandbox.act_on(&cordon::ACTION, &NODE.named("", node))?;
        }
        self.perform(experiment)?;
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
