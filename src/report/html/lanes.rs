//! The lanes of a chart: bars, placed in time and packed into rows.

use std::time::Duration;

use serde::Serialize;
use serde_json::json;

use crate::{
    base::{Order, duration::format},
    k8s::Json,
    report::timeline::{Band, Lane, Span, Stay, Timeline},
};

/// With more rows than this, a lane's pods are drawn thin and without names.
const MOST_NAMED_ROWS: usize = 8;
const MOST_BARS: usize = 120;
/// In a node's thin lane, later states are drawn over earlier ones.
const BY_GRAVITY: [&str; 6] = ["succeeded", "ready", "pending", "unready", "terminating", "failed"];

#[derive(Serialize)]
pub struct Bar {
    /// In percent of the chart's width.
    left: f64,
    width: f64,
    row: usize,
    class: String,
    label: String,
    tip: String,
}

/// Bars in as few rows as keep them apart.
#[derive(Default, Serialize)]
pub struct Rows {
    rows: usize,
    bars: Vec<Bar>,
    left_out: usize,
}

pub fn percent(timeline: &Timeline, at: Duration) -> f64 {
    (timeline.share(at) * 100_000.0).round() / 1000.0
}

pub fn bar<T>(timeline: &Timeline, span: &Span<T>, class: &str, label: &str, about: &str) -> Bar {
    let lasted = span.to.saturating_sub(span.from);
    Bar {
        left: percent(timeline, span.from),
        width: percent(timeline, lasted),
        row: 0,
        class: class.into(),
        label: label.into(),
        tip: format!("{about}\n{} to {} ({})", format(span.from), format(span.to), format(lasted)),
    }
}

impl Rows {
    /// The bars of a group follow one another and share a row. Groups come in the order of their start.
    fn packed(groups: impl Iterator<Item = Vec<Bar>>) -> Self {
        let (mut packed, mut ends) = (Self::default(), Vec::<f64>::new());
        for group in groups {
            let (Some(first), Some(last)) = (group.first(), group.last()) else { continue };
            let row = ends.iter().position(|end| *end < first.left).unwrap_or(ends.len());
            ends.resize(ends.len().max(row + 1), 0.0);
            ends[row] = last.left + last.width;
            packed.extend(row, group);
        }
        packed
    }

    pub fn extend(&mut self, row: usize, bars: impl IntoIterator<Item = Bar>) {
        self.rows = self.rows.max(row + 1);
        self.bars.extend(bars.into_iter().map(|bar| Bar { row, ..bar }));
    }
}

fn band_bar(timeline: &Timeline, band: &Span<Band>) -> Bar {
    let Band { kind, label, standing, .. } = &band.what;
    let class = if *standing { "standing".into() } else { json!(kind).text().to_owned() };
    bar(timeline, band, &class, band.what.short_label(), label)
}

/// The longest state carries the pod's name.
fn pod_bars(timeline: &Timeline, stay: &Stay) -> Vec<Bar> {
    let longest = stay.states.iter().map(|state| state.to - state.from).max();
    let state_bar = |state: &Span<String>| {
        let label = if Some(state.to - state.from) == longest { &stay.pod } else { &state.what };
        bar(timeline, state, &state.what, label, &format!("{} {}", stay.pod, state.what))
    };
    stay.states.iter().map(state_bar).collect()
}

/// If there are too many pods, keeps those to which something happened, and of those the latest.
fn pod_rows(timeline: &Timeline, pods: &[Stay]) -> Rows {
    let mut shown: Vec<&Stay> = pods.iter().collect();
    shown.order_by_key(|stay| stay.is_eventful());
    let left_out = shown.drain(..shown.len().saturating_sub(MOST_BARS)).count();
    shown.order_by_key(|stay| stay.from());
    Rows { left_out, ..Rows::packed(shown.into_iter().map(|stay| pod_bars(timeline, stay))) }
}

#[derive(Serialize)]
pub struct FullLane {
    name: String,
    alias: Option<String>,
    zone: Option<String>,
    bands: Rows,
    pods: Rows,
    is_dense: bool,
}

impl FullLane {
    pub fn of(timeline: &Timeline, lane: &Lane) -> Self {
        let left_out = lane.bands.len().saturating_sub(MOST_BARS);
        let bands = Rows::packed(lane.bands[left_out..].iter().map(|band| vec![band_bar(timeline, band)]));
        Self {
            alias: lane.node.alias.clone(),
            zone: lane.node.zone.clone(),
            bands: Rows { left_out, ..bands },
            ..Self::of_pods(timeline, &lane.node.name, &lane.pods)
        }
    }

    pub fn of_pods(timeline: &Timeline, name: &str, pods: &[Stay]) -> Self {
        let pods = pod_rows(timeline, pods);
        let is_dense = pods.rows > MOST_NAMED_ROWS;
        Self { name: name.into(), alias: None, zone: None, bands: Rows::default(), pods, is_dense }
    }
}

/// A node in two thin rows: its bands, and for each state the times at which any of its pods was in it.
#[derive(Serialize)]
pub struct ThinLane {
    name: String,
    bars: Rows,
}

impl ThinLane {
    pub fn of(timeline: &Timeline, lane: &Lane) -> Self {
        let mut bars = Rows::default();
        let mut bands: Vec<_> = lane.changes().collect();
        bands.order_by_key(|band| band.what.kind);
        bars.extend(0, bands.into_iter().map(|band| band_bar(timeline, band)));
        for state in BY_GRAVITY {
            let mut spans: Vec<_> =
                lane.pods.iter().flat_map(|stay| &stay.states).filter(|span| span.what == state).cloned().collect();
            spans.order_by_key(|span| span.from);
            spans.dedup_by(|next, merged| {
                let overlaps = next.from <= merged.to;
                if overlaps {
                    merged.to = merged.to.max(next.to);
                }
                overlaps
            });
            bars.extend(1, spans.iter().map(|span| bar(timeline, span, state, "", &format!("pods {state}"))));
        }
        Self { name: lane.label(), bars }
    }
}
