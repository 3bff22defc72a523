//! Everything that a run has written to someone else's cluster. Unlike the journal it forgets nothing, so the end
//! can be checked without trusting the rollback.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{Consequence, Harm, Subject};
use crate::k8s::{Kind, Object, Target, fields::FieldEdit, kind::NAMESPACE, taint::Taint};

#[derive(Clone, Debug, Default)]
pub struct Trail {
    pub created: Vec<Subject>,
    created_uids: HashSet<String>,
    /// The edited objects that the run did not create.
    pub edited: Vec<Edited>,
    /// What `--allow-loss` consented to.
    pub losses: Vec<Consequence>,
    /// The latest version of each object that makes pods, while our change to it stands.
    pub workloads: HashMap<Target, Object>,
    pub has_run_commands: bool,
}

#[derive(Clone, Debug)]
pub struct Edited {
    pub subject: Subject,
    /// Before our first edit, with its managed fields.
    pub before: Value,
    /// Oldest first.
    pub edits: Vec<FieldEdit>,
}

impl Edited {
    /// The owner's taints that the run took off this node, at least for a while.
    pub fn lifted_taints(&self) -> Vec<Taint> {
        let mut taints = Taint::own_on(&Object::new(self.before.clone()));
        taints
            .retain(|taint| self.edits.iter().any(|edit| edit.is_taint() && Taint::from_json(&edit.before) == *taint));
        taints
    }
}

impl Trail {
    pub(super) fn note_created(&mut self, target: &Target, object: &Object) {
        self.created.push(Subject::exactly(target, object));
        self.created_uids.insert(object.uid().into());
        self.note_written(target, object);
    }

    pub(super) fn note_edited(&mut self, subject: &Subject, before: &Value, edits: &[FieldEdit]) {
        if self.is_ours(&Object::new(before.clone())) {
            return;
        }
        match self.edited.iter_mut().find(|edited| edited.subject == *subject) {
            Some(edited) => edited.edits.extend_from_slice(edits),
            None => self.edited.push(Edited { subject: subject.clone(), before: before.clone(), edits: edits.into() }),
        }
    }

    pub(super) fn note_written(&mut self, target: &Target, object: &Object) {
        if ["template", "jobTemplate", "containers"].iter().any(|field| !object["spec"][field].is_null()) {
            self.workloads.insert(target.clone(), object.clone());
        }
    }

    pub(super) fn workloads(&self) -> Vec<(Kind, Object)> {
        self.workloads.iter().map(|(target, object)| (target.kind.clone(), object.clone())).collect()
    }

    pub(super) fn as_found(&self, object: &Object) -> Option<Object> {
        let edited = self.edited.iter().find(|edited| edited.subject.uid.as_deref() == Some(object.uid()))?;
        Some(Object::new(edited.before.clone()))
    }

    pub fn has_created_namespace(&self, name: &str) -> bool {
        self.created.iter().any(|subject| subject.target.kind == NAMESPACE && subject.target.name == name)
    }

    /// Whether the run made it, its namespace or its direct controller.
    pub fn is_ours(&self, object: &Object) -> bool {
        self.created_uids.contains(object.uid())
            || self.has_created_namespace(object.namespace())
            || self.created_uids.contains(object.controller()["uid"].as_str().unwrap_or_default())
    }

    /// Whether the user has accepted that this object cannot be fully restored.
    pub fn may_stay_altered(&self, subject: &Subject) -> bool {
        self.losses.iter().any(|loss| loss.harm == Harm::Altered && Some(&loss.uid) == subject.uid.as_ref())
    }
}
