//! Reversing a change, and nothing but that change. Undoing twice is harmless, commands apart.

use serde::{Deserialize, Serialize};

use super::{Actor, Effect, Reversal, Subject, Trace, write::has_stamp};
use crate::{
    clock::lock,
    cluster::{PatchType, Request, persevere},
    model::{
        Error, Object, Result,
        behaviour::Behaviour,
        fault::{Fault, FaultCommand},
        fields::{self, FieldEdit},
        kind::NODE,
        taint::Taint,
        text::shell_line,
    },
};

/// The variants that can be serialized are part of the stored journal's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Undo {
    Restore {
        subject: Subject,
        edits: Vec<FieldEdit>,
    },
    /// Deletes an object that we created. It has no UID only if the server's answer was lost.
    Remove(Subject),
    /// A simulated machine needs no command.
    Cure {
        node: String,
        fault: Fault,
        command: Option<FaultCommand>,
    },
    Run(Vec<String>),
    #[serde(skip)]
    RemoveNode(String),
    #[serde(skip)]
    Behave(Vec<Behaviour>),
    #[serde(skip)]
    Impossible,
}

impl Actor<'_> {
    /// The steps that go back to `position`. Writes in doubt are looked up first, so that they can join the rest.
    pub fn reversals(&self, position: u64) -> Vec<Reversal> {
        let reversals = lock(self.journal).reversals(position);
        for doubtful in reversals.iter().filter(|reversal| reversal.awaited_stamp.is_some()) {
            match self.has_arrived(doubtful) {
                Ok(Some(undo)) => self.confirm(doubtful.serials[0], Some(undo)),
                Ok(None) => self.settle(&doubtful.serials),
                Err(_) => {}
            }
        }
        self.settle_undone_edits();
        lock(self.journal).reversals(position)
    }

    /// A rollback to a checkpoint can reach an object and end before the journal knows. It puts back an older stamp,
    /// and the edits since that one, if they were still counted, would make ours look like someone else's.
    fn settle_undone_edits(&self) {
        let objects = lock(self.journal).stamps();
        for (subject, stamps) in objects.into_iter().filter(|(_, stamps)| stamps.len() > 1) {
            let Ok(Some(object)) = self.find(&subject) else { continue };
            let newer = stamps.iter().skip_while(|(_, stamp)| !has_stamp(&object, Some(stamp))).skip(1);
            self.settle(&newer.map(|(serial, _)| *serial).collect::<Vec<_>>());
        }
    }

    /// The undo, if there is anything to undo. Without our stamp, a like change or a namesake is someone else's.
    fn has_arrived(&self, reversal: &Reversal) -> Result<Option<Undo>> {
        let (Some(stamp), Undo::Restore { subject, .. } | Undo::Remove(subject)) =
            (&reversal.awaited_stamp, &reversal.undo)
        else {
            return Ok(Some(reversal.undo.clone()));
        };
        let stamped = self.find(subject)?.filter(|object| has_stamp(object, Some(stamp)));
        Ok(stamped.map(|object| match &reversal.undo {
            Undo::Remove(_) => Undo::Remove(Subject::exactly(&subject.target, &object)),
            undo => undo.clone(),
        }))
    }

    /// Warnings name the fields that someone else has changed since, and that were left alone.
    /// A removal stays in the journal until [`Self::verified`], since an object can take long to go.
    pub fn undo(&self, reversal: &Reversal) -> Result<Effect> {
        let undo = self.has_arrived(reversal)?;
        let effect = undo.as_ref().map_or(Ok(Effect::default()), |undo| self.reverse(undo))?;
        if !matches!(undo, Some(Undo::Remove(_))) {
            self.settle(&reversal.serials);
        }
        Ok(effect)
    }

    pub fn verified<'a>(&self, reversals: impl Iterator<Item = &'a Reversal>) {
        self.settle(&reversals.flat_map(|reversal| reversal.serials.clone()).collect::<Vec<_>>());
    }

    pub(super) fn reverse(&self, undo: &Undo) -> Result<Effect> {
        match undo {
            Undo::Restore { subject, edits } if !edits.is_empty() => return self.restore(subject, edits),
            Undo::Remove(subject) => return self.remove(subject),
            Undo::RemoveNode(node) => {
                self.backend.fleet().iter().for_each(|fleet| fleet.remove(node));
                return self.remove(&Subject { target: NODE.named("", node), uid: None });
            }
            Undo::Cure { node, fault, command } if !self.is_done(undo) => {
                self.set_fault(node, *fault, false, command.as_ref())?;
                lock(self.journal).faults.remove(&(node.clone(), *fault));
            }
            Undo::Behave(behaviours) => {
                self.backend.fleet().iter().for_each(|fleet| fleet.set_behaviours(behaviours.clone()))
            }
            Undo::Run(command) => self.run(command)?.succeeded(&shell_line(command))?,
            Undo::Restore { .. } | Undo::Cure { .. } | Undo::Impossible => {}
        }
        Ok(Effect::default())
    }

    fn remove(&self, subject: &Subject) -> Result<Effect> {
        let Some(object) = self.find(subject)? else { return Ok(Effect::default()) };
        let target = &subject.target;
        // In a namespace that stays, a workload is not gone while its pods are there.
        let namespace_stays =
            self.backend.terms().is_some_and(|terms| terms.namespace.is_some() || target.namespace != self.namespace);
        let request = if namespace_stays && target.kind.is_workload() {
            Request::delete_with_dependents(target, object.uid())
        } else {
            Request::delete(target, object.uid(), None)
        };
        let refusal = match object.is_terminating() {
            true => None,
            false => self.send_removal(target, &object, &request, |error| !error.is_transient())?.err(),
        };
        match refusal {
            Some(error) if error.code() != Some(404) => Err(error.into()),
            _ => Ok(Effect { trace: Some(self.trace_removal(target, &object)?), ..Effect::default() }),
        }
    }

    /// With a patch, so that whoever could make the change can also undo it.
    fn restore(&self, subject: &Subject, edits: &[FieldEdit]) -> Result<Effect> {
        let target = &subject.target;
        persevere(|| {
            let Some(current) = self.find(subject)? else { return Ok(Effect::default()) };
            let mut wanted = current.to_value();
            let (reversed, foreign): (Vec<_>, Vec<_>) = edits.iter().partition(|edit| edit.reverse(&mut wanted));
            // The node controller's own taints are nobody's edit.
            let is_ours_or_nobodys = |edit: &FieldEdit| {
                edit.is_stamp() || (edit.is_taint() && Taint::from_json(&edit.after).caused_by().is_some())
            };
            let warnings = (foreign.iter().filter(|edit| !is_ours_or_nobodys(edit)))
                .map(|edit| format!("left {edit} of {target} alone: someone else has changed it since"))
                .collect();
            let written = if wanted == *current {
                current
            } else {
                let mut patch = fields::merge_patch(&current, &wanted);
                patch["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"].clone();
                match self.backend.api().call(&Request::patch(target, PatchType::Merge, &patch)) {
                    Err(error) if error.code() == Some(404) => return Ok(Effect::default()),
                    result => Object::new(result?.body),
                }
            };
            // Defaulting or a webhook can put a value straight back.
            match reversed.iter().find(|edit| edit.value_in(&written) != edit.value_in(&wanted)) {
                Some(edit) => Err(Error::refused(format!("the server did not take the old value of {edit}")).into()),
                None => Ok(Effect { trace: Some(Trace::of(target, &written)), warnings, ..Effect::default() }),
            }
        })
    }
}
