//! Removing what Kubernetes made of our writes, once the writes themselves are undone.
//!
//! Each cleanup is recorded before the write that causes it. It goes in rounds, since it waits for controllers, and any
//! round may be repeated.

mod finalizers;
mod managers;
mod revisions;
mod storage;

use std::{fmt, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use finalizers::Finalizers;
use managers::TakenFields;
use revisions::Revisions;
use storage::Storage;

use super::{Executor, Subject, Undo};
use crate::{
    base::Result,
    cluster::Request,
    k8s::{Kind, Object, Target, fields::FieldEdit},
};

/// Part of the stored journal's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cleanup {
    Finalizers(Finalizers),
    Storage(Storage),
    Revisions(Revisions),
    Managers(TakenFields),
}

impl fmt::Display for Cleanup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Finalizers(own) => write!(f, "remove our finalizers {}", own.names.join(", ")),
            Self::Storage(own) => write!(f, "remove the claims and volumes that the run caused in {}", own.namespace),
            Self::Revisions(own) => write!(f, "put back the history of {}", own.subject.target.relative_to("")),
            Self::Managers(own) => write!(f, "give back the fields of {}", own.subject.target.relative_to("")),
        }
    }
}

impl Cleanup {
    /// The object whose edits must have been undone first.
    pub(super) fn subject(&self) -> Option<&Subject> {
        match self {
            Self::Revisions(Revisions { subject, .. }) | Self::Managers(TakenFields { subject, .. }) => Some(subject),
            Self::Finalizers(_) | Self::Storage(_) => None,
        }
    }

    pub(super) fn kind_mut(&mut self) -> Option<&mut Kind> {
        match self {
            Self::Revisions(Revisions { subject, .. }) | Self::Managers(TakenFields { subject, .. }) => {
                Some(&mut subject.target.kind)
            }
            Self::Finalizers(own) => Some(&mut own.target.kind),
            Self::Storage(_) => None,
        }
    }

    /// Takes in a later one, if both must be done as one.
    pub(super) fn join(&mut self, later: &Self) -> bool {
        match (self, later) {
            (Self::Revisions(own), Self::Revisions(later)) if own.subject == later.subject => own.join(later),
            _ => return false,
        }
        true
    }
}

/// A write that is about to be sent.
pub(super) struct Write<'a> {
    pub target: &'a Target,
    /// With its managed fields. Absent for a new object.
    pub before: Option<&'a Value>,
    /// As a dry run or the manifest has it.
    pub after: &'a Value,
    pub edits: &'a [FieldEdit],
}

/// One round of a rollback's cleanups.
pub struct Round {
    /// Where the rollback goes back to.
    pub position: u64,
    /// Since its first round.
    pub waited: Duration,
    /// Fields are given back only now, since the other cleanups and the node controller still write.
    pub is_last: bool,
}

impl Executor<'_> {
    /// Notes what will have to be cleaned up after `write`. The write's own entry stores it. Returns warnings.
    pub(super) fn foresee_traces(&self, write: &Write) -> Result<Vec<String>> {
        let after = Object::new(write.after.clone());
        self.foresee_finalizers(write, &after);
        self.foresee_storage(write.target, write.before.is_none(), &after)?;
        let Some(before) = write.before else { return Ok(vec![]) };
        let subject = Subject::exactly(write.target, &Object::new(before.clone()));
        if self.journal.lock().has_created(&subject) {
            return Ok(vec![]);
        }
        self.foresee_taken_fields(&subject, before, write.after, write.edits);
        self.foresee_revisions(&subject, before, write.edits)
    }

    fn plan(&self, cleanup: Cleanup) {
        self.journal.lock().record(cleanup.to_string(), Undo::Clean(cleanup), None);
    }

    /// Does what can be done now, and returns what remains.
    pub fn clean_up(&self, round: &Round) -> Vec<String> {
        let mut cleanups = self.journal.lock().cleanups(round.position);
        cleanups.sort_by_key(|(_, own)| matches!(own, Cleanup::Managers(_)));
        let mut remaining = vec![];
        for (serials, cleanup) in cleanups {
            if cleanup.subject().is_some_and(|subject| self.journal.lock().is_written_since(serials[0], subject)) {
                remaining.extend(round.is_last.then(|| format!("{cleanup}: its edits are not all undone")));
                continue;
            }
            let result = match &cleanup {
                Cleanup::Finalizers(own) => self.remove_finalizers(own, round.waited),
                Cleanup::Storage(own) => self.remove_storage(own),
                Cleanup::Revisions(own) => self.restore_revisions(own),
                Cleanup::Managers(own) if round.is_last => self.give_back_fields(own).map(|()| None),
                Cleanup::Managers(_) => continue,
            };
            // An object can come to be held by our finalizer for as long as anything of ours is being deleted.
            let must_stay = || {
                matches!(cleanup, Cleanup::Finalizers(_))
                    && !(round.is_last && self.journal.lock().reversals(0).is_empty())
            };
            match result {
                Ok(None) if must_stay() => {}
                Ok(None) => self.settle(&serials),
                Ok(Some(waiting)) => remaining.push(waiting),
                Err(error) => remaining.push(format!("{cleanup}: {error}")),
            }
        }
        remaining
    }

    /// Sends a write that the next round would send again if it got lost or met a conflict.
    fn try_once(&self, request: &Request) -> Result<()> {
        match self.backend.api().call(request) {
            Err(error) if !matches!(error.code(), Some(404 | 409)) => Err(error.into()),
            _ => Ok(()),
        }
    }
}
