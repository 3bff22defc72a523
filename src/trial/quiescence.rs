//! Whether anything is still going on.

use std::time::Duration;

use super::{disks, state::State};
use crate::{
    cluster::View,
    k8s::{
        Json, Object,
        kind::{NODE, POD},
        pod,
    },
    spec::capture,
};

/// Longer than any period of the controllers that make pods or bind volumes.
const REST: Duration = Duration::from_secs(30);

/// A container that has been restarted this often without becoming ready never will be.
pub const HOPELESS_RESTARTS: i64 = 3;

/// On its way to being ready, or to being gone, with a kubelet or the scheduler at work on it.
fn is_moving(view: &View, pod: &Object) -> bool {
    if pod.node_name().is_empty() {
        let has_scheduler = pod["spec"]["schedulerName"] == "default-scheduler";
        return has_scheduler && pod.condition("PodScheduled").is_null();
    }
    let starts = || {
        let is_stuck = || {
            pod::restarts(pod) >= HOPELESS_RESTARTS
                || disks::holder(view, pod).is_some_and(|(_, holder)| !holder.is_terminating())
        };
        !pod.is_finished() && !pod.is_ready() && capture::state(pod).is_none() && !is_stuck()
    };
    let ends = pod.is_terminating() && !is_kept_by_finalizer(pod);
    (ends || starts()) && view.get(&NODE.named("", pod.node_name())).is_some_and(|node| node.is_ready())
}

/// Its kubelet has done its part.
pub fn is_kept_by_finalizer(pod: &Object) -> bool {
    pod.is_terminating() && pod.is_finished() && pod.finalizers().next().is_some()
}

#[derive(Clone)]
pub struct Quiescence {
    /// The count from `Pacer::moves` at the last call of `look`.
    moves: Option<u64>,
    moved_at: Duration,
    /// How long a controller may pause between two pods.
    pause: Duration,
}

impl Quiescence {
    pub fn new(state: &State, now: Duration) -> Self {
        let pauses = state.workloads.iter().map(|workload| workload.spec()["minReadySeconds"].int().unsigned_abs());
        Self { moves: None, moved_at: now, pause: Duration::from_secs(pauses.max().unwrap_or_default()) }
    }

    /// Takes the pacer's count of moves, and returns whether there has been one since the last look.
    pub fn look(&mut self, (moves, moved_at): (u64, Duration)) -> bool {
        self.moved_at = self.moved_at.max(moved_at);
        self.moves.replace(moves) != Some(moves)
    }

    pub fn stir(&mut self, now: Duration) {
        self.moved_at = now;
    }

    /// For how long nothing has changed, beyond any pause that a workload asks for.
    pub fn still_for(&self, now: Duration) -> Duration {
        now.saturating_sub(self.moved_at + self.pause)
    }

    pub fn is_at_rest(&self, view: &View, now: Duration) -> bool {
        self.still_for(now) >= REST && !Self::has_moving_pod(view)
    }

    pub fn has_moving_pod(view: &View) -> bool {
        view.all(&POD).iter().any(|pod| is_moving(view, pod))
    }
}
