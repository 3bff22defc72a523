//! Whether an undo shows in the cluster yet, and the error for a rollback that does not.

use std::time::Duration;

use super::{Reversal, Undo};
use crate::model::{Error, ErrorKind, Object, Result, Target, kind::NODE, taint::Taint};

/// Longer than the five minutes for which a pressure condition lingers.
pub const VERIFY_PATIENCE: Duration = Duration::from_secs(420);

impl Undo {
    /// The object in which it must show, if that can take time.
    pub fn shows_in(&self) -> Option<Target> {
        match self {
            Self::Remove(subject) => Some(subject.target.clone()),
            Self::Cure { node, .. } => Some(NODE.named("", node)),
            Self::Restore { subject, .. } => Some(subject.target.clone()).filter(|target| target.kind == NODE),
            _ => None,
        }
    }

    /// What is still amiss with that object. `before` is its earlier state, where that is known.
    pub fn complaint(&self, now: &Object, before: Option<&Object>, home: &str) -> Option<String> {
        if let Self::Remove(subject) = self {
            let finalizers = &now["metadata"]["finalizers"];
            let held = if finalizers.is_null() { String::new() } else { format!(", held by {finalizers}") };
            return subject.means(now).then(|| format!("{} still exists{held}", subject.target.relative_to(home)));
        }
        // The node controller's taints follow a cure or an uncordon only after a while.
        let was_ready = before.map_or(matches!(self, Self::Cure { .. }), |before| before.is_ready());
        if was_ready && !now.is_ready() {
            return Some(format!("node/{} is not Ready", now.name()));
        }
        let is_stale = |taint: &Taint| match taint.caused_by() {
            Some("cordon()") => !now.is_cordoned(),
            cause => cause.is_some() && was_ready && before.is_none_or(|before| !Taint::all_on(before).contains(taint)),
        };
        Taint::all_on(now)
            .into_iter()
            .find(is_stale)
            .map(|taint| format!("node/{} still has the taint {taint}", now.name()))
    }
}

/// Fails unless there are no `failures`. `remaining` is what the journal still holds.
pub fn incomplete(failures: Vec<String>, remaining: &[Reversal], recovery_command: Option<&str>) -> Result<()> {
    if failures.is_empty() {
        return Ok(());
    }
    let commands = remaining.iter().flat_map(|reversal| reversal.undo.commands("")).collect();
    let error = Error::new(ErrorKind::IncompleteRollback, "the rollback is incomplete")
        .detail("what remains", failures)
        .detail("the commands that finish it, in this order", commands);
    Err(match recovery_command {
        Some(command) => error.help(format!("once the cause is gone, `{command}` finishes it and clears the journal")),
        None => error,
    })
}
