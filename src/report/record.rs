//! The events of a suite, sorted into runs of scenarios. The reports that are written at the end read this.

use std::time::Duration;

use serde::Serialize;

use super::{diagnostic, remarks::Remark};
use crate::{
    base::{
        Order, duration,
        text::{count, first_few},
    },
    event::{Event, Outcome, Recording, Status, as_seconds},
};

#[derive(Default)]
pub struct Record {
    pub(super) runs: Vec<Run>,
    /// The scenario under way.
    current: Option<(Heading, Vec<(Duration, Event)>)>,
    /// Absent until the suite is over.
    pub(super) ending: Option<Ending>,
}

#[derive(Clone, Copy)]
pub(super) struct Ending {
    pub unstarted: usize,
    pub wall_time: Duration,
}

/// What ran.
#[derive(Default, Serialize)]
pub(super) struct Heading {
    pub path: String,
    pub title: String,
    pub tags: Vec<String>,
    pub backend: String,
    pub kubernetes: String,
    pub seed: u64,
}

/// One finished run of one scenario.
pub(super) struct Run {
    pub heading: Heading,
    pub events: Vec<(Duration, Event)>,
    pub outcome: Outcome,
    /// It is an episode of an exploration, whose findings count working pods.
    pub is_episode: bool,
}

#[derive(Serialize)]
pub(super) struct Step {
    pub title: String,
    pub status: Status,
    pub depth: usize,
    #[serde(serialize_with = "as_seconds")]
    pub at: Duration,
    #[serde(serialize_with = "as_seconds")]
    pub cluster_seconds: Duration,
}

impl Record {
    /// Each scenario's events must come together, from its start to its finish.
    pub fn add(&mut self, at: Duration, event: &Event) {
        match (event.clone(), &mut self.current) {
            (Event::Started { path, title, tags, backend, kubernetes, seed, .. }, current) => {
                *current = Some((Heading { path, title, tags, backend, kubernetes, seed }, vec![]));
            }
            (Event::Finished(outcome), current) => {
                self.runs.extend(current.take().map(|(heading, events)| Run {
                    heading,
                    events,
                    outcome,
                    is_episode: false,
                }));
            }
            (Event::Progress { .. } | Event::Procedure(_), _) | (_, None) => {}
            (Event::Secrets(secrets), Some((heading, events))) => {
                heading.title = secrets.hidden(&heading.title);
                events.iter_mut().for_each(|(_, event)| secrets.hide_in_event(event));
            }
            (event, Some((heading, events))) => {
                if let Event::ClusterReady { kubernetes, .. } = &event {
                    heading.kubernetes.clone_from(kubernetes);
                }
                events.push((at, event));
            }
        }
    }

    /// `unstarted` scenarios were left out after a signal or a failure.
    pub fn close(&mut self, unstarted: usize, wall_time: Duration) {
        self.ending = Some(Ending { unstarted, wall_time });
    }

    /// For a scenario that ran several times in one setting, which time this was. Each round has the next seed.
    pub(super) fn round_of(&self, run: &Run) -> Option<usize> {
        let same = self.runs.iter().map(|other| &other.heading).filter(|other| {
            let heading = &run.heading;
            (&other.path, &other.backend, &other.kubernetes) == (&heading.path, &heading.backend, &heading.kubernetes)
        });
        let mut rounds: Vec<&Heading> = same.collect();
        rounds.order_by_key(|heading| heading.seed);
        let index = rounds.iter().position(|heading| std::ptr::eq(*heading, &run.heading))?;
        (rounds.len() > 1).then_some(index + 1)
    }

    /// Errors and failures first, and otherwise as they ran.
    pub(super) fn worst_first(&self) -> Vec<&Run> {
        let mut runs: Vec<&Run> = self.runs.iter().collect();
        runs.order_by_key(|run| !run.went_wrong());
        runs
    }

    pub(super) fn count(&self, status: Status) -> usize {
        self.runs.iter().filter(|run| run.outcome.status == status).count()
    }

    pub(super) fn unstarted(&self) -> usize {
        self.ending.map_or(0, |ending| ending.unstarted)
    }

    pub(super) fn cluster_time(&self) -> Duration {
        self.runs.iter().map(|run| run.outcome.cluster_time).sum()
    }

    /// How the suite went as a whole, and that in words.
    pub(super) fn verdict(&self) -> (Status, String) {
        let (passed, wrong) = (self.count(Status::Passed), self.runs.iter().filter(|run| run.went_wrong()).count());
        let planned = count(self.runs.len() + self.unstarted(), "scenario");
        match (wrong, passed) {
            _ if self.ending.is_none() => (Status::Error, "The run has not finished".into()),
            (1.., _) => (Status::Failed, format!("{wrong} of {planned} failed")),
            _ if self.unstarted() > 0 => (Status::Error, format!("Stopped after {} of {planned}", self.runs.len())),
            (0, 0) => (Status::Skipped, "Nothing ran".into()),
            _ => (Status::Passed, format!("{passed} of {planned} passed")),
        }
    }
}

impl Run {
    /// A failed episode, for its timeline.
    pub fn of_episode(recording: &Recording) -> Self {
        let outcome = Outcome { status: Status::Failed, ..Outcome::new(vec![], Duration::ZERO, recording.length) };
        Self { heading: Heading::default(), events: recording.events.clone(), outcome, is_episode: true }
    }

    /// The episode in which `explore()` saw it fail.
    pub fn episode(&self) -> Option<Self> {
        self.events.iter().find_map(|(_, event)| match event {
            Event::Episode(recording) => Some(Self::of_episode(recording)),
            _ => None,
        })
    }

    pub fn went_wrong(&self) -> bool {
        matches!(self.outcome.status, Status::Failed | Status::Error)
    }

    /// `local 1.34.3`.
    pub fn setting(&self) -> String {
        format!("{} {}", self.heading.backend, self.heading.kubernetes)
    }

    /// The errors as the terminal shows them, without colours.
    pub fn diagnostics(&self) -> String {
        self.outcome.errors.iter().map(diagnostic::plain).collect::<Vec<_>>().join("\n\n")
    }

    /// In the order in which they began.
    pub fn steps(&self) -> Vec<Step> {
        let (mut steps, mut open) = (Vec::<Step>::new(), vec![]);
        for (at, event) in &self.events {
            match event {
                Event::StepStarted { title, .. } => {
                    let (title, depth) = (title.clone(), open.len());
                    open.push(steps.len());
                    steps.push(Step { title, status: Status::Failed, depth, at: *at, cluster_seconds: Duration::ZERO });
                }
                Event::StepFinished { passed, seconds, .. } => {
                    let Some(index) = open.pop() else { continue };
                    steps[index].status = if *passed { Status::Passed } else { Status::Failed };
                    steps[index].cluster_seconds = *seconds;
                }
                _ => {}
            }
        }
        steps
    }

    /// What the script did and said, in order.
    pub fn log(&self) -> Vec<LogEntry> {
        let entries = self.events.iter().filter_map(|(at, event)| {
            let (kind, text) = match event {
                Event::StepStarted { title, .. } => ("step", title.clone()),
                Event::Change { description, .. } => ("change", description.clone()),
                Event::Check { description, .. } => ("check", description.clone()),
                Event::Controller { name } => ("change", format!("start the controller {name}")),
                Event::Scaling { description, .. } => ("autoscaler", description.clone()),
                Event::Note { text } => ("note", text.clone()),
                Event::Print { text } => ("print", text.clone()),
                Event::SnapshotWritten { path } => ("wrote", path.clone()),
                Event::RolledBack { undone, irreversible, .. } => ("rollback", rollback_text(undone, irreversible)),
                other => Remark::of(other).map(|remark| (remark.sort.word(), remark.text()))?,
            };
            Some(LogEntry { at: *at, time: duration::format(*at), kind, text })
        });
        entries.collect()
    }
}

#[derive(Serialize)]
pub(super) struct LogEntry {
    #[serde(skip)]
    pub at: Duration,
    pub time: String,
    pub kind: &'static str,
    pub text: String,
}

pub(super) fn rollback_text(undone: &[String], irreversible: &[String]) -> String {
    const NAMED: usize = 3;
    let line = format!("rolled back {}", count(undone.len(), "change"));
    match irreversible.len() {
        0 => line,
        _ => format!("{line}; cannot be undone: {}", first_few(irreversible, NAMED)),
    }
}
