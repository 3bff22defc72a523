//! The record of what must be undone. An entry is made before its change is sent.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Subject, Trail, Undo,
    cleanup::Cleanup,
    fault::{Cure, Fault},
    store::StoredJournal,
};
use crate::{
    base::{Order, Result},
    k8s::{Json, Kind, Object, fields, kind::NAMESPACE},
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Entry {
    pub serial: u64,
    pub description: String,
    pub undo: Undo,
    /// The `STAMP_LABEL` value that shows the write was applied. `None` once that is confirmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaited_stamp: Option<String>,
    /// The user has accepted that the API server may reject the undo of this edit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_stay: bool,
}

/// One step of a rollback. It undoes one entry, or all the edits to one object in a single write.
#[derive(Clone, Debug)]
pub struct Reversal {
    pub serials: Vec<u64>,
    /// Newest first.
    pub descriptions: Vec<String>,
    pub undo: Undo,
    pub(super) awaited_stamp: Option<String>,
    pub(super) may_stay: bool,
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
    /// The UID of each object that a rollback has made again, by that of the original.
    successors: HashMap<String, String>,

    /// Kept only on a cluster that is someone else's.
    pub trail: Trail,
}

impl Journal {
    /// A journal of just these undos, oldest first.
    pub fn of(undos: impl IntoIterator<Item = Undo>) -> Self {
        let mut journal = Self::default();
        for undo in undos {
            journal.record(String::new(), undo, None);
        }
        journal
    }

    fn cures(&self) -> impl DoubleEndedIterator<Item = &Cure> {
        self.entries.iter().filter_map(|entry| if let Undo::Cure(cure) = &entry.undo { Some(cure) } else { None })
    }

    fn cures_mut(&mut self) -> impl Iterator<Item = &mut Cure> {
        self.entries
            .iter_mut()
            .filter_map(|entry| if let Undo::Cure(cure) = &mut entry.undo { Some(cure) } else { None })
    }

    /// The cures of the active faults, in the order in which they must run.
    pub(super) fn open_cures(&self) -> Vec<Cure> {
        let mut open: Vec<Cure> = self.cures().rev().filter(|cure| !cure.is_done).cloned().collect();
        open.order_by_key(|cure| !cure.switches_on());
        open
    }

    /// The faults in force.
    pub fn faults(&self) -> Vec<Fault> {
        self.cures().filter(|cure| !cure.is_done).filter_map(|cure| cure.fault.as_deref().cloned()).collect()
    }

    /// Whether the fault that `cure` ends is in force.
    pub fn is_open(&self, cure: &Cure) -> bool {
        self.cures().any(|other| !other.is_done && other.is_for_same_fault(cure))
    }

    pub(super) fn note_cured(&mut self, cure: &Cure) {
        self.cures_mut().filter(|other| other.is_for_same_fault(cure)).for_each(|other| other.is_done = true);
    }

    /// If the same fault is already active, extends it to `fault`'s end and returns true.
    pub(super) fn prolong(&mut self, fault: &Fault) -> bool {
        let mut in_force = self.cures_mut().filter(|cure| !cure.is_done).filter_map(|cure| cure.fault.as_deref_mut());
        in_force.find(|other| *other == fault).map(|other| other.ends = other.ends.max(fault.ends)).is_some()
    }

    /// The serial that the next entry will have.
    pub fn position(&self) -> u64 {
        self.next_serial
    }

    pub(super) fn record(&mut self, description: String, undo: Undo, awaited_stamp: Option<String>) -> u64 {
        let serial = self.next_serial;
        self.next_serial += 1;
        let may_stay = matches!(&undo, Undo::Restore { subject, .. } if self.trail.may_stay_altered(subject));
        self.entries.push(Entry { serial, description, undo, awaited_stamp, may_stay });
        serial
    }

    /// Marks the write as applied. `undo`, if given, replaces the undo that was predicted before the write.
    pub(super) fn confirm(&mut self, serial: u64, undo: Option<Undo>) {
        if let Some(entry) = self.entries.iter_mut().rfind(|entry| entry.serial == serial) {
            entry.awaited_stamp = None;
            if let Some(undo) = undo {
                entry.undo = undo;
            }
        }
    }

    /// Drops entries that have been undone, or whose change was refused.
    pub(super) fn settle(&mut self, serials: &[u64]) {
        self.entries.retain(|entry| !serials.contains(&entry.serial));
    }

    /// The serial and the undo of each entry from `position` on, oldest first.
    pub fn since(&self, position: u64) -> Vec<(u64, Undo)> {
        let start = self.entries.partition_point(|entry| entry.serial < position);
        let changes = self.entries[start..].iter().filter(|entry| !matches!(entry.undo, Undo::Clean(_)));
        changes.map(|entry| (entry.serial, entry.undo.clone())).collect()
    }

    /// The cleanups from `position` on, oldest first, each with the serials of its entries.
    pub fn cleanups(&self, position: u64) -> Vec<(Vec<u64>, Cleanup)> {
        let mut cleanups: Vec<(Vec<u64>, Cleanup)> = vec![];
        for entry in self.entries.iter().filter(|entry| entry.serial >= position) {
            let Undo::Clean(cleanup) = &entry.undo else { continue };
            match cleanups.iter_mut().find_map(|(serials, known)| known.join(cleanup).then_some(serials)) {
                Some(serials) => serials.push(entry.serial),
                None => cleanups.push((vec![entry.serial], cleanup.clone())),
            }
        }
        cleanups
    }

    /// Whether any cleanup from `position` on must run before the last round, as all but `Cleanup::Managers` must.
    pub fn has_cleanups(&self, position: u64) -> bool {
        let needs_rounds =
            |entry: &Entry| matches!(&entry.undo, Undo::Clean(cleanup) if !matches!(cleanup, Cleanup::Managers(_)));
        self.entries.iter().any(|entry| entry.serial >= position && needs_rounds(entry))
    }

    pub(super) fn cleanups_mut(&mut self) -> impl Iterator<Item = &mut Cleanup> {
        self.entries
            .iter_mut()
            .filter_map(|entry| if let Undo::Clean(cleanup) = &mut entry.undo { Some(cleanup) } else { None })
    }

    /// Drops the cleanups that only matter to whoever uses the cluster next.
    pub fn forget_traces(&mut self) {
        self.entries.retain(|entry| !matches!(&entry.undo, Undo::Clean(cleanup) if cleanup.subject().is_some()));
    }

    /// Whether an edit of `subject` from `serial` on is still to be undone.
    pub(super) fn is_written_since(&self, serial: u64, subject: &Subject) -> bool {
        let restores =
            |entry: &Entry| matches!(&entry.undo, Undo::Restore { subject: edited, .. } if edited == subject);
        self.entries.iter().any(|entry| entry.serial >= serial && restores(entry))
    }

    pub fn has_raised_history_limit(&self, subject: &Subject) -> bool {
        self.entries.iter().any(|entry| {
            matches!(&entry.undo, Undo::Clean(Cleanup::Revisions(revisions)) if revisions.subject == *subject && revisions.limit.is_some())
        })
    }

    /// Whether this PVC exists because of our changes, for example to a StatefulSet.
    pub(super) fn has_caused_claim(&self, namespace: &str, name: &str) -> bool {
        self.entries.iter().any(|entry| {
            matches!(&entry.undo, Undo::Clean(Cleanup::Storage(storage)) if storage.namespace == namespace && storage.names(name))
        })
    }

    /// Each object that has stamped edits, with their serials and stamps, oldest first.
    pub(super) fn stamps(&self) -> Vec<(Subject, Vec<(u64, String)>)> {
        let mut objects: Vec<(Subject, Vec<(u64, String)>)> = vec![];
        for entry in &self.entries {
            let Undo::Restore { subject, edits } = &entry.undo else { continue };
            let Some(stamp) = edits.iter().find(|edit| edit.is_stamp()) else { continue };
            let stamped = (entry.serial, stamp.after.text().to_owned());
            match objects.iter_mut().find(|(known, _)| known == subject) {
                Some((_, stamps)) => stamps.push(stamped),
                None => objects.push((subject.clone(), vec![stamped])),
            }
        }
        objects
    }

    /// Whether we made this very object, or the namespace that it is in.
    pub fn has_created(&self, subject: &Subject) -> bool {
        self.removes(subject) || self.removes_namespace(&subject.target.namespace)
    }

    /// Whether we made this very object.
    pub fn removes(&self, subject: &Subject) -> bool {
        self.entries.iter().any(|entry| entry.removes(subject))
    }

    /// Later undos of the original then apply to its copy.
    pub(super) fn note_successor(&mut self, original: &Subject, copy: &Object) {
        let copy = Subject::exactly(&original.target, copy);
        self.successors.extend(original.uid.clone().zip(copy.uid.clone()));
        for entry in &mut self.entries {
            if let Undo::Restore { subject, .. } | Undo::Remove(subject) = &mut entry.undo
                && subject == original
            {
                subject.clone_from(&copy);
            }
        }
    }

    /// For the rest of the rollback that made the copy, whose steps still name the original.
    pub(super) fn successor(&self, subject: &Subject) -> Subject {
        let uid = subject.uid.as_ref().map(|uid| self.successors.get(uid).unwrap_or(uid).clone());
        Subject { target: subject.target.clone(), uid }
    }

    pub(super) fn removes_namespace(&self, name: &str) -> bool {
        self.entries.iter().any(|entry| entry.removes_namespace(name))
    }

    /// What undoes the entries from `position` on: faults first, then the rest newest first.
    pub fn reversals(&self, position: u64) -> Vec<Reversal> {
        let is_due = |entry: &&Entry| entry.serial >= position && !matches!(entry.undo, Undo::Clean(_));
        let entries: Vec<&Entry> = self.entries.iter().rev().filter(is_due).collect();
        let mut reversals: Vec<Reversal> = vec![];
        for entry in &entries {
            // Do not merge edits across a command: its undo expects the cluster as the command left it.
            let mut recent = reversals.iter_mut().rev().take_while(|reversal| !matches!(reversal.undo, Undo::Run(_)));
            if !recent.any(|reversal| entry.joins(reversal)) {
                let Entry { serial, description, mut undo, awaited_stamp, may_stay } = (*entry).clone();
                // Restoring an object that the same rollback deletes is wasted, and may be refused.
                let goes = |subject: &Subject| {
                    entries
                        .iter()
                        .any(|other| other.removes(subject) || other.removes_namespace(&subject.target.namespace))
                };
                match &mut undo {
                    Undo::Restore { subject, edits } if goes(subject) => edits.clear(),
                    Undo::Recreate { subject, manifest } if goes(subject) => *manifest = Value::Null,
                    _ => {}
                }
                reversals.push(Reversal {
                    serials: vec![serial],
                    descriptions: vec![description],
                    undo,
                    awaited_stamp,
                    may_stay,
                });
            }
        }
        for reversal in &mut reversals {
            if let Undo::Restore { subject, edits } = &mut reversal.undo {
                reversal.may_stay |= self.trail.may_stay_altered(subject);
                *edits = fields::compose(std::mem::take(edits));
            }
        }
        reversals.order_by_key(|reversal| reversal.undo.rank());
        reversals
    }

    /// The entries that another machine needs to finish the rollback. Edits to objects that we created are omitted,
    /// since those objects get deleted; that also keeps our Secrets' contents out.
    pub fn to_store(&self) -> Vec<Value> {
        let is_needed = |entry: &&Entry| match &entry.undo {
            Undo::Restore { subject, .. } => !self.has_created(subject),
            Undo::Remove(subject) => {
                !self.entries.iter().any(|other| other.removes_namespace(&subject.target.namespace))
            }
            Undo::Cure(cure) => !cure.is_done,
            Undo::Run(_) | Undo::Clean(_) => true,
            Undo::Recreate { .. } | Undo::RemoveNode(_) | Undo::Behave(_) | Undo::Impossible => false,
        };
        // Only the undo of a command is needed, and the command's own arguments may be secret.
        let stored = |entry: &Entry| match entry.undo {
            Undo::Run(_) => json!(Entry { description: "run a command".into(), ..entry.clone() }),
            _ => json!(entry),
        };
        self.entries.iter().filter(is_needed).map(stored).collect()
    }

    /// Kinds are resolved again by discovery, so that a tampered entry cannot display one kind and write to another.
    pub fn from_stored(stored: &[Value], current: impl Fn(&Kind) -> Result<Option<Kind>>) -> Result<Self> {
        let mut entries = vec![];
        for mut entry in Vec::<Entry>::deserialize(json!(stored)).map_err(StoredJournal::damaged)? {
            let stored_kind = match &mut entry.undo {
                Undo::Restore { subject, .. } | Undo::Remove(subject) => Some(&mut subject.target.kind),
                Undo::Clean(cleanup) => cleanup.kind_mut(),
                _ => None,
            };
            if let Some(stored_kind) = stored_kind {
                // Without its CRD, the object has gone too.
                let Some(kind) = current(stored_kind)? else { continue };
                *stored_kind = kind;
            }
            entries.push(entry);
        }
        Ok(Self { entries, ..Self::default() })
    }
}

impl Entry {
    fn removes(&self, subject: &Subject) -> bool {
        matches!(&self.undo, Undo::Remove(created) if created == subject)
    }

    fn removes_namespace(&self, name: &str) -> bool {
        matches!(&self.undo, Undo::Remove(created) if created.target.kind == NAMESPACE && created.target.name == name)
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
        newer.may_stay |= self.may_stay;
        newer.serials.push(self.serial);
        newer.descriptions.push(self.description.clone());
        true
    }
}

#[cfg(test)]
mod tests;
