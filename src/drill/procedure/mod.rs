//! Taking down a run as a [`Procedure`], from which runbooks and change records are written.

mod actions;
mod checks;
mod criterion;
mod origin;
mod picks;
mod probes;
mod reversal;

mod state;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

pub use checks::{Evidence, Reading};
pub use origin::Origin;
use serde_json::json;

use super::{Drill, live::Live};
use crate::{
    clock::lock,
    cluster::Request,
    model::{
        Json,
        event::Event,
        kind::SELF_REVIEW,
        procedure::{Act, Entry, MOST_ENTRIES, Procedure, Setting},
    },
};

/// What has been taken down so far.
#[derive(Default)]
pub(super) struct Notes {
    purpose: Vec<String>,
    entries: Vec<Entry>,
    cast: origin::Cast,
    /// The undo of each change, with what became of it.
    debts: Vec<reversal::Debt>,

    /// The entry that stands for the changes now being made, as a drain does for its evictions.
    umbrella: Option<usize>,
    /// What the condition that held last had read. Most are never asked for.
    evidence: Option<Box<dyn FnOnce() -> Evidence + Send>>,

    rolled_back: Vec<String>,
}

pub(super) type SharedNotes = Arc<Mutex<Notes>>;

/// Writes the notes while the view stands still.
struct Scribe<'a> {
    drill: &'a Drill,
    live: &'a Live,
    notes: &'a mut Notes,
}

impl Notes {
    /// One entry past the limit is kept, to show that it was passed.
    fn add(&mut self, at: Duration, act: Act) {
        if self.entries.len() <= MOST_ENTRIES {
            self.entries.push(Entry { at, act });
        }
    }

    /// The entries that create objects, and before a first step also those that adjust what they created.
    fn fixture(&self) -> usize {
        let (mut created, mut first_edit) = (vec![], None);
        let first_use = self.cast.first_use().unwrap_or(usize::MAX);
        for (index, entry) in self.entries.iter().enumerate() {
            match &entry.act {
                Act::Step(_) => return index,
                Act::Do(action) if index < first_use && action.creates => created.extend(&action.target),
                Act::Do(action)
                    if index < first_use && action.target.as_ref().is_some_and(|own| created.contains(&own)) =>
                {
                    first_edit.get_or_insert(index);
                }
                Act::Do(_) if self.entries.iter().any(|entry| matches!(entry.act, Act::Step(_))) => return index,
                Act::Do(_) => return first_edit.unwrap_or(index),
                _ => {}
            }
        }
        first_edit.unwrap_or(0)
    }
}

impl Scribe<'_> {
    fn add(&mut self, act: Act) {
        self.notes.add(self.drill.now(), act);
    }

    fn setting(&self) -> Setting {
        let (live, launcher) = (self.live, &self.drill.settings().launcher);
        let user = || {
            let review = live.api.call(&Request::create(&SELF_REVIEW, "", &json!({}))).ok()?;
            Some(review.body["status"]["userInfo"]["username"].text().to_owned())
        };
        let is_shared = live.backend.terms().is_some_and(|terms| terms.ledger.is_some() && terms.guards.is_some());
        Setting {
            version: live.version,
            spec: live.spec.clone(),
            real_pods: launcher.has_real_pods(),
            namespace: live.namespace.clone(),
            context: live.backend.context(),
            is_shared,
            user: is_shared.then(user).flatten(),
            started: live.api.clock.timestamp(live.origin),
        }
    }

    fn conclude(&mut self) -> Procedure {
        let fixture = self.notes.fixture();
        let is_change = |entry: &Entry| matches!(entry.act, Act::Do(_));
        let first_change = fixture + self.notes.entries[fixture..].iter().take_while(|entry| !is_change(entry)).count();
        Procedure {
            source: self.drill.settings().snapshots.source().into(),
            setting: self.setting(),
            variables: self.variables(first_change),
            stand_ins: self.notes.cast.stand_ins(),
            reversals: self.reversals(fixture),
            health: self.health(fixture),
            purpose: std::mem::take(&mut self.notes.purpose),
            entries: std::mem::take(&mut self.notes.entries),
            rolled_back: std::mem::take(&mut self.notes.rolled_back),
            fixture,
        }
    }
}

impl Drill {
    fn notes(&self) -> SharedNotes {
        self.state().notes.clone()
    }

    /// Does nothing before the cluster runs.
    fn transcribe<T>(&self, write: impl FnOnce(&mut Scribe) -> T) -> Option<T> {
        let (live, notes) = (self.0.live.get()?, self.notes());
        Some(self.evaluate(|| write(&mut Scribe { drill: self, live, notes: &mut lock(&notes) })))
    }

    /// Inside a condition, whatever happens happens any number of times.
    fn take_down(&self, act: Act) {
        if self.state().evaluating {
            return;
        }
        if let Act::Step(text) | Act::Note(text) = &act {
            self.transcribe(|scribe| scribe.introduce_names_in(text));
        }
        lock(&self.notes()).add(self.now(), act);
    }

    pub fn setup(&self, body: impl FnOnce() -> crate::model::Result<()>) -> crate::model::Result<()> {
        body()
    }

    pub fn note_purpose(&self, paragraphs: Vec<String>) {
        lock(&self.notes()).purpose = paragraphs;
    }

    pub(super) fn note_rollback(&self) {
        self.transcribe(|scribe| scribe.rolled_back());
    }

    pub(super) fn note_pause(&self, duration: Duration) {
        self.take_down(Act::Pause(duration));
    }

    /// Takes from the event stream what needs no more than it says.
    pub(super) fn note_event(&self, event: &Event) {
        match event {
            Event::StepStarted { title } => self.take_down(Act::Step(title.clone())),
            Event::StepFinished { .. } => self.take_down(Act::StepEnd),
            Event::Note { text } => self.take_down(Act::Note(text.clone())),
            Event::RolledBack { undone, .. } if self.state().finishing => {
                lock(&self.notes()).rolled_back.clone_from(undone);
            }

            _ => {}
        }
    }

    /// Emits the procedure, and lets go of the handles in the notes, which would keep the cluster alive.
    pub(super) fn publish_procedure(&self) {
        let procedure = self.transcribe(|scribe| scribe.conclude());
        drop(std::mem::take(&mut self.state().notes));
        procedure.into_iter().for_each(|procedure| self.emit(Event::Procedure(Arc::new(procedure))));
    }
}
