//! Learning the secret values that pass through a scenario, so that its events and errors can hide them.

use parking_lot::Mutex;
use serde_json::Value;

use super::Session;
use crate::{
    base::{Error, Result},
    change::{Change, Effect, Operation, Patch},
    event::{Event, secrets::Secrets},
    k8s::{Kind, Object, kind::SECRET},
};

#[derive(Default)]
pub struct Redactor(Mutex<Secrets>);

impl Redactor {
    /// Those that are known so far.
    pub fn secrets(&self) -> Secrets {
        self.0.lock().clone()
    }

    pub fn hidden(&self, text: &str) -> String {
        self.0.lock().hidden(text)
    }

    pub(super) fn hide_in_event(&self, event: &mut Event) {
        self.0.lock().hide_in_event(event);
    }

    pub fn learn_from_script(&self, text: &str) {
        self.0.lock().learn_from_script(text);
    }

    pub fn learn_from_chart(&self, values: &Value, secrets: &[Value]) {
        self.0.lock().learn_from_chart(values, secrets);
    }

    pub(super) fn learn_from_object(&self, kind: &Kind, object: &Object) {
        if *kind == SECRET {
            self.0.lock().learn_from_secret(object);
        }
    }

    /// Learns before the change is sent, since a refusal may quote it. Fails if the journal would store a secret value:
    /// an undo command is stored word for word, where whoever may read ConfigMaps can see it.
    pub(super) fn before_change(&self, session: &Session, change: &Change) -> Result<()> {
        let (mut secrets, is_to_secret) = (self.0.lock(), change.target().is_some_and(|target| target.kind == SECRET));
        match &change.operation {
            Operation::Apply { object: sent, .. } | Operation::Edit(_, Patch::Fixed(_, sent)) if is_to_secret => {
                secrets.learn_from_secret(sent);
            }
            Operation::Exec { command, undo } => {
                undo.iter().chain([command]).for_each(|words| secrets.learn_from_command(words));
                if session.backend.policy().is_some() && undo.iter().flatten().any(|word| secrets.hidden(word) != *word)
                {
                    return Err(Error::usage(
                        "refused: the undo command holds a secret value, and would be stored in the cluster's journal",
                    )
                    .help("have the command read the value from a file or the environment"));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// A command can make a Secret in ways that its arguments do not show.
    pub(super) fn after_change(&self, session: &Session, change: &Change, effect: &Effect) {
        let (Operation::Exec { command, .. }, Some(output)) = (&change.operation, &effect.output) else { return };
        let listed = session.api.list(&SECRET, &session.namespace).unwrap_or_default();
        let mut secrets = self.0.lock();
        listed.iter().for_each(|secret| secrets.learn_from_secret(secret));
        secrets.learn_from_output(command, &output.stdout);
        secrets.learn_from_command(command);
    }
}
