//! The record of what must be undone. An entry is made before its change is sent.

use std::collections::BTreeSet;

use super::Undo;
use crate::model::fault::Fault;

#[derive(Clone, Debug)]
pub struct Entry {
    pub serial: u64,
    pub description: String,
    pub undo: Undo,
}

#[derive(Debug, Default)]
pub struct Journal {
    entries: Vec<Entry>,
    next_serial: u64,
    /// The faults in force, by node.
    pub faults: BTreeSet<(String, Fault)>,
}

impl Journal {
    /// The serial that the next entry will have.
    pub fn position(&self) -> u64 {
        self.next_serial
    }

    pub(super) fn record(&mut self, description: String, undo: Undo) -> u64 {
        let serial = self.next_serial;
        self.next_serial += 1;
        self.entries.push(Entry { serial, description, undo });
        serial
    }

    pub(super) fn amend(&mut self, serial: u64, undo: Undo) {
        if let Some(entry) = self.entries.iter_mut().rfind(|entry| entry.serial == serial) {
            entry.undo = undo;
        }
    }

    /// Drops an entry that has been undone, or whose change was refused.
    pub fn settle(&mut self, serial: u64) {
        self.entries.retain(|entry| entry.serial != serial);
    }

    /// The entries from `position` on, in the order of undoing: faults, then the rest newest first.
    pub fn to_undo(&self, position: u64) -> Vec<Entry> {
        let mut entries: Vec<Entry> =
            self.entries.iter().rev().filter(|entry| entry.serial >= position).cloned().collect();
        entries.sort_by_key(|entry| !matches!(entry.undo, Undo::Cure { .. }));
        entries
    }
}
