//! Giving fields back to their managers. A write takes over each field that it changes, and so does its undo, so the
//! owner's next server-side apply would conflict with us.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Cleanup;
use crate::{
    base::Result,
    change::{Executor, Subject, write::look_again},
    cluster::{PatchType, Request, retry},
    k8s::{
        Object,
        fields::FieldEdit,
        kind::NODE,
        managers::{Managers, TAINTS, managed_path},
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TakenFields {
    pub subject: Subject,
    /// The fields that we took from other managers, and those that our field manager owned before the run.
    taken: Managers,
}

impl Executor<'_> {
    /// `before` and `after` are the whole object around a write of ours.
    pub(super) fn foresee_taken_fields(&self, subject: &Subject, before: &Value, after: &Value, edits: &[FieldEdit]) {
        let managers = Managers::of(before);
        let mut taken = managers.lost_in(&Managers::of(after));
        taken.add(managers.at(&TAINTS));
        // A field that the server drops in answer to our write keeps its manager, until our undo sets it again.
        taken.add(managers.under(&edits.iter().map(managed_path).collect::<Vec<_>>()));
        self.note_taken(subject, &managers, taken);
    }

    /// The node controller answers a fault by writing the node's taints.
    pub(in crate::change) fn foresee_fault_taints(&self, node: &str) -> Result<()> {
        let target = NODE.named("", node);
        let whole = self.backend.outlives_scenario().then(|| self.backend.api().get_whole(&target)).transpose()?;
        if let Some(whole) = whole.flatten().filter(|whole| !Managers::of(whole).at(&TAINTS).is_empty()) {
            self.foresee_taken_fields(&Subject::exactly(&target, &Object::new(whole.clone())), &whole, &whole, &[]);
        }
        Ok(())
    }

    /// Each object has one journal entry for this, made before its first edit, so ownership is returned only by a
    /// rollback that undoes that edit.
    pub(super) fn note_taken(&self, subject: &Subject, now: &Managers, mut more: Managers) {
        let mut journal = self.journal.lock();
        let known = journal.cleanups_mut().find_map(|cleanup| match cleanup {
            Cleanup::Managers(cleanup) if cleanup.subject == *subject => Some(&mut cleanup.taken),
            _ => None,
        });
        if let Some(taken) = known {
            *taken = taken.still_owed(now);
            return taken.add(more);
        }
        drop(journal);
        more.add(now.ours());
        self.plan(Cleanup::Managers(TakenFields { subject: subject.clone(), taken: more }));
    }

    /// Finds the object by name and not by UID, since the undo is also applied to a copy that replaced it.
    pub(super) fn give_back_fields(&self, TakenFields { subject, taken }: &TakenFields) -> Result<()> {
        let api = self.backend.api();
        retry(|| {
            let Some(whole) = api.get_whole(&subject.target)? else { return Ok(()) };
            let (now, version) = (Managers::of(&whole), &whole["metadata"]["resourceVersion"]);
            let wanted = now.given_back(taken);
            if wanted.is_like(&now) {
                return Ok(());
            }
            // The server takes an empty list to mean "leave them as they are".
            let entries = if wanted.is_empty() { json!([{}]) } else { json!(wanted) };
            let patch = json!({ "metadata": { "resourceVersion": version, "managedFields": entries } });
            api.call(&Request::patch(&subject.target, PatchType::Merge, &patch)).map(drop).map_err(look_again)
        })
    }
}
