//! Taking down a run as a [`Procedure`], from which runbooks and change records are written.

mod actions;
mod checks;
mod criterion;
mod inspections;
mod origin;
mod picks;
mod reversal;

mod state;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::json;

use super::{Drill, live::Live};
use crate::{
    base::Result,
    cluster::Request,
    event::{
        Event,
        procedure::{Act, Entry, Instruction, MOST_ENTRIES, Procedure, Setting, Timing},
    },
    k8s::{Json, kind::SELF_REVIEW},
};

pub use checks::{Evidence, Reading};
pub use origin::Origin;

/// What has been taken down so far.
#[derive(Default)]
pub(super) struct Notes {
    purpose: Vec<String>,
    entries: Vec<Entry>,
    cast: origin::Cast,
    /// The undo of each change, with what became of it.
    debts: Vec<reversal::PendingUndo>,

    /// The entry that stands for the changes now being made, as a drain does for its evictions.
    umbrella: Option<usize>,
    /// What the condition that held last had read. Most are never asked for.
    evidence: Option<Box<dyn FnOnce() -> Evidence + Send>>,

    in_setup: bool,
    /// Whether a node that the scenario found has been deleted, so that those it added are replacements.
    has_deleted_node: bool,
    rolled_back: Vec<String>,
    losses: Vec<String>,
}

pub(super) type SharedNotes = Arc<Mutex<Notes>>;

/// Writes the notes while the view stands still.
struct Recorder<'a> {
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

    fn actions(&self) -> impl Iterator<Item = (usize, &Instruction)> {
        let entries = self.entries.iter().enumerate();
        entries
            .filter_map(|(index, entry)| if let Act::Do(action) = &entry.act { Some((index, &**action)) } else { None })
    }

    /// How many entries precede the first step. Without steps: those up to the first workload, and then those that
    /// create objects.
    fn fixture(&self) -> usize {
        if let Some(first_step) = self.entries.iter().position(|entry| matches!(entry.act, Act::Step(_))) {
            return first_step;
        }
        let first_wait = self
            .entries
            .iter()
            .position(|own| matches!(&own.act, Act::Verify(check) if check.timing == Timing::Blocking));
        // A program whose work is waited for at once, as with `helm install`, has most likely brought the workload.
        let installs = |index: usize, action: &Instruction| action.target.is_none() && first_wait == Some(index + 1);
        let stages = |(index, action): &(usize, &Instruction)| {
            installs(*index, action)
                || (action.creates && action.target.as_ref().is_some_and(|own| own.kind.is_workload()))
        };
        let staged = self.actions().find(stages).map_or(0, |(index, _)| index + 1);
        let mut later =
            self.actions().filter(|(index, action)| *index >= staged && !action.is_setup && !action.creates);
        later.next().map_or(staged, |(index, _)| index)
    }

    fn is_setup(&self, entry: usize, fixture: usize) -> bool {
        entry < fixture
            || matches!(self.entries.get(entry), Some(Entry { act: Act::Do(action), .. }) if action.is_setup)
    }
}

impl Recorder<'_> {
    fn add(&mut self, act: Act) {
        self.notes.add(self.drill.now(), act);
    }

    fn setting(&self) -> Setting {
        let (live, launcher) = (self.live, &self.drill.settings().launcher);
        let user = || {
            let review = live.api.call(&Request::create(&SELF_REVIEW, "", &json!({}))).ok()?;
            Some(review.body["status"]["userInfo"]["username"].text().to_owned())
        };
        let is_shared =
            live.backend.policy().is_some_and(|policy| policy.journal_store.is_some() && policy.guards.is_some());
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
        let is_change = |entry: &Entry| matches!(&entry.act, Act::Do(_));
        let first_change = fixture + self.notes.entries[fixture..].iter().take_while(|entry| !is_change(entry)).count();
        Procedure {
            source: self.drill.settings().snapshots.source().into(),
            setting: self.setting(),
            variables: self.variables(fixture, first_change),
            paraphrases: self.notes.cast.paraphrases(),
            reversals: self.reversals(fixture),
            health: self.health(fixture),
            purpose: std::mem::take(&mut self.notes.purpose),
            entries: std::mem::take(&mut self.notes.entries),
            rolled_back: std::mem::take(&mut self.notes.rolled_back),
            losses: std::mem::take(&mut self.notes.losses),
            fixture,
        }
    }
}

impl Drill {
    fn notes(&self) -> SharedNotes {
        self.state().notes.clone()
    }

    /// Does nothing before the cluster runs.
    fn transcribe<T>(&self, write: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
        let (live, notes) = (self.0.live.get()?, self.notes());
        Some(self.evaluate(|| write(&mut Recorder { drill: self, live, notes: &mut notes.lock() })))
    }

    /// Inside a condition, whatever happens happens any number of times.
    fn record(&self, act: Act) {
        let is_staging = self.notes().lock().in_setup && matches!(act, Act::Step(_) | Act::StepEnd);
        if self.state().evaluating || is_staging {
            return;
        }
        if let Act::Step(text) | Act::Note(text) = &act {
            self.transcribe(|recorder| recorder.introduce_names_in(text));
        }
        self.notes().lock().add(self.now(), act);
    }

    /// What `body` changes only builds the stage.
    pub fn setup(&self, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.forbid_in_condition("contain a setup")?;
        let outer = std::mem::replace(&mut self.notes().lock().in_setup, true);
        let result = body();
        self.notes().lock().in_setup = outer;
        result
    }

    pub fn note_purpose(&self, paragraphs: Vec<String>) {
        self.notes().lock().purpose = paragraphs;
    }

    pub(super) fn note_rollback(&self) {
        self.transcribe(|recorder| recorder.rolled_back());
    }

    pub(super) fn note_pause(&self, duration: Duration) {
        self.record(Act::Pause(duration));
    }

    /// Takes from the event stream what needs no more than it says.
    pub(super) fn note_event(&self, event: &Event) {
        match event {
            Event::StepStarted { title } => self.record(Act::Step(title.clone())),
            Event::StepFinished { .. } => self.record(Act::StepEnd),
            Event::Note { text } => self.record(Act::Note(text.clone())),
            Event::Loss { object, text } => self.notes().lock().losses.push(format!("{object}: {text}")),
            Event::Assumption { object, text } => self.record(Act::Assume(format!("for {object}: {text}"))),
            Event::RolledBack { undone, .. } if self.state().finishing => {
                self.notes().lock().rolled_back.clone_from(undone);
            }

            _ => {}
        }
    }

    /// Emits the procedure, and lets go of the handles in the notes, which would keep the cluster alive.
    pub(super) fn publish_procedure(&self) {
        let procedure = self.transcribe(|recorder| recorder.conclude());
        drop(std::mem::take(&mut self.state().notes));
        procedure.into_iter().for_each(|procedure| self.emit(Event::Procedure(Arc::new(procedure))));
    }
}
