//! The record of what must be undone. An entry is made before its change is sent.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Subject, Undo};
use crate::{
    backend::existing::StoredJournal,
    model::{Json, Kind, Result, fault::Fault, fields, kind::NAMESPACE},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub serial: u64,
    pub description: String,
    pub undo: Undo,
    /// Until the write is known to have arrived: the stamp that the object has if it did.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaited_stamp: Option<String>,
}

/// One step of a rollback. It undoes one entry, or all the edits to one object in a single write.
#[derive(Clone, Debug)]
pub struct Reversal {
    pub(super) serials: Vec<u64>,
    /// Newest first.
    pub descriptions: Vec<String>,
    pub undo: Undo,
    pub(super) awaited_stamp: Option<String>,
}

impl Reversal {
    pub fn description(&self) -> String {
        self.descriptions.join(", ")
    }
}

#[derive(Debug, Default)]
pub struct Journal {
    pub(super) entries: Vec<Entry>,
    next_serial: u64,
    /// The faults in force, by node.
    pub faults: BTreeSet<(String, Fault)>,
}

impl Journal {
    /// The serial that the next entry will have.
    pub fn position(&self) -> u64 {
        self.next_serial
    }

    pub(super) fn record(&mut self, description: String, undo: Undo, awaited_stamp: Option<String>) -> u64 {
        let serial = self.next_serial;
        self.next_serial += 1;
        self.entries.push(Entry { serial, description, undo, awaited_stamp });
        serial
    }

    /// The write has arrived; `undo` is more exact than what was foreseen.
    pub(super) fn confirm(&mut self, serial: u64, undo: Option<Undo>) {
        if let Some(entry) = self.entries.iter_mut().rfind(|entry| entry.serial == serial) {
            entry.awaited_stamp = None;
            undo.into_iter().for_each(|undo| entry.undo = undo);
        }
    }

    /// Drops entries that have been undone, or whose change was refused.
    pub(super) fn settle(&mut self, serials: &[u64]) {
        self.entries.retain(|entry| !serials.contains(&entry.serial));
    }

    /// The serial and the undo of each entry from `position` on, oldest first.
    pub fn since(&self, position: u64) -> Vec<(u64, Undo)> {
        let start = self.entries.partition_point(|entry| entry.serial < position);
        self.entries[start..].iter().map(|entry| (entry.serial, entry.undo.clone())).collect()
    }

    /// Each object that has stamped edits, with their serials and stamps, oldest first.
    pub(super) fn stamps(&self) -> Vec<(Subject, Vec<(u64, String)>)> {
        let mut objects: Vec<(Subject, Vec<(u64, String)>)> = vec![];
        for entry in &self.entries {
            let Undo::Restore { subject, edits } = &entry.undo else { continue };
            let Some(stamp) = edits.iter().find(|edit| edit.is_stamp()) else { continue };
            let stamped = (entry.serial, stamp.after.text().to_owned());
            match objects.iter_mut().find(|(own, _)| own == subject) {
                Some((_, stamps)) => stamps.push(stamped),
                None => objects.push((subject.clone(), vec![stamped])),
            }
        }
        objects
    }

    /// Whether we made this very object, or the namespace that it is in.
    pub fn has_created(&self, subject: &Subject) -> bool {
        self.entries.iter().any(|entry| entry.removes(subject) || entry.removes_namespace(&subject.target.namespace))
    }

    /// What undoes the entries from `position` on: faults first, then the rest newest first.
    pub fn reversals(&self, position: u64) -> Vec<Reversal> {
        let entries: Vec<&Entry> = self.entries.iter().rev().filter(|entry| entry.serial >= position).collect();
        let mut reversals: Vec<Reversal> = vec![];
        for entry in &entries {
            // A command's undo expects the cluster as the command left it, so nothing is moved past one.
            let mut recent = reversals.iter_mut().rev().take_while(|own| !matches!(own.undo, Undo::Run(_)));
            if !recent.any(|own| entry.joins(own)) {
                let Entry { serial, description, mut undo, awaited_stamp } = (*entry).clone();
                // Restoring an object that the same rollback deletes is wasted, and may be refused.
                if let Undo::Restore { subject, edits } = &mut undo
                    && entries
                        .iter()
                        .any(|other| other.removes(subject) || other.removes_namespace(&subject.target.namespace))
                {
                    edits.clear();
                }
                reversals.push(Reversal {
                    serials: vec![serial],
                    descriptions: vec![description],
                    undo,
                    awaited_stamp,
                });
            }
        }
        for reversal in &mut reversals {
            if let Undo::Restore { edits, .. } = &mut reversal.undo {
                *edits = fields::compose(std::mem::take(edits));
            }
        }
        // A machine must be on before anything in it can be cured.
        reversals.sort_by_key(|own| match own.undo {
            Undo::Cure { fault, .. } => u8::from(fault != Fault::PowerOff),
            _ => 2,
        });
        reversals
    }

    /// What another machine needs to finish the rollback. Whatever goes with an object that we created is left
    /// out, and with it the contents of our Secrets.
    pub fn to_store(&self) -> Vec<Value> {
        let is_needed = |entry: &&Entry| match &entry.undo {
            Undo::Restore { subject, .. } => !self.has_created(subject),
            Undo::Remove(subject) => !self.entries.iter().any(|own| own.removes_namespace(&subject.target.namespace)),
            Undo::Cure { node, fault, .. } => self.faults.contains(&(node.clone(), *fault)),
            Undo::Run(_) => true,
            Undo::RemoveNode(_) | Undo::Behave(_) | Undo::Impossible => false,
        };
        // Only the undo of a command is needed, and the command's own arguments may be secret.
        let stored = |entry: &Entry| match entry.undo {
            Undo::Run(_) => json!(Entry { description: "run a command".into(), ..entry.clone() }),
            _ => json!(entry),
        };
        self.entries.iter().filter(is_needed).map(stored).collect()
    }

    /// Kinds are looked up anew, so that an entry cannot show as one kind and be sent to another's address.
    pub fn from_stored(stored: &[Value], current: impl Fn(&Kind) -> Result<Option<Kind>>) -> Result<Self> {
        let mut entries = vec![];
        for mut entry in Vec::<Entry>::deserialize(json!(stored)).map_err(StoredJournal::damaged)? {
            if let Undo::Restore { subject, .. } | Undo::Remove(subject) = &mut entry.undo {
                // Without its CRD, the object has gone too.
                let Some(kind) = current(&subject.target.kind)? else { continue };
                subject.target.kind = kind;
            }
            entries.push(entry);
        }
        let fault = |entry: &Entry| match &entry.undo {
            Undo::Cure { node, fault, .. } => Some((node.clone(), *fault)),
            _ => None,
        };
        Ok(Self { faults: entries.iter().filter_map(fault).collect(), next_serial: 0, entries })
    }
}

impl Entry {
    fn removes(&self, subject: &Subject) -> bool {
        matches!(&self.undo, Undo::Remove(own) if own == subject)
    }

    fn removes_namespace(&self, name: &str) -> bool {
        matches!(&self.undo, Undo::Remove(own) if own.target.kind == NAMESPACE && own.target.name == name)
    }

    /// Adds this entry to `newer` if both restore one object.
    fn joins(&self, newer: &mut Reversal) -> bool {
        let (Undo::Restore { subject, edits }, Undo::Restore { subject: same, edits: all }) =
            (&self.undo, &mut newer.undo)
        else {
            return false;
        };
        if subject != same || all.is_empty() || self.awaited_stamp.is_some() || newer.awaited_stamp.is_some() {
            return false;
        }
        all.extend(edits.iter().cloned());
        newer.serials.push(self.serial);
        newer.descriptions.push(self.description.clone());
        true
    }
}
