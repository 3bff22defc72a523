//! The shortest way back, from wherever a person stops.

use std::collections::{HashMap, HashSet};

use super::{Recorder, actions::cure};
use crate::{
    base::text::shell_line,
    change::{Change, Undo},
    event::procedure::{Instruction, Means, RollbackStep},
    k8s::{Target, fields::FieldEdit},
    sim::failure::Fault,
};

/// The undo of one change.
pub(super) struct PendingUndo {
    entry: usize,
    serial: u64,
    undo: Undo,
    /// The entry that rolled it back, healed it or deleted its object.
    settled_by: Option<usize>,
    /// Of a fault: that entry deleted its Node, and left the machine as it was.
    is_node_gone: bool,
}

impl PendingUndo {
    fn target(&self) -> Option<&Target> {
        match &self.undo {
            Undo::Restore { subject, .. } | Undo::Remove(subject) => Some(&subject.target),
            _ => None,
        }
    }

    fn edits(&self) -> &[FieldEdit] {
        if let Undo::Restore { edits, .. } = &self.undo { edits } else { &[] }
    }

    fn only(&self, wanted: Vec<FieldEdit>) -> Undo {
        let mut undo = self.undo.clone();
        if let Undo::Restore { edits, .. } = &mut undo {
            *edits = wanted;
        }
        undo
    }
}

/// The entry after which the field that `first` changed is as it was, and stays so. `later` are the same object's.
fn restored_by(first: &PendingUndo, edit: &FieldEdit, later: &[&PendingUndo]) -> Option<usize> {
    let overlaps = |other: &&FieldEdit| other.path.starts_with(&edit.path) || edit.path.starts_with(&other.path);
    let touching = later.iter().filter_map(|debt| Some((*debt, debt.edits().iter().find(overlaps)?)));
    let touching: Vec<(&PendingUndo, &FieldEdit)> = [(first, edit)].into_iter().chain(touching).collect();
    let last_word = touching.iter().map(|(debt, _)| debt.settled_by.unwrap_or(debt.entry)).max();
    match touching.iter().rfind(|(debt, _)| debt.settled_by.is_none()) {
        Some((_, last)) if last.path != edit.path || last.after != edit.before => None,
        _ => last_word,
    }
}

/// Each undo that is needed, with its debt and the entry that makes it needless: faults, then the newest first.
/// Replaying every undo would bring back each state in between, a bad image included.
fn net<'a>(debts: &[&'a PendingUndo]) -> Vec<(&'a PendingUndo, Undo, Option<usize>)> {
    let mut by_target = HashMap::<&Target, Vec<&PendingUndo>>::new();
    debts
        .iter()
        .for_each(|debt| debt.target().into_iter().for_each(|own| by_target.entry(own).or_default().push(debt)));
    let mut needed = vec![];
    for debt in debts.iter().rev() {
        let Some(history) = debt.target().map(|own| &by_target[own]).filter(|_| !debt.edits().is_empty()) else {
            needed.push((*debt, debt.undo.clone(), debt.settled_by));
            continue;
        };
        let (earlier, rest) = history.split_at(history.partition_point(|other| other.serial < debt.serial));
        let covers = |other: &PendingUndo, edit: &FieldEdit| {
            matches!(other.undo, Undo::Remove(..)) || other.edits().iter().any(|own| edit.path.starts_with(&own.path))
        };
        let mut groups = std::collections::BTreeMap::<Option<usize>, Vec<FieldEdit>>::new();
        for edit in debt.edits().iter().filter(|edit| !earlier.iter().any(|other| covers(other, edit))) {
            groups.entry(restored_by(debt, edit, &rest[1..])).or_default().push(edit.clone());
        }
        needed.extend(groups.into_iter().map(|(done_by, edits)| (*debt, debt.only(edits), done_by)));
    }
    // A machine must be on before anything in it can be cured.
    needed.sort_by_key(|(_, undo, _)| {
        (!matches!(undo, Undo::Cure { .. }), !matches!(undo, Undo::Cure { fault: Fault::PowerOff, .. }))
    });
    needed
}

impl Recorder<'_> {
    pub(super) fn open_faults(&self, name: &str) -> Vec<Fault> {
        let open = self.notes.debts.iter().filter(|debt| debt.settled_by.is_none() || debt.is_node_gone);
        let fault = |debt: &PendingUndo| match &debt.undo {
            Undo::Cure { node, fault, .. } if node == name => Some(*fault),
            _ => None,
        };
        open.filter_map(fault).collect()
    }

    /// `recorded` is what `change`, a part of `entry`, added to the journal.
    pub(super) fn owe(&mut self, entry: usize, change: &Change, mut recorded: Vec<(u64, Undo)>) {
        // A person's writes carry no stamp.
        for (_, undo) in &mut recorded {
            if let Undo::Restore { edits, .. } = undo {
                edits.retain(|edit| !edit.is_stamp());
            }
        }
        let removes = matches!(change, Change::Delete { .. } | Change::Evict { .. }) && !recorded.is_empty();
        let deleted_node = change.node().filter(|_| removes);
        self.notes.has_deleted_node |= deleted_node.is_some_and(|node| !self.notes.cast.added.contains_key(node));
        let ends = |debt: &PendingUndo| match (change, &debt.undo) {
            (Change::Heal { node }, Undo::Cure { node: own, .. }) => node == own,
            (_, Undo::Cure { node, .. } | Undo::RemoveNode(node)) => deleted_node == Some(node),
            _ => removes && debt.target() == change.target(),
        };
        if removes || matches!(change, Change::Heal { .. }) {
            let open = self.notes.debts.iter_mut().filter(|debt| debt.settled_by.is_none() || debt.is_node_gone);
            for debt in open.filter(|debt| ends(debt)) {
                (debt.settled_by, debt.is_node_gone) = (Some(entry), removes && matches!(debt.undo, Undo::Cure { .. }));
            }
        }
        let possible = recorded.into_iter().filter(|(_, undo)| !matches!(undo, Undo::Impossible));
        let debt = |(serial, undo)| PendingUndo { entry, serial, undo, settled_by: None, is_node_gone: false };
        self.notes.debts.extend(possible.map(debt));
    }

    fn means_of(&self, debt: &PendingUndo, undo: &Undo, is_setup: bool) -> Vec<Means> {
        match undo {
            Undo::Cure { node, fault, .. } if debt.is_node_gone => {
                vec![Means::ByHand(format!("only if {node} has not been deleted yet, undo its {fault}"))]
            }
            Undo::Cure { node, fault, .. } => vec![Means::ByHand(cure(node, *fault))],
            Undo::Run(words) => vec![Means::Command(self.program(words))],
            Undo::RemoveNode(_) if self.notes.has_deleted_node => vec![],
            Undo::RemoveNode(node) => vec![
                Means::Command(shell_line(&["kubectl", "drain", node, "--ignore-daemonsets"])),
                Means::ByHand(format!("once it is drained, take {node} out of its pool")),
            ],
            Undo::Remove(subject) if !is_setup => {
                let removal = |command| Means::Removal { command, target: subject.target.clone() };
                undo.commands("").into_iter().map(removal).collect()
            }
            _ => undo.commands("").into_iter().map(Means::Command).collect(),
        }
    }

    /// The set-up's come last, and leave the others whole: on a real cluster nobody undoes the set-up.
    fn undoing<'d>(
        &self,
        debts: impl Iterator<Item = &'d PendingUndo>,
        fixture: usize,
    ) -> Vec<(&'d PendingUndo, RollbackStep)> {
        let (setup, drill): (Vec<&PendingUndo>, Vec<&PendingUndo>) =
            debts.partition(|debt| self.notes.is_setup(debt.entry, fixture));
        let mut reversals = vec![];
        for (debts, is_setup) in [(drill, false), (setup, true)] {
            for (debt, undo, done_by) in net(&debts) {
                let reversal = |means| (debt, RollbackStep { entry: debt.entry, means, is_setup, done_by });
                reversals.extend(self.means_of(debt, &undo, is_setup).into_iter().map(reversal));
            }
        }
        reversals
    }

    /// The script has called `rollback()`, which took entries out of the journal.
    pub(super) fn rolled_back(&mut self) {
        let left: HashSet<u64> = self.live.journal.lock().since(0).into_iter().map(|(serial, _)| serial).collect();
        let mut debts = std::mem::take(&mut self.notes.debts);
        let is_paid = |debt: &PendingUndo| debt.settled_by.is_none() && !left.contains(&debt.serial);
        for (debt, reversal) in self.undoing(debts.iter().filter(|debt| is_paid(debt)), self.notes.fixture()) {
            if reversal.done_by.is_none() {
                let action = Instruction::new("roll back".into(), reversal.means);
                self.perform(Instruction { target: debt.target().cloned(), is_setup: reversal.is_setup, ..action });
            }
        }
        let entry = self.notes.entries.len().saturating_sub(1);
        debts.iter_mut().filter(|debt| is_paid(debt)).for_each(|debt| debt.settled_by = Some(entry));
        self.notes.debts = debts;
    }

    pub(super) fn reversals(&self, fixture: usize) -> Vec<RollbackStep> {
        self.undoing(self.notes.debts.iter(), fixture).into_iter().map(|(_, reversal)| reversal).collect()
    }
}
