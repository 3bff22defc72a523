//! The `--json` report.

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::model::event::{Event, Outcome, Status, as_seconds};

const FORMAT: u32 = 1;

#[derive(Default)]
pub struct JsonReport {
    scenarios: Vec<Scenario>,
    /// The steps that have begun and not ended, as indices.
    open_steps: Vec<usize>,
}

#[derive(Default, Serialize)]
struct Scenario {
    path: String,
    title: String,
    tags: Vec<String>,
    backend: String,
    kubernetes: String,
    seed: u64,
    #[serde(flatten)]
    outcome: Option<Outcome>,
    steps: Vec<Step>,
    saved: Map<String, Value>,
    timeline: Vec<Entry>,
}

#[derive(Serialize)]
struct Step {
    title: String,
    status: Status,
    depth: usize,
    #[serde(serialize_with = "as_seconds")]
    at: Duration,
    #[serde(serialize_with = "as_seconds")]
    cluster_seconds: Duration,
}

#[derive(Serialize)]
struct Entry {
    #[serde(serialize_with = "as_seconds")]
    at: Duration,
    #[serde(flatten)]
    event: Event,
}

impl JsonReport {
    pub fn record(&mut self, at: Duration, event: &Event) {
        if let Event::Started { path, title, tags, backend, kubernetes, seed } = event.clone() {
            self.open_steps.clear();
            return self.scenarios.push(Scenario {
                path,
                title,
                tags,
                backend,
                kubernetes,
                seed,
                ..Scenario::default()
            });
        }
        let Some(scenario) = self.scenarios.last_mut() else { return };
        match event {
            Event::Progress { .. } | Event::Procedure { .. } => return,
            Event::Finished(outcome) => return scenario.outcome = Some(outcome.clone()),
            Event::Saved { name, value } => return drop(scenario.saved.insert(name.clone(), value.clone())),
            Event::ClusterReady { kubernetes, .. } => scenario.kubernetes.clone_from(kubernetes),
            Event::StepStarted { title } => {
                let depth = self.open_steps.len();
                self.open_steps.push(scenario.steps.len());
                scenario.steps.push(Step {
                    title: title.clone(),
                    status: Status::Failed,
                    depth,
                    at,
                    cluster_seconds: Duration::ZERO,
                });
            }
            Event::StepFinished { passed, seconds, .. } => {
                if let Some(step) = self.open_steps.pop().and_then(|index| scenario.steps.get_mut(index)) {
                    (step.status, step.cluster_seconds) =
                        (if *passed { Status::Passed } else { Status::Failed }, *seconds);
                }
            }
            _ => {}
        }
        scenario.timeline.push(Entry { at, event: event.clone() });
    }

    pub fn text(&self) -> String {
        format!("{:#}\n", json!({ "format": FORMAT, "scenarios": self.scenarios }))
    }
}
