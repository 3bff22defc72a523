//! What the scenario did to nodes and pods, and how long the cluster took to react.

use std::{collections::BTreeMap, fmt, time::Duration};

use super::{Band, BandKind, Lane, Span, Stay, Timeline, samples_from};
use crate::{
    action::fault::kill,
    base::{Order, duration, text::count},
    event::Symptom,
};

/// The same thing done to several nodes within this time is one disruption.
const TOGETHER: Duration = Duration::from_secs(2);

pub struct Disruption {
    /// `partition on worker-2`.
    pub cause: String,
    pub at: Duration,
    /// Until the control plane marked one of the nodes.
    pub detect: Measure,
    /// Until the first pod had to leave them.
    pub evict: Measure,
    /// Until every workload that lost a ready pod there had made up for it.
    pub recover: Measure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Measure {
    After(Duration),
    /// It did not happen during the observed period.
    Never,
    /// There was nothing to detect, or nothing to recover from.
    Needless,
}

impl fmt::Display for Measure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::After(time) => f.write_str(&duration::format(*time)),
            Self::Never => f.write_str("not seen"),
            Self::Needless => f.write_str("–"),
        }
    }
}

/// A node, and the band that disrupts it.
type Hit<'a> = (&'a Lane, &'a Span<Band>);

fn is_cause(band: &Band) -> bool {
    // The node controller's own taints are a reaction to a fault, not a cause.
    let is_answer = ["node.kubernetes.io/unreachable:", "node.kubernetes.io/not-ready:"]
        .iter()
        .any(|key| band.label.starts_with(key));
    match band.kind {
        BandKind::Fault | BandKind::Cordon | BandKind::Absent => true,
        BandKind::Taint => band.label.ends_with(":NoExecute") && !is_answer,
        BandKind::NotReady => false,
    }
}

/// A machine that is terminated once its Node is gone disrupts nothing more.
fn is_after_deletion((lane, cause): &Hit) -> bool {
    let is_gone = |band: &Span<Band>| band.what.kind == BandKind::Absent && (band.from..=band.to).contains(&cause.from);
    cause.what.kind == BandKind::Fault && lane.bands.iter().filter(|band| !band.from.is_zero()).any(is_gone)
}

fn during(cause: &Span<Band>, at: &Duration) -> bool {
    let end = if is_of_pod(cause) { cause.to + kill::REPORT_TIMEOUT } else { cause.to };
    (cause.from..=end).contains(at)
}

fn is_of_pod(cause: &Span<Band>) -> bool {
    matches!(cause.what.symptom, Some(Symptom::PodNotReady(_)))
}

/// The pods on the node that the disruption can affect.
fn victims<'a>((lane, cause): &Hit<'a>) -> impl Iterator<Item = &'a Stay> {
    lane.pods.iter().filter(|stay| match &cause.what.symptom {
        Some(Symptom::PodNotReady(pod)) => stay.pod == *pod,
        symptom => *symptom != Some(Symptom::None),
    })
}

fn detected(hit @ (lane, cause): &Hit) -> Option<Duration> {
    if is_of_pod(cause) {
        return victims(hit).flat_map(losses).find(|at| during(cause, at));
    }
    let is_sign = |band: &Band| match cause.what.symptom {
        Some(Symptom::NodePressure(pressure)) => band.label == pressure.taint().to_string(),
        _ => band.kind == BandKind::NotReady,
    };
    lane.changes().filter(|band| is_sign(&band.what)).map(|band| band.from).find(|at| during(cause, at))
}

fn evicted(hit @ (_, cause): &Hit) -> Option<Duration> {
    let left = |stay: &Stay| {
        let ending = stay.states.iter().find(|state| matches!(&*state.what, "terminating" | "failed"));
        ending.map(|state| state.from).or(stay.deleted.then(|| stay.to()))
    };
    victims(hit).filter_map(left).filter(|at| during(cause, at)).min()
}

/// When the pod stopped being ready, each time that it did.
fn losses(stay: &Stay) -> impl Iterator<Item = Duration> {
    let ended = &stay.states[..stay.states.len() - usize::from(!stay.deleted)];
    ended.iter().filter(|state| state.what == "ready").map(|state| state.to)
}

impl Timeline {
    pub fn disruptions(&self) -> Vec<Disruption> {
        let causes = self.lanes.iter().flat_map(|lane| lane.changes().map(move |band| (lane, band)));
        let mut hits: Vec<Hit> = causes.filter(|hit| is_cause(&hit.1.what) && !is_after_deletion(hit)).collect();
        hits.order_by_key(|(_, band)| band.from);
        let together =
            |(_, a): &Hit, (_, b): &Hit| a.what.label == b.what.label && b.from - a.from <= TOGETHER && b.from <= a.to;
        hits.chunk_by(together).filter_map(|group| self.measure(group)).collect()
    }

    /// A fault always counts; a taint or cordon only if it moved a pod.
    fn measure(&self, group: &[Hit]) -> Option<Disruption> {
        let (lane, first) = group.first()?;
        let (at, is_fault) = (first.from, first.what.kind == BandKind::Fault);
        let since = |time: Option<Duration>| time.map_or(Measure::Never, |time| Measure::After(time - at));
        let is_visible = is_fault && first.what.symptom != Some(Symptom::None);
        let is_of_node = !is_fault || (is_visible && !is_of_pod(first));
        let evict = if is_of_node { since(group.iter().filter_map(evicted).min()) } else { Measure::Needless };
        let nodes = if group.len() == 1 { lane.label() } else { count(group.len(), "node") };
        (is_fault || evict != Measure::Never).then(|| Disruption {
            cause: match first.what.kind {
                BandKind::Cordon | BandKind::Absent => format!("{nodes} {}", first.what.label),
                _ if is_of_node => format!("{} on {nodes}", first.what.label),
                _ => first.what.label.clone(),
            },
            at,
            detect: if is_visible { since(group.iter().filter_map(detected).min()) } else { Measure::Needless },
            evict,
            recover: self.recovery(group, at),
        })
    }

    fn recovery(&self, group: &[Hit], start: Duration) -> Measure {
        let mut last_losses = BTreeMap::<&String, Duration>::new();
        for hit @ (_, cause) in group {
            for stay in victims(hit) {
                let lost = losses(stay).filter(|at| during(cause, at)).last();
                let Some((workload, lost)) = stay.workload.as_ref().zip(lost) else { continue };
                last_losses.entry(workload).and_modify(|last| *last = lost.max(*last)).or_insert(lost);
            }
        }
        let recoveries = last_losses.iter().filter_map(|(workload, lost)| {
            let samples = self.replicas.get(*workload)?;
            let ready_before = |at| samples_from(samples, at).first().map_or(0, |sample| sample.ready);
            // The workload may still have been recovering from an earlier disruption at `start`.
            let before = ready_before(start).max(ready_before(*lost)).max(1);
            Some(samples.recovered_at(*lost, before))
        });
        match recoveries.collect::<Option<Vec<_>>>().map(|times| times.into_iter().max()) {
            Some(Some(last)) => Measure::After(last.saturating_sub(start)),
            Some(None) => Measure::Needless,
            None => Measure::Never,
        }
    }
}
