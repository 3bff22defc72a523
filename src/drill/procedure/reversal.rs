//! The shortest way back, from wherever a person stops.

use std::collections::{HashMap, HashSet};

use super::{Scribe, actions::cure};
use crate::{
    change::{Change, Undo},
    clock::lock,
    model::{
        Target,
        fault::Fault,
        fields::FieldEdit,
        procedure::{Action, Means, Reversal},
    },
};

/// The undo of one change.
pub(super) struct Debt {
    entry: usize,
    serial: u64,
    undo: Undo,
    /// The entry that rolled it back, healed it or deleted its object.
    settled_by: Option<usize>,
}

impl Debt {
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
fn restored_by(first: &Debt, edit: &FieldEdit, later: &[&Debt]) -> Option<usize> {
    let overlaps = |other: &&FieldEdit| other.path.starts_with(&edit.path) || edit.path.starts_with(&other.path);
    let touching = later.iter().filter_map(|debt| Some((*debt, debt.edits().iter().find(overlaps)?)));
    let touching: Vec<(&Debt, &FieldEdit)> = [(first, edit)].into_iter().chain(touching).collect();
    let last_word = touching.iter().map(|(debt, _)| debt.settled_by.unwrap_or(debt.entry)).max();
    match touching.iter().rfind(|(debt, _)| debt.settled_by.is_none()) {
        Some((_, last)) if last.path != edit.path || last.after != edit.before => None,
        _ => last_word,
    }
}

/// Each undo that is needed, with its debt and the entry that makes it needless: faults, then the newest first.
/// Replaying every undo would bring back each state in between, a bad image included.
fn net<'a>(debts: &[&'a Debt]) -> Vec<(&'a Debt, Undo, Option<usize>)> {
    let mut by_target = HashMap::<&Target, Vec<&Debt>>::new();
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
        let covers = |other: &Debt, edit: &FieldEdit| {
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

impl Scribe<'_> {
    pub(super) fn open_faults(&self, name: &str) -> Vec<Fault> {
        let open = self.notes.debts.iter().filter(|debt| debt.settled_by.is_none());
        let fault = |debt: &Debt| match &debt.undo {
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
        let ends = |debt: &Debt| match (change, &debt.undo) {
            (Change::Heal { node }, Undo::Cure { node: own, .. }) => node == own,
            _ => removes && debt.target() == change.target(),
        };
        if removes || matches!(change, Change::Heal { .. }) {
            let ended = self.notes.debts.iter_mut().filter(|debt| debt.settled_by.is_none() && ends(debt));
            ended.for_each(|debt| debt.settled_by = Some(entry));
        }
        let possible = recorded.into_iter().filter(|(_, undo)| !matches!(undo, Undo::Impossible));
        self.notes.debts.extend(possible.map(|(serial, undo)| Debt { entry, serial, undo, settled_by: None }));
    }

    fn means_of(&self, undo: &Undo) -> Vec<Means> {
        match undo {
            Undo::Cure { node, fault, .. } => vec![Means::ByHand(cure(node, *fault))],
            Undo::Run(words) => vec![Means::Command(self.program(words))],
            _ => undo.commands("").into_iter().map(Means::Command).collect(),
        }
    }

    /// The script has called `rollback()`, which took entries out of the journal.
    pub(super) fn rolled_back(&mut self) {
        let left: HashSet<u64> = lock(&self.live.journal).since(0).into_iter().map(|(serial, _)| serial).collect();
        let mut debts = std::mem::take(&mut self.notes.debts);
        let is_paid = |debt: &Debt| debt.settled_by.is_none() && !left.contains(&debt.serial);
        for (debt, undo, done_by) in net(&debts.iter().filter(|debt| is_paid(debt)).collect::<Vec<_>>()) {
            for means in self.means_of(&undo).into_iter().filter(|_| done_by.is_none()) {
                self.perform(Action { target: debt.target().cloned(), ..Action::new("roll back".into(), means) });
            }
        }
        let entry = self.notes.entries.len().saturating_sub(1);
        debts.iter_mut().filter(|debt| is_paid(debt)).for_each(|debt| debt.settled_by = Some(entry));
        self.notes.debts = debts;
    }

    /// The fixture's come last, and leave the others whole: on a real cluster nobody deletes the fixture.
    pub(super) fn reversals(&mut self, fixture: usize) -> Vec<Reversal> {
        let debts = std::mem::take(&mut self.notes.debts);
        let (setup, drill): (Vec<&Debt>, Vec<&Debt>) = debts.iter().partition(|debt| debt.entry < fixture);
        let mut reversals = vec![];
        for (debt, undo, done_by) in net(&drill).into_iter().chain(net(&setup)) {
            reversals.extend(self.means_of(&undo).into_iter().map(|means| Reversal {
                entry: debt.entry,
                means,
                done_by,
            }));
        }
        reversals
    }
}
