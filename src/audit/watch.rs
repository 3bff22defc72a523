//! What one fault does to each workload and Service, followed event by event.

use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

use super::{motion::Motion, plan::Fault, settle::Returns, state::State};
use crate::{
    clock::FINE_STEP,
    cluster::View,
    k8s::{
        Object,
        kind::NODE,
        selector,
        taint::{NO_EXECUTE, Taint},
    },
};

/// A silent node is noticed within this time, and the next in its zone is tainted sooner.
const DETECTION: Duration = Duration::from_secs(70);

/// In this stretch after a fault, the node controller has seen the last heartbeat, and no default grace period can end.
const LULL: Range<Duration> = Duration::from_secs(6)..Duration::from_secs(28);

/// The time without a working pod.
#[derive(Clone, Copy, Default)]
pub struct Outage {
    since: Option<Duration>,
    past: Duration,
    pub has_begun: bool,
}

impl Outage {
    fn note(&mut self, is_down: bool, now: Duration) {
        self.has_begun |= is_down;
        match self.since {
            None if is_down => self.since = Some(now),
            Some(since) if !is_down => (self.past, self.since) = (self.past + (now - since), None),
            _ => {}
        }
    }

    pub fn lasts(&self) -> bool {
        self.since.is_some()
    }

    pub fn length(&self, now: Duration) -> Duration {
        self.past + self.since.map_or(Duration::ZERO, |since| now - since)
    }
}

#[derive(Clone, Default)]
pub struct Effect {
    pub outage: Outage,
    pub working: usize,
    /// To the fault's nodes.
    pub returns: Returns,
    /// It looped so fast that it had to be deleted.
    pub is_removed: bool,
}

pub struct Watch {
    state: Arc<State>,
    fault: Fault,
    pub start: Duration,
    pub motion: Motion,
    /// In the order of [`State::workloads`].
    pub effects: Vec<Effect>,
    /// In the order of [`State::services`].
    pub services: Vec<Outage>,
    /// When each node that is cut off got the taint that starts its pods' tolerations.
    pub tainted_at: BTreeMap<String, Duration>,
    /// Whether the control plane knows of every node that is cut off.
    pub is_noticed: bool,
}

impl Watch {
    pub fn new(state: Arc<State>, fault: Fault, start: Duration) -> Self {
        Self {
            motion: Motion::new(&state, start),
            effects: vec![Effect::default(); state.workloads.len()],
            services: vec![Outage::default(); state.services.len()],
            tainted_at: BTreeMap::new(),
            is_noticed: !fault.cuts_off(),
            state,
            fault,
            start,
        }
    }

    /// A pod on a node that is cut off is lost from that moment, whatever its status goes on saying.
    fn works(&self, pod: &Object) -> bool {
        pod.is_serving() && !(self.fault.cuts_off() && self.fault.has(pod.node_name()))
    }

    /// Returns the longest step of the clock that would make no measure late.
    pub fn look(&mut self, view: &View, now: Duration) -> Duration {
        if self.motion.look(view, now) {
            self.look_at_pods(view, now);
            if self.fault.cuts_off() {
                self.look_at_nodes(view, now);
            }
        }
        let last_taint = self.tainted_at.values().max().unwrap_or(&self.start);
        if self.fault.cuts_off() && self.tainted_at.len() < self.fault.nodes.len() && now < *last_taint + DETECTION {
            let since = now - self.start;
            return if LULL.contains(&since) { LULL.end - since } else { FINE_STEP };
        }
        self.motion.longest_step(now)
    }

    fn look_at_pods(&mut self, view: &View, now: Duration) {
        let state = self.state.clone();
        let mut working = vec![];
        for (index, workload) in state.workloads.iter().enumerate() {
            let mut pods = workload.pods_in(view);
            for pod in pods.iter().filter(|pod| self.fault.has(pod.node_name())) {
                self.effects[index].returns.see(pod);
            }
            pods.retain(|pod| self.works(pod));
            self.effects[index].working = pods.len();
            self.effects[index].outage.note(pods.is_empty() && workload.working > 0, now);
            working.push(pods);
        }
        for (service, outage) in state.services.iter().zip(&mut self.services) {
            let serves = |pod: &Object| pod.is_serving() && selector::selects(&service.is.object, pod);
            let served = service.backers.iter().any(|index| state.workloads[*index].pods.iter().any(serves));
            outage.note(served && !service.backers.iter().any(|index| working[*index].iter().any(serves)), now);
        }
    }

    fn look_at_nodes(&mut self, view: &View, now: Duration) {
        let nodes: Vec<Object> = self.fault.nodes.iter().filter_map(|name| view.get(&NODE.named("", name))).collect();
        self.is_noticed = nodes.iter().all(|node| !node.is_ready());
        for node in nodes {
            let evicts = Taint::all_on(&node).iter().any(|taint| taint.marks_unready() && taint.effect == NO_EXECUTE);
            if evicts {
                self.tainted_at.entry(node.name().into()).or_insert(now);
            }
        }
    }

    /// Whether everything that the audit follows has as many working pods as before.
    pub fn has_recovered(&self) -> bool {
        let mut pairs = self.state.workloads.iter().zip(&self.effects);
        let is_followed = |index: &usize| self.state.workloads[*index].is_audited && !self.effects[*index].is_removed;
        let mut services = self.state.services.iter().zip(&self.services);
        pairs.all(|(workload, now)| !workload.is_followed() || now.is_removed || now.working >= workload.working)
            && !services.any(|(service, outage)| outage.lasts() && service.backers.iter().all(is_followed))
    }
}
