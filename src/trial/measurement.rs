//! What one fault does to each workload and Service, followed event by event.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use super::{
    experiment::Experiment,
    quiescence::Quiescence,
    settle::Returns,
    state::{State, Workload},
};
use crate::{
    cluster::View,
    drill::Breakage,
    event::{availability::Availability, finding::Stage},
    k8s::{Object, kind::NODE, selector, timers},
};

#[derive(Clone, Default)]
pub struct Effect {
    /// Its working pods, against those that it had before.
    pub availability: Availability,
    /// Its pods that were scheduled back onto the faulted nodes.
    pub returns: Returns,
    /// The workload was deleted, because its pods were evicted and recreated too fast, or it blocks upgrades.
    pub is_removed: bool,
}

impl Effect {
    pub fn working(&self) -> usize {
        self.availability.latest().ready
    }
}

#[derive(Clone)]
pub struct Measurement {
    state: Arc<State>,
    experiment: Experiment,
    pub start: Duration,
    pub quiescence: Quiescence,
    /// In the order of [`State::workloads`].
    pub effects: Vec<Effect>,
    /// In the order of [`State::services`].
    pub services: Vec<Availability>,
    /// When each node that is cut off got the taint that starts its pods' tolerations.
    pub tainted_at: BTreeMap<String, Duration>,
    /// In an upgrade, every pod that there has been, by name.
    pub pods: BTreeMap<String, Object>,
    /// Whether the control plane knows of every node that is cut off.
    pub is_noticed: bool,
}

impl Measurement {
    pub fn new(state: Arc<State>, experiment: Experiment, start: Duration) -> Self {
        let effect = |workload: &Workload| Effect {
            is_removed: experiment.without.iter().any(|it| it.target == workload.is.target),
            ..Effect::default()
        };
        Self {
            quiescence: Quiescence::new(&state, start),
            effects: state.workloads.iter().map(effect).collect(),
            pods: BTreeMap::new(),
            services: vec![Availability::default(); state.services.len()],
            tainted_at: BTreeMap::new(),
            is_noticed: !experiment.cuts_off(),
            state,
            experiment,
            start,
        }
    }

    /// From now on this is what is being done to the cluster.
    pub fn follow(&mut self, experiment: Experiment) {
        (self.is_noticed, self.experiment) = (!experiment.cuts_off(), experiment);
    }

    /// `moves` comes from `Pacer::moves`.
    pub fn look(&mut self, view: &View, breakage: &Breakage, moves: (u64, Duration), now: Duration) {
        if self.quiescence.look(moves) {
            self.look_at_pods(view, breakage, now);
            if self.experiment.cuts_off() {
                self.look_at_nodes(view, now);
            }
        }
    }

    fn look_at_pods(&mut self, view: &View, breakage: &Breakage, now: Duration) {
        let state = self.state.clone();
        let mut working = vec![];
        for (index, workload) in state.workloads.iter().enumerate() {
            let mut pods = workload.pods_in(view);
            for pod in &pods {
                // An upgrade evicts a pod again whenever it has moved to a later node, and that is no loop.
                if self.experiment.stage == Stage::Upgrade {
                    self.pods.entry(pod.name().into()).or_insert_with(|| pod.clone());
                } else if self.experiment.has(pod.node_name()) {
                    self.effects[index].returns.see(pod);
                }
            }
            pods.retain(|pod| breakage.works(pod));
            self.effects[index]
                .availability
                .record(now, |sample| (sample.ready, sample.desired) = (pods.len(), workload.working));
            working.push(pods);
        }
        for (service, availability) in state.services.iter().zip(&mut self.services) {
            let serves = |pod: &Object| pod.is_serving() && selector::selects(&service.is.object, pod);
            let served = service.backers.iter().any(|index| state.workloads[*index].pods.iter().any(serves));
            let serves_now = service.backers.iter().any(|index| working[*index].iter().any(serves));
            availability.record(now, |sample| (sample.ready, sample.desired) = (serves_now.into(), served.into()));
        }
    }

    fn look_at_nodes(&mut self, view: &View, now: Duration) {
        let nodes: Vec<Object> =
            self.experiment.nodes.iter().filter_map(|name| view.get(&NODE.named("", name))).collect();
        self.is_noticed = nodes.iter().all(|node| !node.is_ready());
        for node in nodes {
            if timers::is_tainted_as_lost(&node) {
                self.tainted_at.entry(node.name().into()).or_insert(now);
            }
        }
    }

    /// Whether everything that the audit follows has as many working pods as before.
    pub fn has_recovered(&self) -> bool {
        let mut pairs = self.state.workloads.iter().zip(&self.effects);
        let is_followed = |index: &usize| self.state.workloads[*index].is_audited && !self.effects[*index].is_removed;
        let mut services = self.state.services.iter().zip(&self.services);
        pairs.all(|(workload, now)| !workload.is_followed() || now.is_removed || now.availability.is_whole())
            && !services
                .any(|(service, availability)| availability.is_down() && service.backers.iter().all(is_followed))
    }
}
