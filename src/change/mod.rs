//! Every mutation is a [`Change`]: a value that can describe itself, be performed and be undone.

pub mod access;
mod cleanup;
mod consequences;
mod edit;
mod guard;
mod history;
mod journal;
mod perform;
mod recover;
mod residue;
pub mod store;
mod trail;
mod undo;
mod undo_commands;
mod verify;
mod wording;
mod write;

pub use cleanup::Round;
pub use consequences::{Consequence, Harm, Reader};
pub use edit::Edit;
pub use journal::{Journal, Reversal};
pub use perform::{Effect, Eviction, Executor, Trace};
pub use recover::UNKNOWN_NAMESPACE;
pub use residue::Comparison;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    k8s::{Object, Target},
    sim::failure::Fault,
    spec::{NodeSpec, behaviour::Behaviour},
};

pub use trail::Trail;
pub use undo::Undo;
pub use verify::{Complaint, VERIFY_TIMEOUT, is_hopeless};
pub use wording::{kubectl, qualified};

/// The object to change. With a UID, a namesake is not it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Subject {
    pub target: Target,
    pub uid: Option<String>,
}

impl Subject {
    pub fn exactly(target: &Target, object: &Object) -> Self {
        Self { target: target.clone(), uid: Some(object.uid().into()) }
    }

    /// Whether an object of its name is the one meant.
    pub fn means(&self, object: &Object) -> bool {
        self.uid.as_ref().is_none_or(|uid| uid == object.uid())
    }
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
            _ => self.target().filter(|target| target.kind == crate::k8s::kind::NODE).map(|target| &*target.name),
        }
    }

    pub fn is_reversible(&self) -> bool {
        !matches!(self, Self::Delete { .. } | Self::Evict { .. } | Self::Exec { undo: None, .. })
    }
}
