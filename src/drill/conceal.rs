//! Noticing the secret values that pass through a scenario, so that its events and errors can hide them.

use parking_lot::MutexGuard;

use super::{Drill, live::Live};
use crate::{
    base::{Error, Result},
    change::{Change, Edit, Effect},
    event::{Event, secrets::Secrets},
    k8s::{Kind, Object, kind::SECRET},
};

impl Drill {
    pub(super) fn secrets(&self) -> MutexGuard<'_, Secrets> {
        self.0.secrets.lock()
    }

    /// Puts a script, or a module that it imports, on record.
    pub fn note_script(&self, path: &str, text: &str) {
        self.secrets().learn_from_script(text);
        self.emit(Event::Script { path: path.into(), text: text.into() });
    }

    pub(super) fn note_secrets_in(&self, kind: &Kind, object: &Object) {
        if *kind == SECRET {
            self.secrets().learn_from_secret(object);
        }
    }

    /// Before the change is sent, since a refusal may quote it.
    pub(super) fn note_secrets_sent(&self, change: &Change) {
        let is_to_secret = change.target().is_some_and(|target| target.kind == SECRET);
        match change {
            Change::Apply { object: sent, .. } | Change::Edit(_, Edit::Patch(_, sent)) if is_to_secret => {
                self.secrets().learn_from_secret(sent);
            }
            Change::Exec { command, undo } => {
                undo.iter().chain([command]).for_each(|words| self.secrets().learn_from_command(words));
            }
            _ => {}
        }
    }

    /// An undo command is stored word for word, where whoever may read ConfigMaps can see it.
    pub(super) fn keep_secrets_out_of_journal(&self, live: &Live, change: &Change) -> Result<()> {
        let is_stored = live.backend.policy().is_some();
        match change {
            Change::Exec { undo: Some(words), .. }
                if is_stored && words.iter().any(|word| self.secrets().hidden(word) != *word) =>
            {
                Err(Error::usage(
                    "refused: the undo command holds a secret value, and would be stored in the cluster's journal",
                )
                .help("have the command read the value from a file or the environment"))
            }
            _ => Ok(()),
        }
    }

    /// A command can make a Secret in ways that its arguments do not show.
    pub(super) fn note_secrets_after(&self, live: &Live, change: &Change, effect: &Effect) {
        let (Change::Exec { command, .. }, Some(output)) = (change, &effect.output) else { return };
        let own = live.api.list(&SECRET, &live.namespace).unwrap_or_default();
        let mut secrets = self.secrets();
        own.iter().for_each(|secret| secrets.learn_from_secret(secret));
        secrets.learn_from_output(command, &output.stdout);
        secrets.learn_from_command(command);
    }
}
