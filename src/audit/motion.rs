//! Whether anything is still going on, and so how long the clock's steps may be.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use super::state::State;
use crate::{
    clock::{FINE_STEP, LONGEST_STEP},
    cluster::View,
    k8s::{
        Json, Object,
        kind::{NODE, POD},
        pod,
        taint::Taint,
    },
    spec::capture,
};

/// The scheduler backs off for up to 10 s, so for that long a change may still have consequences.
const BACKOFF: Duration = Duration::from_secs(11);
/// For the controllers' retries, when no pod waits for the scheduler.
const AFTERMATH: Duration = Duration::from_secs(2);
/// Longer than any period of the controllers that make pods or bind volumes.
const REST: Duration = Duration::from_secs(30);

/// On its way to being ready, or to being gone, with a kubelet or the scheduler at work on it.
fn is_moving(view: &View, pod: &Object) -> bool {
    if pod.node_name().is_empty() {
        let has_scheduler = pod["spec"]["schedulerName"] == "default-scheduler";
        return has_scheduler && pod.condition("PodScheduled").is_null();
    }
    let starts = !pod.is_finished() && !pod.is_ready() && capture::state(pod).is_none();
    (starts || pod.is_terminating()) && view.get(&NODE.named("", pod.node_name())).is_some_and(|node| node.is_ready())
}

pub struct Motion {
    /// The versions of the pods and the nodes at the last look.
    versions: [Option<u64>; 2],
    outline: u64,
    changed_at: Duration,
    is_moving: bool,
    has_unbound: bool,
    /// How long a controller may pause between two pods.
    pause: Duration,
}

impl Motion {
    pub fn new(state: &State, now: Duration) -> Self {
        let pauses = state.workloads.iter().map(|workload| workload.spec()["minReadySeconds"].int().unsigned_abs());
        let pause = Duration::from_secs(pauses.max().unwrap_or_default());
        Self { versions: [None; 2], outline: 0, changed_at: now, is_moving: true, has_unbound: true, pause }
    }

    /// Returns whether a pod or a node has changed in a way that matters.
    pub fn look(&mut self, view: &View, now: Duration) -> bool {
        let versions = [view.version(&POD), view.version(&NODE)];
        if std::mem::replace(&mut self.versions, versions) == versions {
            return false;
        }
        let (pods, mut outline) = (view.all(&POD), DefaultHasher::new());
        for own in &pods {
            (own.uid(), own.node_name(), pod::state(own), own.is_unschedulable()).hash(&mut outline);
        }
        for node in view.all(&NODE) {
            (node.is_ready(), Taint::all_on(&node).len()).hash(&mut outline);
        }
        self.is_moving = pods.iter().any(|own| is_moving(view, own));
        self.has_unbound = pods.iter().any(|own| own.node_name().is_empty());
        let has_changed = std::mem::replace(&mut self.outline, outline.finish()) != outline.finish();
        if has_changed {
            self.changed_at = now;
        }
        has_changed
    }

    /// For how long nothing has changed, beyond any pause that a workload asks for.
    pub fn still_for(&self, now: Duration) -> Duration {
        now.saturating_sub(self.changed_at + self.pause)
    }

    pub fn is_at_rest(&self, now: Duration) -> bool {
        !self.is_moving && self.still_for(now) >= REST
    }

    /// Steps are short after a change.
    pub fn longest_step(&self, now: Duration) -> Duration {
        let has_settled = now >= self.changed_at + if self.has_unbound { BACKOFF } else { AFTERMATH };
        if has_settled { LONGEST_STEP } else { FINE_STEP }
    }
}
