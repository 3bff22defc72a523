//! Reversing a change, and nothing but that change. Undoing twice is harmless, commands apart.

use super::{Actor, Effect, Subject, Trace, perform::CONFLICT_ATTEMPTS};
use crate::{
    cluster::Request,
    model::{
        Error, Object, Result, behaviour::Behaviour, fault::Fault, fields::FieldEdit, kind::NODE, taint::Taint,
        text::shell_line,
    },
};

#[derive(Clone, Debug)]
pub enum Undo {
    Restore {
        subject: Subject,
        edits: Vec<FieldEdit>,
    },
    /// Deletes an object that we created. It has no UID only if the server's answer was lost.
    Remove(Subject),
    Cure {
        node: String,
        fault: Fault,
    },
    RemoveNode(String),
    Behave(Vec<Behaviour>),
    Run(Vec<String>),
    Impossible,
}

impl Actor<'_> {
    /// Warnings name the fields that someone else has changed since, and that were left alone.
    pub fn undo(&self, undo: &Undo) -> Result<Effect> {
        match undo {
            Undo::Restore { subject, edits } => return self.restore(subject, edits),
            Undo::Remove(subject) => return self.remove(subject),
            Undo::RemoveNode(node) => {
                self.backend.remove_node(node)?;
                return self.remove(&Subject { target: NODE.named("", node), uid: None });
            }
            Undo::Cure { node, fault } => self.cure(node, *fault)?,
            Undo::Behave(behaviours) => {
                self.backend.fleet().iter().for_each(|fleet| fleet.set_behaviours(behaviours.clone()))
            }
            Undo::Run(command) => {
                let output = self.run(command)?;
                if output.code != 0 {
                    let last_word = output.last_words().pop().map_or_else(String::new, |line| format!(": {line}"));
                    return Err(Error::refused(format!(
                        "{} exited with status {}{last_word}",
                        shell_line(command),
                        output.code
                    )));
                }
            }
            Undo::Impossible => {}
        }
        Ok(Effect::default())
    }

    fn remove(&self, subject: &Subject) -> Result<Effect> {
        let Some(object) = self.find(subject)? else { return Ok(Effect::default()) };
        match self.backend.api().call(&Request::delete(&subject.target, object.uid(), None)) {
            // It went, or is going, by itself.
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error.into()),
            _ => Ok(Effect { trace: Some(self.trace_removal(&subject.target, &object)?), ..Effect::default() }),
        }
    }

    fn restore(&self, subject: &Subject, edits: &[FieldEdit]) -> Result<Effect> {
        let target = &subject.target;
        for _ in 0..CONFLICT_ATTEMPTS {
            let Some(current) = self.find(subject)? else { return Ok(Effect::default()) };
            let mut wanted = current.to_value();
            let (reversed, foreign): (Vec<_>, Vec<_>) = edits.iter().partition(|edit| edit.reverse(&mut wanted));
            // The node controller's own taints are nobody's edit.
            let foreign =
                foreign.iter().filter(|edit| !edit.is_taint() || Taint::from_json(&edit.after).caused_by().is_none());
            let warnings = foreign
                .map(|edit| format!("left {edit} of {target} alone: someone else has changed it since"))
                .collect();
            let result = if wanted == *current {
                Ok(current)
            } else {
                self.backend.api().call(&Request::replace(target, &wanted)).map(|reply| Object::new(reply.body))
            };
            let written = match result {
                Err(error) if matches!(error.code(), Some(404 | 409)) => continue,
                result => result?,
            };
            // Defaulting or a webhook can put a value straight back.
            return match reversed.iter().find(|edit| *edit.value_in(&written) != edit.before) {
                Some(edit) => Err(Error::refused(format!("the server did not take the old value of {edit}"))),
                None => Ok(Effect { trace: Some(Trace::of(target, &written)), warnings, ..Effect::default() }),
            };
        }
        Err(Error::cluster(format!("it was changed by others on each of {CONFLICT_ATTEMPTS} attempts")))
    }
}
