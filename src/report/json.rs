//! The `--json` report.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;
use serde_json::Value;

use super::{
    record::{Heading, Record, Run, Step},
    remarks::{Remark, Sort},
};
use crate::event::{Event, Outcome, as_seconds};

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Report<'a> {
    format: u32,
    /// Whether every planned run is among `scenarios`.
    complete: bool,
    scenarios: Vec<Scenario<'a>>,
}

#[derive(Serialize)]
struct Scenario<'a> {
    #[serde(flatten)]
    heading: &'a Heading,
    #[serde(flatten)]
    outcome: &'a Outcome,
    warnings: Vec<Remark<'a>>,
    assumptions: Vec<Remark<'a>>,
    losses: Vec<Remark<'a>>,
    steps: Vec<Step>,
    saved: BTreeMap<&'a str, &'a Value>,
    timeline: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(serialize_with = "as_seconds")]
    at: Duration,
    #[serde(flatten)]
    event: &'a Event,
}

fn scenario(run: &Run) -> Scenario<'_> {
    let (mut saved, mut timeline) = (BTreeMap::new(), vec![]);
    for (at, event) in &run.events {
        match event {
            Event::Saved { name, value } => drop(saved.insert(name.as_str(), value)),
            Event::Script { .. } | Event::Inventory(_) | Event::Episode(_) => {}
            _ => timeline.push(Entry { at: *at, event }),
        }
    }
    let [warnings, assumptions, losses] = [Sort::Warning, Sort::Assumption, Sort::Loss]
        .map(|sort| run.remarks().filter(|remark| remark.sort == sort).collect());
    Scenario {
        heading: &run.heading,
        outcome: &run.outcome,
        warnings,
        assumptions,
        losses,
        steps: run.steps(),
        saved,
        timeline,
    }
}

pub fn render(record: &Record) -> String {
    let complete = record.ending.as_ref().is_some_and(|ending| ending.unstarted == 0);
    let report = Report { format: FORMAT, complete, scenarios: record.runs.iter().map(scenario).collect() };
    // Straight to text: as a tree, a large cluster's timeline would take ten times the memory.
    serde_json::to_string_pretty(&report).expect("its maps have string keys") + "\n"
}
