//! A timeline laid out for the page: the axis, steps, markers, lanes and replica curves.

use std::{fmt::Write, time::Duration};

use serde::Serialize;
use serde_json::json;

use super::lanes::{FullLane, Rows, ThinLane, bar, percent};
use crate::{
    base::{Order, duration::format, text::shorten},
    event::availability::Sample,
    k8s::Json,
    report::{
        record::{LogEntry, Run},
        timeline::{Span, Timeline, lowest},
    },
};

/// The other nodes get thin lanes, folded away.
const MOST_FULL_LANES: usize = 12;
const MOST_CURVES: usize = 12;
/// How many entries one marker lists.
const MOST_LISTED: usize = 8;
const ZOOMS: [u32; 3] = [1, 4, 16];
/// At most, in the width of the page.
const TICKS: u32 = 9;
const ROUND_SECONDS: [f64; 19] = [
    0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0, 7200.0, 21_600.0,
    43_200.0,
];

#[derive(Serialize)]
pub struct Chart {
    axes: Vec<Axis>,
    steps: Rows,
    changes: Vec<Marker>,
    checks: Vec<Marker>,
    went_wrong: bool,
    lanes: Vec<FullLane>,
    thin_lanes: Vec<ThinLane>,
    thin_lanes_changed: usize,
    curves: Vec<Curve>,
    curves_left_out: usize,
}

#[derive(Serialize)]
struct Axis {
    zoom: u32,
    /// In percent.
    spacing: f64,
    ticks: Vec<Marker>,
}

#[derive(Serialize)]
struct Marker {
    left: f64,
    text: String,
}

#[derive(Serialize)]
struct Curve {
    name: String,
    /// SVG paths in a box of 100 by 100.
    ready: String,
    desired: String,
    last_ready: usize,
    last_desired: usize,
    lowest: Option<usize>,
}

fn axis(timeline: &Timeline, zoom: u32) -> Axis {
    let least = (timeline.end / (TICKS * zoom)).as_secs_f64();
    let whole_days = (least / 86_400.0).ceil() * 86_400.0;
    let spacing =
        Duration::from_secs_f64(ROUND_SECONDS.into_iter().find(|round| *round >= least).unwrap_or(whole_days));
    // A label needs room to the right of its tick.
    let times = (0..).map(|index| spacing * index).take_while(|at| at.is_zero() || *at + spacing / 3 < timeline.end);
    Axis {
        zoom,
        spacing: 100.0 * spacing.div_duration_f64(timeline.end),
        ticks: times.map(|at| Marker { left: percent(timeline, at), text: format(at) }).collect(),
    }
}

/// Entries too close to tell apart at any zoom share a marker.
fn markers(timeline: &Timeline, log: &[LogEntry], kinds: &[&str]) -> Vec<Marker> {
    let entries: Vec<&LogEntry> =
        log.iter().filter(|entry| kinds.contains(&entry.kind) && entry.at <= timeline.end).collect();
    let slot = |entry: &LogEntry| (timeline.share(entry.at) * 1000.0) as u32;
    let marker = |group: &[&LogEntry]| {
        let listed =
            group.iter().take(MOST_LISTED).map(|entry| format!("{}  {}", entry.time, shorten(&entry.text, 200)));
        let more = (group.len() > MOST_LISTED).then(|| format!("… and {} more", group.len() - MOST_LISTED));
        Marker { left: percent(timeline, group[0].at), text: listed.chain(more).collect::<Vec<_>>().join("\n") }
    };
    entries.chunk_by(|a, b| slot(a) == slot(b)).map(marker).collect()
}

fn steps(run: &Run, timeline: &Timeline) -> Rows {
    let mut rows = Rows::default();
    for step in run.steps() {
        let span = Span { from: step.at, to: step.at + step.cluster_seconds, what: () };
        let class = format!("step-{}", json!(step.status).text());
        rows.extend(step.depth, [bar(timeline, &span, &class, &step.title, &step.title)]);
    }
    rows
}

/// A staircase from the bottom left corner. Where samples crowd, it keeps their lowest and their last.
fn staircase(timeline: &Timeline, samples: &[Sample], top: usize, value: fn(&Sample) -> usize) -> String {
    let x = |sample: &Sample| (timeline.share(sample.at) * 10_000.0).round() / 100.0;
    let (mut path, mut height) = (String::from("M0 100"), 0);
    for crowd in samples.chunk_by(|a, b| x(a) == x(b)) {
        for next in crowd.iter().map(value).min().into_iter().chain(crowd.last().map(value)) {
            if std::mem::replace(&mut height, next) != next {
                let _ = write!(path, "H{}V{:.1}", x(&crowd[0]), 100.0 - 100.0 * next as f64 / top as f64);
            }
        }
    }
    path + "H100"
}

fn curve(timeline: &Timeline, name: &str, samples: &[Sample]) -> Curve {
    let top = samples.iter().map(|sample| sample.ready.max(sample.desired)).max().unwrap_or(1);
    let last = samples.last().copied().unwrap_or_default();
    Curve {
        name: name.into(),
        ready: staircase(timeline, samples, top, |sample| sample.ready),
        desired: staircase(timeline, samples, top, |sample| sample.desired),
        last_ready: last.ready,
        last_desired: last.desired,
        lowest: lowest(samples),
    }
}

impl Chart {
    /// Nothing for a run without a cluster.
    pub fn of(run: &Run, timeline: &Timeline) -> Option<Self> {
        if timeline.lanes.is_empty() || timeline.end.is_zero() {
            return None;
        }
        let (log, workloads) = (run.log(), timeline.workloads());
        let (front, mut back) = timeline.foreground(MOST_FULL_LANES);
        back.order_by_key(|lane| !lane.has_changed());
        let nodes = (!back.is_empty()).then(|| curve(timeline, "nodes", &timeline.ready_nodes()));
        let replicas = workloads.iter().take(MOST_CURVES).map(|(name, samples)| curve(timeline, name, samples));
        let waiting = Some(&timeline.unscheduled).filter(|pods| !pods.is_empty());
        let waiting = waiting.map(|pods| FullLane::of_pods(timeline, "unscheduled", pods));
        Some(Self {
            axes: ZOOMS.map(|zoom| axis(timeline, zoom)).into(),
            steps: steps(run, timeline),
            changes: markers(timeline, &log, &["change", "rollback"]),
            checks: markers(timeline, &log, &["check"]),
            went_wrong: run.went_wrong(),
            lanes: front.into_iter().map(|lane| FullLane::of(timeline, lane)).chain(waiting).collect(),
            thin_lanes_changed: back.partition_point(|lane| lane.has_changed()),
            thin_lanes: back.into_iter().map(|lane| ThinLane::of(timeline, lane)).collect(),
            curves: nodes.into_iter().chain(replicas).collect(),
            curves_left_out: workloads.len().saturating_sub(MOST_CURVES),
        })
    }
}
