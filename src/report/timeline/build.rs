//! Converts events, which record changes, into spans, which record how long each state lasted.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use super::{Band, BandKind, Lane, Span, Stay, Timeline};
use crate::{
    base::Order,
    event::{
        Event, Symptom,
        availability::{Availability, Sample},
    },
    report::record::Run,
    spec::CONTROL_PLANE,
};

/// The end of a span that has not ended yet.
const OPEN: Duration = Duration::MAX;
/// Every pod is briefly unscheduled, so shorter waits are not shown.
const SHORTEST_WAIT: Duration = Duration::from_secs(1);
/// Not shown, because it only duplicates the cordon.
const CORDON_TAINT: &str = "node.kubernetes.io/unschedulable:NoSchedule";

#[derive(Default)]
struct Builder<'a> {
    lanes: HashMap<&'a str, Lane>,
    knows_first_nodes: bool,
    /// The pods that exist, by namespace and name, each with its node.
    present: HashMap<(&'a str, &'a str), (Option<&'a str>, Stay)>,
    past: Vec<(Option<&'a str>, Stay)>,
    replicas: BTreeMap<String, Availability>,
    /// The nodes that have failed, if their pods stop counting as ready at once and not when Kubernetes notices.
    silent: Option<HashSet<&'a str>>,
}

fn node_bands(ready: &str, cordoned: bool, taints: &[String]) -> Vec<(BandKind, String)> {
    let readiness = match ready {
        "True" => None,
        "Deleted" => Some((BandKind::Absent, "deleted".into())),
        _ => Some((BandKind::NotReady, "NotReady".into())),
    };
    let taints = taints.iter().filter(|taint| *taint != CORDON_TAINT).map(|taint| (BandKind::Taint, taint.clone()));
    readiness.into_iter().chain(cordoned.then(|| (BandKind::Cordon, "cordoned".into()))).chain(taints).collect()
}

impl Lane {
    fn open_bands(&mut self) -> impl Iterator<Item = &mut Span<Band>> {
        self.bands.iter_mut().filter(|band| band.to == OPEN)
    }

    fn begin(&mut self, from: Duration, (kind, label): (BandKind, String), standing: bool) {
        self.bands.push(Span { from, to: OPEN, what: Band { kind, label, standing, symptom: None } });
    }

    /// From `at` on, the node itself shows just these bands.
    fn update(&mut self, at: Duration, mut shown: Vec<(BandKind, String)>) {
        for band in self.open_bands().filter(|band| band.what.kind != BandKind::Fault) {
            match shown.iter().position(|(_, label)| *label == band.what.label) {
                Some(index) => drop(shown.remove(index)),
                None => band.to = at,
            }
        }
        shown.into_iter().for_each(|band| self.begin(at, band, false));
    }
}

impl Stay {
    fn end(&mut self, at: Duration) {
        if let Some(state) = self.states.last_mut() {
            state.to = state.to.min(at);
        }
    }
}

impl<'a> Builder<'a> {
    fn lane(&mut self, name: &'a str) -> &mut Lane {
        let lane = self.lanes.entry(name).or_default();
        name.clone_into(&mut lane.node.name);
        lane
    }

    fn sample(&mut self, workload: String, at: Duration, change: impl FnOnce(&mut Sample)) {
        self.replicas.entry(workload).or_default().record(at, change);
    }

    /// The workload that this pod is a ready replica of.
    fn ready_for(&self, node: Option<&str>, stay: &Stay) -> Option<String> {
        let is_silent = self.silent.as_ref().zip(node).is_some_and(|(silent, node)| silent.contains(node));
        stay.workload.clone().filter(|_| !is_silent && stay.states.last().is_some_and(|state| state.what == "ready"))
    }

    fn set_silent(&mut self, at: Duration, node: &'a str, is_silent: bool) {
        let ready = |builder: &Self| -> Vec<String> {
            let there = builder.present.values().filter(|(host, _)| *host == Some(node));
            there.filter_map(|(host, stay)| builder.ready_for(*host, stay)).collect()
        };
        let before = ready(self);
        let Some(silent) = &mut self.silent else { return };
        let has_changed = if is_silent { silent.insert(node) } else { silent.remove(node) };
        for workload in [before, ready(self)].concat().into_iter().filter(|_| has_changed) {
            self.sample(workload, at, |sample| {
                sample.ready = if is_silent { sample.ready - 1 } else { sample.ready + 1 }
            });
        }
    }

    fn add(&mut self, at: Duration, event: &'a Event) {
        match event {
            Event::Node { name, ready, cordoned, taints, zone } => {
                let is_new = self.knows_first_nodes && !self.lanes.contains_key(&**name);
                let lane = self.lane(name);
                if is_new {
                    lane.node.zone.clone_from(zone);
                    lane.begin(Duration::ZERO, (BandKind::Absent, "not yet added".into()), false);
                }
                lane.update(at, node_bands(ready, *cordoned, taints));
            }
            Event::Fault { node, target, fault, active, symptom } => {
                let name = node.as_deref().unwrap_or(CONTROL_PLANE);
                if *symptom == Symptom::NodeNotReady {
                    self.set_silent(at, name, *active);
                }
                let is_placeholder = node.is_none() && !self.lanes.contains_key(name);
                let label = target.as_ref().map_or(fault.clone(), |target| format!("{fault} on {target}"));
                let lane = self.lane(name);
                lane.is_placeholder |= is_placeholder;
                if *active {
                    let band = Band { kind: BandKind::Fault, label, standing: false, symptom: Some(symptom.clone()) };
                    lane.bands.push(Span { from: at, to: OPEN, what: band });
                } else {
                    lane.open_bands().filter(|band| band.what.label == label).for_each(|band| band.to = at);
                }
            }
            Event::Workload { name, desired } => self.sample(name.clone(), at, |sample| sample.desired = *desired),
            Event::Pod { namespace, name, node, state, workload } => {
                self.move_pod(at, (namespace, name), node.as_deref(), state, workload.as_ref());
            }
            _ => {}
        }
    }

    fn move_pod(
        &mut self,
        at: Duration,
        key: (&'a str, &'a str),
        node: Option<&'a str>,
        state: &str,
        workload: Option<&String>,
    ) {
        let fresh = || Stay { pod: key.1.into(), workload: None, states: vec![], deleted: false };
        let (old_node, mut stay) = self.present.remove(&key).unwrap_or_else(|| (node, fresh()));
        if let Some(workload) = self.ready_for(old_node, &stay) {
            self.sample(workload, at, |sample| sample.ready -= 1);
        }
        stay.end(at);
        stay.deleted = state == "deleted";
        // A pod can outlast its owner.
        let workload = workload.or(stay.workload.as_ref()).cloned();
        if stay.deleted || old_node != node {
            self.past.push((old_node, std::mem::replace(&mut stay, fresh())));
        }
        if state == "deleted" {
            return;
        }
        stay.workload = workload;
        stay.states.push(Span { from: at, to: OPEN, what: state.into() });
        if let Some(workload) = self.ready_for(node, &stay) {
            self.sample(workload, at, |sample| sample.ready += 1);
        }
        self.present.insert(key, (node, stay));
    }

    fn finish(mut self, end: Duration) -> Timeline {
        let mut stays: Vec<_> = self.past.drain(..).chain(self.present.drain().map(|(_, stay)| stay)).collect();
        stays.retain(|(node, stay)| {
            !stay.states.is_empty() && (node.is_some() || stay.to() - stay.from() >= SHORTEST_WAIT)
        });
        stays.order_by(|(_, a), (_, b)| (a.from(), &a.pod).cmp(&(b.from(), &b.pod)));
        let mut unscheduled = vec![];
        for (node, mut stay) in stays {
            stay.end(end);
            node.map_or(&mut unscheduled, |node| &mut self.lane(node).pods).push(stay);
        }
        let mut lanes: Vec<Lane> = self.lanes.into_values().collect();
        lanes.iter_mut().flat_map(Lane::open_bands).for_each(|band| band.to = end);
        // So that worker-10 follows worker-9.
        lanes.order_by_key(|lane| {
            let name = &lane.node.name;
            (name.trim_end_matches(|c: char| c.is_ascii_digit()).to_owned(), name.len(), name.clone())
        });
        // A Job's pods are not meant to stay ready, and it states no number of them.
        self.replicas.retain(|_, samples| samples.iter().any(|sample| sample.desired > 0));
        Timeline { end, lanes, unscheduled, replicas: self.replicas }
    }
}

impl Timeline {
    pub(in crate::report) fn of(run: &Run) -> Self {
        let mut builder = Builder { silent: run.is_episode.then(HashSet::new), ..Builder::default() };
        for (_, event) in &run.events {
            let Event::Inventory(nodes) = event else { continue };
            builder.knows_first_nodes = true;
            for node in nodes {
                let lane = builder.lane(&node.name);
                lane.node = node.clone();
                let bands = node_bands(&node.ready, node.cordoned, &node.taints);
                bands.into_iter().for_each(|band| lane.begin(Duration::ZERO, band, true));
            }
        }
        let (end, mut now) = (run.outcome.cluster_time, Duration::ZERO);
        for (at, event) in &run.events {
            now = (*at).clamp(now, end);
            builder.add(now, event);
        }
        builder.finish(end)
    }
}
