//! Causing one fault, and waiting until its outcome is certain.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use super::{
    plan::Fault,
    state::{State, Workload, handle, is_live},
    watch::Watch,
};
use crate::{
    base::{ErrorKind, Result},
    change::Edit,
    drill::{DrainOptions, Drill, Handle},
    event::finding::Stage,
    k8s::{
        Object,
        kind::{NODE, POD},
        rollout::Rollout,
    },
};

/// What has not come back after this long has not recovered.
pub const HORIZON: Duration = Duration::from_secs(15 * 60);
/// For a drain or a rollout that is slow, but gets on.
const LONGEST_PROGRESS: Duration = Duration::from_secs(6 * 3600);
/// A drain is taken up again after this long, unless nothing can change any more.
const DRAIN_ROUND: Duration = Duration::from_secs(20);
/// A node is drained again while its pods come back, as an autoscaler would, up to this many times in all.
const MOST_DRAINS: usize = 3;
/// A workload whose pods have come back this often, for each that it had, would swamp the cluster.
const RUNAWAY: usize = 8;

/// How a fault ended. The cluster is still in that state.
pub struct Trial {
    pub fault: Fault,
    pub watch: Watch,
    pub end: Duration,
    /// The pods that a drain could not evict.
    pub held: Vec<Object>,
    /// How long causing the fault took, which for a drain may be long.
    pub effort: Duration,
    /// What a restart was still waiting for.
    pub stall: Option<String>,
}

impl Trial {
    pub fn length(&self) -> Duration {
        self.end - self.watch.start
    }
}

struct Run<'a> {
    drill: &'a Drill,
    state: &'a State,
    fault: &'a Fault,
    watch: Arc<Mutex<Watch>>,
}

pub fn node_handles(drill: &Drill, names: &[String]) -> Result<Vec<Handle>> {
    names.iter().map(|name| drill.handle(&NODE, name)).collect()
}

pub fn run(drill: &Drill, state: &Arc<State>, fault: Fault) -> Result<Trial> {
    let fresh = || Watch::new(state.clone(), fault.clone(), drill.now());
    let run = Run { drill, state, fault: &fault, watch: Arc::new(Mutex::new(fresh())) };
    let (mut held, mut stall, mut effort) = (vec![], None, Duration::ZERO);
    drill.step(&fault.to_string(), || {
        // An invariant is asked after every event, even in the middle of a drain. This one only takes notes.
        let (own, watch) = (drill.clone(), run.watch.clone());
        let look = move || own.inspect(|view| own.limit_steps(watch.lock().look(view, own.now())));
        drill.invariant("the audit is watching", look, None)?;
        let nodes = node_handles(drill, &fault.nodes)?;
        match state.audited().find(|workload| fault.stage == Stage::Restart && fault.reaches(workload)) {
            Some(workload) => return run.restart(workload).map(|waiting| stall = waiting),
            None if fault.cuts_off() => {
                nodes.iter().try_for_each(|node| node.inject(crate::sim::failure::Fault::Partition))?
            }
            None => held = run.drain(&nodes)?,
        }
        effort = drill.now() - run.watch.lock().start;
        run.await_recovery()
    })?;
    let watch = std::mem::replace(&mut *run.watch.lock(), fresh());
    Ok(Trial { watch, end: drill.now(), held, effort, stall, fault })
}

impl Run<'_> {
    /// Returns the pods that stay for good.
    fn drain(&self, nodes: &[Handle]) -> Result<Vec<Object>> {
        let options =
            DrainOptions { timeout: DRAIN_ROUND, force: true, delete_emptydir_data: true, ..DrainOptions::default() };
        let (start, mut drains) = (self.drill.now(), 0);
        loop {
            let is_done = match self.drill.drain(nodes, &options) {
                Err(error) if error.kind == ErrorKind::Refused => false,
                result => result.map(|()| true)?,
            };
            drains += usize::from(is_done);
            // Replacements need a moment to be placed, and an eviction that is refused outright takes none.
            self.drill.sleep(Duration::from_secs(if is_done { 2 } else { 5 }))?;
            let mut left = self.drill.inspect(|view| view.on_node(&POD, &self.fault.subject))?;
            left.retain(|pod| is_live(pod) && !pod.belongs_to_its_node());
            let now = self.drill.now();
            let is_overdue = now > start + LONGEST_PROGRESS;
            if is_done && (left.is_empty() || drains == MOST_DRAINS || is_overdue) {
                return Ok(vec![]);
            }
            if !is_done && (is_overdue || self.watch.lock().motion.is_at_rest(now)) {
                return Ok(left);
            }
        }
    }

    fn runaway(&self, watch: &Watch) -> Option<usize> {
        let mut pairs = self.state.workloads.iter().zip(&watch.effects);
        pairs.position(|(workload, effect)| {
            !effect.is_removed && effect.returns.count > RUNAWAY * workload.pods.len().max(1)
        })
    }

    /// The horizon counts from when the nodes were cut off, or from the end of the drain.
    fn await_recovery(&self) -> Result<()> {
        let deadline = self.drill.now() + HORIZON;
        loop {
            self.drill.await_view(deadline.saturating_sub(self.drill.now()), |_| {
                let watch = self.watch.lock();
                (watch.is_noticed && watch.has_recovered()) || self.runaway(&watch).is_some()
            })?;
            let Some(index) = self.runaway(&self.watch.lock()) else { return Ok(()) };
            self.watch.lock().effects[index].is_removed = true;
            handle(self.drill, &self.state.workloads[index].is.target)?.delete(None)?;
        }
    }

    /// A progress deadline only reports, and a rollout may finish after it. So a stall is a long time without a change.
    fn restart(&self, workload: &Workload) -> Result<Option<String>> {
        let target = &workload.is.target;
        handle(self.drill, target)?.edit(Edit::Restart)?;
        let mut waiting = None;
        self.drill.await_view(LONGEST_PROGRESS, |view| {
            let watch = self.watch.lock();
            let rollout = view.get(target).map_or(Rollout::Complete, |now| view.rollout(&now));
            waiting =
                if let Rollout::Progressing(cause) | Rollout::Stalled(cause) = rollout { Some(cause) } else { None };
            if waiting.is_some() { watch.motion.still_for(self.drill.now()) >= HORIZON } else { watch.has_recovered() }
        })?;
        Ok(waiting)
    }
}
