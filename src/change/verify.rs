//! Whether an undo shows in the cluster yet, and the error for a rollback that does not.

use std::time::Duration;

use super::{Executor, Undo};
use crate::{
    base::{Error, ErrorKind, Result},
    k8s::{Json, Object, Target, kind::NODE, metadata::STAMP_LABEL, taint::Taint},
};

/// Longer than the five minutes for which a pressure condition lingers.
pub const VERIFY_TIMEOUT: Duration = Duration::from_secs(420);
/// How long to wait on a problem that needs manual repair, in case it turns out to be transient.
const STUCK_TIMEOUT: Duration = Duration::from_secs(20);

/// A part of an undo that has not taken effect in the cluster yet.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Complaint {
    pub text: String,
    /// Waiting will not help.
    is_stuck: bool,
}

impl From<String> for Complaint {
    fn from(text: String) -> Self {
        Self { text, is_stuck: false }
    }
}

/// Whether there is no point in waiting any longer for these.
pub fn is_hopeless(complaints: &[Complaint], waited: Duration) -> bool {
    complaints.iter().all(|complaint| complaint.is_stuck) && (complaints.is_empty() || waited > STUCK_TIMEOUT)
}

/// For an object that should have gone.
fn lingering(target: &Target, object: &Object, home: &str) -> Complaint {
    let finalizers = &object["metadata"]["finalizers"];
    let held = if finalizers.is_null() { String::new() } else { format!(", held by {finalizers}") };
    // The namespace controller says there what it is waiting for.
    let conditions = object["status"]["conditions"].items().iter().filter(|_| object["kind"] == "Namespace");
    let quoted: String = (conditions.filter(|condition| condition["status"] == "True"))
        .map(|condition| format!("; {}: {}", condition["type"].text(), condition["message"].text()))
        .collect();
    Complaint {
        text: format!("{} still exists{held}{quoted}", target.relative_to(home)),
        is_stuck: object.has_condition("NamespaceDeletionDiscoveryFailure"),
    }
}

impl Undo {
    /// The object to watch until the undo takes effect, if that can take time.
    pub fn shows_in(&self) -> Option<Target> {
        match self {
            Self::Remove(subject) => Some(subject.target.clone()),
            Self::Cure(cure) => cure.target.as_node().map(|node| NODE.named("", node)),
            Self::Restore { subject, .. } => Some(subject.target.clone()).filter(|target| target.kind == NODE),
            _ => None,
        }
    }

    /// What is still amiss with that object. `before` is its earlier state, where that is known.
    pub fn complaint(&self, now: &Object, before: Option<&Object>, home: &str) -> Option<Complaint> {
        if let Self::Remove(subject) = self {
            let is_copy = now.is_terminating() && !now.labels()[STAMP_LABEL].is_null();
            return (subject.means(now) || is_copy).then(|| lingering(&subject.target, now, home));
        }
        // The node controller's taints follow a cure or an uncordon only after a while.
        let was_ready = before.map_or(matches!(self, Self::Cure { .. }), |before| before.is_ready());
        if was_ready && !now.is_ready() {
            return Some(format!("node/{} is not Ready", now.name()).into());
        }
        let is_stale = |taint: &Taint| {
            if *taint == Taint::for_condition("unschedulable") {
                return !now.is_cordoned();
            }
            taint.caused_by().is_some()
                && was_ready
                && before.is_none_or(|before| !Taint::all_on(before).contains(taint))
        };
        Taint::all_on(now)
            .into_iter()
            .find(is_stale)
            .map(|taint| format!("node/{} still has the taint {taint}", now.name()).into())
    }
}

impl Executor<'_> {
    /// Fails unless there are no `failures`, with the commands for what the journal still holds from `position` on.
    pub fn incomplete(&self, failures: Vec<String>, position: u64) -> Result<()> {
        if failures.is_empty() {
            return Ok(());
        }
        let remaining = self.journal.lock().reversals(position);
        let commands = remaining.iter().flat_map(|reversal| reversal.undo.commands("")).collect();
        let error = Error::new(ErrorKind::IncompleteRollback, "the rollback is incomplete")
            .detail("what remains", failures)
            .detail("the commands that finish it, in this order", commands);
        Err(match self.journal_store() {
            Some(journal_store) => error.help(format!(
                "once the cause is gone, `{}` finishes it and clears the journal. It numbers the entries, and \
                 `--give-up NUMBER` drops one that can never be undone",
                journal_store.recovery_command
            )),
            None => error,
        })
    }
}
