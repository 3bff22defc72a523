//! A run as stretches of time: what held on each node, and how many replicas were ready.

mod build;
mod disruptions;

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use crate::{
    base::Order,
    event::{
        NodeAtStart, Symptom,
        availability::{Availability, Sample},
    },
};

pub use disruptions::{Disruption, Measure};

pub struct Timeline {
    /// When the script ended. The last rollback is not watched.
    pub end: Duration,
    /// Sorted by name.
    pub lanes: Vec<Lane>,
    /// The pods that waited for a node.
    pub unscheduled: Vec<Stay>,
    /// By workload.
    pub replicas: BTreeMap<String, Availability>,
}

#[derive(Clone, Debug)]
pub struct Span<T> {
    pub from: Duration,
    pub to: Duration,
    pub what: T,
}

#[derive(Default)]
pub struct Lane {
    pub node: NodeAtStart,
    /// Not a real node: the lane only holds the faults of a control plane that has no node.
    pub is_placeholder: bool,
    pub bands: Vec<Span<Band>>,
    pub pods: Vec<Stay>,
}

#[derive(Clone, Debug)]
pub struct Band {
    pub kind: BandKind,
    pub label: String,
    /// The node was already in this state when the scenario began.
    pub standing: bool,
    /// For a fault: how it would show in Kubernetes.
    pub symptom: Option<Symptom>,
}

/// In ascending order of severity.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum BandKind {
    Taint,
    Cordon,
    Fault,
    NotReady,
    /// Deleted, or not yet added.
    #[serde(rename = "deleted")]
    Absent,
}

/// One pod's time in one lane.
pub struct Stay {
    pub pod: String,
    pub workload: Option<String>,
    /// One after the other, and at least one.
    pub states: Vec<Span<String>>,
    pub deleted: bool,
}

/// The samples that hold at `from` or later. Of several at one instant, all count.
pub fn samples_from(samples: &[Sample], from: Duration) -> &[Sample] {
    &samples[samples.partition_point(|sample| sample.at < from).saturating_sub(1)..]
}

/// The fewest ready replicas after the workload first had all that it wanted.
pub fn lowest(samples: &[Sample]) -> Option<usize> {
    let settled = samples.iter().skip_while(|sample| sample.desired == 0 || sample.ready < sample.desired);
    settled.map(|sample| sample.ready).min()
}

impl Band {
    /// Without the prefix that all of the node controller's taints share.
    pub fn short_label(&self) -> &str {
        self.label.trim_start_matches("node.kubernetes.io/")
    }
}

impl Stay {
    pub fn from(&self) -> Duration {
        self.states.first().map_or(Duration::ZERO, |state| state.from)
    }

    pub fn to(&self) -> Duration {
        self.states.last().map_or(Duration::ZERO, |state| state.to)
    }

    /// Whether anything happened to it but starting and staying ready.
    pub fn is_eventful(&self) -> bool {
        self.deleted || self.states.iter().position(|state| state.what == "ready") != Some(self.states.len() - 1)
    }
}

impl Lane {
    /// The bands that began during the scenario.
    pub fn changes(&self) -> impl Iterator<Item = &Span<Band>> {
        self.bands.iter().filter(|band| !band.what.standing)
    }

    pub fn has_changed(&self) -> bool {
        self.changes().next().is_some()
    }

    /// `worker-2 (victim)`.
    pub fn label(&self) -> String {
        let name = &self.node.name;
        self.node.alias.as_ref().map_or_else(|| name.clone(), |alias| format!("{name} ({alias})"))
    }
}

impl Timeline {
    /// The `most` lanes in which most happened, and the others; both in their usual order.
    pub fn foreground(&self, most: usize) -> (Vec<&Lane>, Vec<&Lane>) {
        let interest = |lane: &Lane| {
            let gravest = lane.changes().map(|band| band.what.kind).max();
            let eventful = lane.pods.iter().any(Stay::is_eventful);
            (lane.node.alias.is_some(), gravest, eventful, lane.pods.iter().map(Stay::from).max())
        };
        let mut ranked: Vec<usize> = (0..self.lanes.len()).collect();
        ranked.order_by_key(|index| Reverse(interest(&self.lanes[*index])));
        let (front, back) = ranked.split_at_mut(most.min(self.lanes.len()));
        let lanes = |indices: &mut [usize]| {
            indices.order();
            indices.iter().map(|index| &self.lanes[*index]).collect()
        };
        (lanes(front), lanes(back))
    }

    /// Those that end short of replicas first, then those that lost some on the way.
    pub fn workloads(&self) -> Vec<(&String, &Availability)> {
        let mut workloads: Vec<_> = self.replicas.iter().collect();
        workloads.order_by_key(|(_, samples)| {
            let last = samples.last().copied().unwrap_or_default();
            (last.ready >= last.desired, lowest(samples) >= Some(last.desired))
        });
        workloads
    }

    /// How many of the nodes were Ready, over time.
    pub fn ready_nodes(&self) -> Vec<Sample> {
        let outages =
            self.lanes.iter().flat_map(|lane| &lane.bands).filter(|band| band.what.kind >= BandKind::NotReady);
        // The time, and the change in the Ready nodes and in those that exist.
        let turns_of = |band: &Span<Band>| {
            let nodes = isize::from(band.what.kind == BandKind::Absent);
            [(band.from, -1, -nodes), (band.to, 1, nodes)]
        };
        let mut turns: Vec<_> = outages.flat_map(turns_of).filter(|(at, ..)| *at < self.end).collect();
        turns.order_by_key(|(at, ..)| *at);
        let all = self.lanes.iter().filter(|lane| !lane.is_placeholder).count() as isize;
        let (mut ready, mut desired, mut samples) = (all, all, Vec::<Sample>::new());
        for (at, of_ready, of_nodes) in [(Duration::ZERO, 0, 0)].into_iter().chain(turns) {
            (ready, desired) = (ready + of_ready, desired + of_nodes);
            samples.pop_if(|last| last.at == at);
            samples.push(Sample { at, ready: ready.max(0).unsigned_abs(), desired: desired.unsigned_abs() });
        }
        samples
    }

    /// How far along `at` is, from 0 to 1.
    pub fn share(&self, at: Duration) -> f64 {
        if self.end.is_zero() { 0.0 } else { at.div_duration_f64(self.end).min(1.0) }
    }
}
