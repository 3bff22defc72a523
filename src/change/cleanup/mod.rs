//! Cleaning up the side effects of our writes, once the writes themselves are undone.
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
    base::{Order, Result},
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
            Self::Finalizers(finalizers) => write!(f, "remove our finalizers {}", finalizers.names.join(", ")),
            Self::Storage(storage) => {
                write!(f, "remove the PVCs and volumes that the run caused in {}", storage.namespace)
            }
            Self::Revisions(revisions) => {
                write!(f, "put back the history of {}", revisions.subject.target.relative_to(""))
            }
            Self::Managers(managers) => {
                write!(f, "give back the fields of {}", managers.subject.target.relative_to(""))
            }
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
            Self::Finalizers(finalizers) => Some(&mut finalizers.target.kind),
            Self::Storage(_) => None,
        }
    }

    /// Merges `later` into this cleanup if both restore the same workload's revisions. Returns whether it did.
    pub(super) fn join(&mut self, later: &Self) -> bool {
        match (self, later) {
            (Self::Revisions(earlier), Self::Revisions(later)) if earlier.subject == later.subject => {
                earlier.join(later)
            }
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
    /// Field ownership is returned only in the last round, after other cleanups and the node controller have written.
    pub is_last: bool,
}

impl Executor<'_> {
    /// Records the cleanups that `write` will need, to be stored with its own journal entry. Returns warnings.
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
        cleanups.order_by_key(|(_, cleanup)| matches!(cleanup, Cleanup::Managers(_)));
        let mut remaining = vec![];
        for (serials, cleanup) in cleanups {
            if cleanup.subject().is_some_and(|subject| self.journal.lock().is_written_since(serials[0], subject)) {
                remaining.extend(round.is_last.then(|| format!("{cleanup}: its edits are not all undone")));
                continue;
            }
            let result = match &cleanup {
                Cleanup::Finalizers(finalizers) => self.remove_finalizers(finalizers, round.waited),
                Cleanup::Storage(storage) => self.remove_storage(storage),
                Cleanup::Revisions(revisions) => self.restore_revisions(revisions),
                Cleanup::Managers(managers) if round.is_last => self.give_back_fields(managers).map(|()| None),
                Cleanup::Managers(_) => continue,
            };
            // Keep finalizer cleanups until the end: any deletion still pending can get stuck on one of our finalizers.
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
