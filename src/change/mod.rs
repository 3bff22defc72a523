//! Every mutation is a [`Change`]: a value that can describe itself, be performed and be undone.

mod edit;
mod history;
mod journal;
mod perform;
mod undo;
mod undo_commands;
mod wording;

pub use edit::Edit;
pub use journal::{Entry, Journal};
pub use perform::{Actor, Effect, Eviction, Trace};
use serde_json::Value;
pub use undo::Undo;
pub use wording::{kubectl, qualified};

use crate::model::{Target, behaviour::Behaviour, fault::Fault, spec::NodeSpec};

/// The object to change. With a UID, a namesake is not it.
#[derive(Clone, Debug)]
pub struct Subject {
    pub target: Target,
    pub uid: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Change {
    Apply { target: Target, object: Value, file: Option<String> },
    Edit(Subject, Edit),
    Delete { subject: Subject, grace_seconds: Option<i64> },
    Evict { subject: Subject, grace_seconds: Option<i64> },
    Fault { node: String, fault: Fault },
    Heal { node: String },
    AddNode(NodeSpec),
    Simulate(Behaviour),
    Exec { command: Vec<String>, undo: Option<Vec<String>> },
}

impl Change {
    /// The object that it writes.
    pub fn target(&self) -> Option<&Target> {
        match self {
            Self::Apply { target, .. } => Some(target),
            Self::Edit(subject, _) | Self::Delete { subject, .. } | Self::Evict { subject, .. } => {
                Some(&subject.target)
            }
            _ => None,
        }
    }

    /// The node that it makes different from the rest of its pool.
    pub fn node(&self) -> Option<&str> {
        match self {
            Self::Fault { node, .. } => Some(node),
            _ => self.target().filter(|target| target.kind == crate::model::kind::NODE).map(|target| &*target.name),
        }
    }

    pub fn is_reversible(&self) -> bool {
        !matches!(self, Self::Delete { .. } | Self::Evict { .. } | Self::Exec { undo: None, .. })
    }
}
