//! Reversing a change, and nothing but that change. Undoing twice is harmless, commands apart.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Effect, Executor, Reversal, Subject, Trace,
    cleanup::Cleanup,
    fault::Cure,
    write::{has_stamp, look_again},
};
use crate::{
    base::{Error, ErrorKind, Result, text::shell_line},
    cluster::{ApiError, PatchType, Request, Setback, retry},
    k8s::{
        Json, Object, Target,
        fields::{self, FieldEdit},
        kind::{CRD, NAMESPACE, NODE, POD, PV, PVC},
        metadata::STAMP_LABEL,
        revert::Reverted,
        taint::Taint,
    },
    spec::behaviour::Rule,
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
    Cure(Cure),
    Run(Vec<String>),
    Clean(Cleanup),
    /// Makes an object of ours again, which we deleted. `recover` would only delete it once more.
    #[serde(skip)]
    Recreate {
        subject: Subject,
        manifest: Value,
    },
    #[serde(skip)]
    RemoveNode(String),
    #[serde(skip)]
    Behave(Vec<Rule>),
    #[serde(skip)]
    Impossible,
}

impl Undo {
    /// Undos with a lower rank go first. Faults lead, and a machine must be on before anything in it can be cured.
    pub fn rank(&self) -> u8 {
        if let Self::Cure(cure) = self { u8::from(!cure.switches_on()) } else { 2 }
    }
}

impl Executor<'_> {
    /// The steps that roll back to `position`. Writes with an unknown outcome are checked first, so that their undos
    /// can be merged with the others.
    pub fn reversals(&self, position: u64) -> Vec<Reversal> {
        let reversals = self.journal.lock().reversals(position);
        for doubtful in reversals.iter().filter(|reversal| reversal.awaited_stamp.is_some()) {
            match self.has_arrived(doubtful) {
                Ok(Some(undo)) => self.confirm(doubtful.serials[0], Some(undo)),
                Ok(None) => self.settle(&doubtful.serials),
                Err(_) => {}
            }
        }
        self.settle_undone_edits();
        self.journal.lock().reversals(position)
    }

    /// Drops the edits newer than the stamp that the object now has. An interrupted rollback to a checkpoint can undo
    /// them without updating the journal, and the older edits would then look overwritten by someone else.
    fn settle_undone_edits(&self) {
        let objects = self.journal.lock().stamps();
        for (subject, stamps) in objects.into_iter().filter(|(_, stamps)| stamps.len() > 1) {
            let Ok(Some(object)) = self.find(&subject) else { continue };
            let newer = stamps.iter().skip_while(|(_, stamp)| !has_stamp(&object, Some(stamp))).skip(1);
            self.settle(&newer.map(|(serial, _)| *serial).collect::<Vec<_>>());
        }
    }

    /// The undo, or `None` if the write was never applied. Without our stamp, an identical change or an object of the
    /// same name is someone else's.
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
        let effect = match undo.as_ref().map_or(Ok(Effect::default()), |undo| self.reverse(undo)) {
            Err(error) if error.kind == ErrorKind::Rejected && reversal.may_stay => Effect::default(),
            effect => effect?,
        };
        if !matches!(undo, Some(Undo::Remove(_))) {
            self.settle(&reversal.serials);
        }
        Ok(effect)
    }

    pub fn verified<'a>(&self, reversals: impl Iterator<Item = &'a Reversal>) {
        self.settle(&reversals.flat_map(|reversal| reversal.serials.clone()).collect::<Vec<_>>());
    }

    pub(super) fn reverse(&self, undo: &Undo) -> Result<Effect> {
        let successor = |subject| self.journal.lock().successor(subject);
        match undo {
            Undo::Restore { subject, edits } if !edits.is_empty() => return self.restore(&successor(subject), edits),
            Undo::Remove(subject) => return self.remove(&successor(subject)),
            Undo::Recreate { subject, manifest } if !manifest.is_null() => return self.recreate(subject, manifest),
            Undo::RemoveNode(node) => {
                if let Some(fleet) = self.backend.fleet() {
                    fleet.remove(node);
                }
                return self.remove(&Subject { target: NODE.named("", node), uid: None });
            }
            Undo::Cure(cure) => self.cure(cure)?,
            Undo::Behave(rules) => {
                if let Some(fleet) = self.backend.fleet() {
                    fleet.set_rules(rules.clone());
                }
            }
            Undo::Run(command) => self.run(command)?.succeeded(&shell_line(command))?,
            Undo::Restore { .. } | Undo::Recreate { .. } | Undo::Clean(_) | Undo::Impossible => {}
        }
        Ok(Effect::default())
    }

    fn remove(&self, subject: &Subject) -> Result<Effect> {
        let target = &subject.target;
        let Some(object) = self.backend.api().get(target)? else { return Ok(Effect::default()) };
        if !subject.means(&object) && !is_stamped(&object) {
            // The script itself may have deleted the object and created another with the same name.
            return Ok(if self.journal.lock().trail.is_ours(&object) { Effect::default() } else { self.moot(target) });
        }
        // In a namespace that stays, a workload is not gone while its pods are there.
        let namespace_stays =
            self.backend.policy().is_some() && !self.journal.lock().removes_namespace(&target.namespace);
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

    fn recreate(&self, subject: &Subject, manifest: &Value) -> Result<Effect> {
        let (api, target) = (self.backend.api(), &subject.target);
        let copy = retry(|| match api.get(target)? {
            Some(found) if found.is_terminating() => Err(Error::refused("it is still being deleted").into()),
            _ => Ok(Object::new(api.call(&Request::patch(target, PatchType::Apply, manifest))?.body)),
        })?;
        self.note(|trail| trail.note_created(target, &copy));
        self.journal.lock().note_successor(subject, &copy);
        let held_data = [&PVC, &PV, &NAMESPACE, &CRD].contains(&&target.kind);
        let warnings =
            held_data.then(|| format!("{target} is made again, but what it held is lost")).into_iter().collect();
        Ok(Effect { trace: Some(Trace::of(target, &copy)), warnings, ..Effect::default() })
    }

    fn moot(&self, target: &Target) -> Effect {
        // Pods are replaced all the time, and on a cluster of our own nobody else replaces anything.
        let is_moot = self.journal_store().is_some() && target.kind != POD;
        let warning = format!("someone else has replaced {target}, and the new one has none of our changes");
        Effect { warnings: is_moot.then_some(warning).into_iter().collect(), is_moot, ..Effect::default() }
    }

    /// With a patch, so that whoever could make the change can also undo it.
    fn restore(&self, subject: &Subject, edits: &[FieldEdit]) -> Result<Effect> {
        let target = &subject.target;
        retry(|| {
            let Some(current) = self.backend.api().get(target)? else { return Ok(Effect::default()) };
            // An object with a new UID but our stamp is a copy of the original, as made by `kubectl replace --force`.
            if !subject.means(&current) && !is_stamped(&current) {
                return match edits.iter().find(|edit| !edit.after.is_null() && edit.shows_in(&current)) {
                    None => Ok(self.moot(target)),
                    Some(_) if self.journal_store().is_none() || target.kind == POD => Ok(Effect::default()),
                    Some(edit) => {
                        Err(Error::refused(format!("someone has replaced it, and the new one has our {edit}")).into())
                    }
                };
            }
            let mut wanted = current.to_value();
            let outcomes: Vec<(&FieldEdit, Reverted)> =
                edits.iter().map(|edit| (edit, edit.reverse(&mut wanted))).collect();
            let with = |outcome| outcomes.iter().filter(move |(_, given)| *given == outcome).map(|(edit, _)| *edit);
            let written = match self.write_back(target, &current, &wanted, false) {
                Err(error) if error.is_rejection() => {
                    return Err(self.restore_what_can_be(target, &current, edits, error));
                }
                written => written.map_err(look_again)?,
            };
            self.note(|trail| trail.note_written(target, &written));
            // Defaulting or a webhook can put a value straight back.
            if let Some(edit) = with(Reverted::Wholly).find(|edit| edit.value_in(&written) != edit.value_in(&wanted)) {
                return Err(Error::refused(format!("the server did not take the old value of {edit}")).into());
            }
            if let Some(edit) = with(Reverted::Entangled).next() {
                let message = format!("someone else has changed {edit} since, and a part of our change is still in it");
                return Err(Error::refused(message).into());
            }
            // Do not warn about our stamp, or about taints that the node controller manages.
            let is_ours_or_nobodys = |edit: &FieldEdit| {
                edit.is_stamp() || (edit.is_taint() && Taint::from_json(&edit.after).caused_by().is_some())
            };
            let warnings = (with(Reverted::Overwritten).filter(|edit| !is_ours_or_nobodys(edit)))
                .map(|edit| format!("left {edit} of {target} alone: someone else has changed it since"))
                .collect();
            Ok(Effect { trace: Some(Trace::of(target, &written)), warnings, ..Effect::default() })
        })
    }

    /// Makes `wanted` of `current`, unless the object has changed meanwhile.
    fn write_back(&self, target: &Target, current: &Object, wanted: &Value, is_dry: bool) -> Result<Object, ApiError> {
        if *wanted == **current {
            return Ok(current.clone());
        }
        let mut patch = fields::merge_patch(current, wanted);
        patch["metadata"]["resourceVersion"] = current["metadata"]["resourceVersion"].clone();
        let request = Request::patch(target, PatchType::Merge, &patch);
        Ok(Object::new(self.backend.api().call(&if is_dry { request.dry_run() } else { request })?.body))
    }

    /// After the server has rejected the whole undo, puts back each field that it accepts. Returns that `rejection`.
    fn restore_what_can_be(
        &self,
        target: &Target,
        current: &Object,
        edits: &[FieldEdit],
        rejection: ApiError,
    ) -> Setback {
        let mut accepted = current.to_value();
        for edit in edits {
            let mut tried = accepted.clone();
            edit.reverse(&mut tried);
            match self.write_back(target, current, &tried, true) {
                Ok(_) => accepted = tried,
                Err(error) if error.is_rejection() => {}
                Err(error) => return look_again(error),
            }
        }
        self.write_back(target, current, &accepted, false).map_or_else(look_again, |_| rejection.into())
    }
}

/// Only one run at a time has the cluster, so any stamp is ours.
fn is_stamped(object: &Object) -> bool {
    !object.labels()[STAMP_LABEL].text().is_empty()
}
