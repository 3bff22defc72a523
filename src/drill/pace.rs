//! How far one step of the virtual clock may go.
//!
//! A step makes the control plane's timers late by up to its length. So steps are fine while any timer that we know of
//! is running, except a toleration's, whose end we can tell. Otherwise they grow with the time for which nothing has
//! happened, which keeps a timer that we do not know of within an eighth of its time.

use std::{
    collections::{BTreeSet, HashSet},
    time::Duration,
};

use super::{Drill, live::Live};
use crate::{
    clock::{FINE_STEP, LONGEST_STEP},
    cluster::View,
    k8s::{
        Json, Kind, Object,
        kind::{CORE_KINDS, CRON_JOB, HPA, NODE, POD},
        taint::Taint,
        timers,
    },
};

const GROWTH: u32 = 8;
/// Steps are fine from this long before a toleration's end until as long after it.
const MARGIN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Pace {
    stirred_at: Duration,
    /// As last judged since then.
    is_at_rest: Option<bool>,
    /// When tolerations may end, and the UIDs of their pods.
    toleration_ends: BTreeSet<Duration>,
    timed_pods: HashSet<String>,
    dictated: Option<Duration>,
}

impl Pace {
    pub fn stir(&mut self, now: Duration) {
        (self.stirred_at, self.is_at_rest) = (now, None);
    }

    pub fn observe(
        &mut self,
        view: &View,
        kind: &Kind,
        before: Option<&Object>,
        after: Option<&Object>,
        now: Duration,
    ) {
        match (before, after) {
            (Some(before), Some(node)) if *kind == NODE && timers::is_routine_report(before, node) => return,
            (_, Some(node)) if *kind == NODE && before.map(Taint::all_on) != Some(Taint::all_on(node)) => {
                view.on_node(&POD, node.name()).iter().for_each(|pod| self.time(&pod.packed(), node, now));
            }
            (_, Some(pod)) if *kind == POD && !self.timed_pods.contains(pod.uid()) => {
                let has_arrived = before.is_none_or(|before| before.node_name() != pod.node_name());
                view.get(&NODE.named("", pod.node_name()))
                    .filter(|_| has_arrived)
                    .inspect(|node| self.time(pod, node, now));
            }
            // Its tolerations may have changed, and with them its end.
            (Some(before), Some(pod)) if *kind == POD && before["spec"] != pod["spec"] => {
                self.timed_pods.remove(pod.uid());
            }
            (Some(gone), None) => drop(self.timed_pods.remove(gone.uid())),
            _ => {}
        }
        self.stir(now);
    }

    /// A toleration runs from the moment at which the pod and the taint meet.
    fn time(&mut self, pod: &Object, node: &Object, now: Duration) {
        if !timers::awaits_eviction(pod, node) {
            self.timed_pods.remove(pod.uid());
            return;
        }
        let seconds = pod["spec"]["tolerations"].items().iter().filter_map(|own| own["tolerationSeconds"].as_u64());
        self.toleration_ends.extend(seconds.map(|seconds| now.saturating_add(Duration::from_secs(seconds))));
        self.timed_pods.insert(pod.uid().into());
    }

    fn until_toleration(&mut self, now: Duration) -> Duration {
        self.toleration_ends = self.toleration_ends.split_off(&now.saturating_sub(MARGIN));
        self.toleration_ends.first().map_or(Duration::MAX, |end| end.saturating_sub(now + MARGIN))
    }
}

impl Live {
    pub(super) fn longest_step(&self) -> Duration {
        let (now, mut pace) = (self.api.clock.now(), self.pace.lock());
        let grown = now.saturating_sub(pace.stirred_at) / GROWTH;
        if pace.dictated.is_none() && pace.is_at_rest.is_none() && grown > FINE_STEP {
            pace.is_at_rest = Some(self.is_at_rest(&pace.timed_pods));
        }
        let wanted = pace.dictated.or(pace.is_at_rest.filter(|rests| *rests).map(|_| grown)).unwrap_or_default();
        let for_heartbeats = self.backend.fleet().map_or(FINE_STEP, |fleet| fleet.longest_step());
        wanted.min(pace.until_toleration(now)).min(for_heartbeats).clamp(FINE_STEP, LONGEST_STEP)
    }

    fn is_at_rest(&self, timed_pods: &HashSet<String>) -> bool {
        let faults = self.journal.lock().faults.clone();
        let view = self.view();
        let is_unnoticed = |name: &str| {
            view.get(&NODE.named("", name)).is_some_and(|node| node.condition("Ready")["status"] != "Unknown")
        };
        let has_timer = |pod: &Object| match view.get(&NODE.named("", pod.node_name())) {
            Some(node) => timers::awaits_eviction(pod, &node) && !timed_pods.contains(pod.uid()),
            // It waits for the scheduler's next try, or for the collector of orphans.
            None => true,
        };
        let others = CORE_KINDS.iter().filter(|kind| ***kind != POD);
        !faults.iter().any(|(node, fault)| fault.silences() && is_unnoticed(node))
            && !others.flat_map(|kind| view.all(kind)).any(|object| timers::is_running_for(&object))
            && !view.all(&POD).iter().any(has_timer)
            && [&CRON_JOB, &HPA].iter().all(|kind| self.api.list(kind, "").is_ok_and(|all| all.is_empty()))
    }
}

impl Drill {
    /// Makes the next steps fine: something may follow that no event tells of.
    pub fn stir(&self) {
        self.0.live.get().iter().for_each(|live| live.pace.lock().stir(live.api.clock.now()));
    }

    /// For a caller that knows better which timers matter. It may be called while the view is held.
    pub fn limit_steps(&self, longest: Duration) {
        self.0.live.get().iter().for_each(|live| live.pace.lock().dictated = Some(longest));
    }
}
