//! What a scenario may touch on a cluster that others use too. Whatever is not listed is denied.

use std::{collections::BTreeSet, sync::Arc};

use super::store::JournalStore;
use crate::spec::node_mapping::NodeMapping;

#[derive(Clone, Debug, Default)]
pub struct Guards {
    /// The workers that matched `--allow-nodes` when the user was asked, if it was given. Not the selector
    /// itself, so that no later label can add to what was confirmed.
    pub nodes: Option<BTreeSet<String>>,
    /// How many nodes may differ from their starting state at one time.
    pub most_nodes: usize,
    /// Besides the scenario's own.
    pub namespaces: BTreeSet<String>,
    pub exec: bool,
    /// Whether what no rollback brings back may be destroyed in the allowed namespaces.
    pub loss: bool,
}

impl Guards {
    pub fn allows_node(&self, name: &str) -> bool {
        self.nodes.as_ref().is_some_and(|nodes| nodes.contains(name))
    }
}

/// How one scenario may use a cluster that is someone else's.
#[derive(Default)]
pub struct AccessPolicy {
    /// An existing namespace to be the scenario's own.
    pub namespace: Option<String>,
    /// Without them, anything goes that can be undone.
    pub guards: Option<Guards>,
    pub mapping: NodeMapping,
    /// Absent in a dry run.
    pub journal_store: Option<Arc<JournalStore>>,
}
