//! Working out the fewest rollback steps needed from any point at which a person stops.

use std::{
    cmp::Reverse,
    collections::{BTreeSet, HashMap, HashSet},
};

use super::{Recorder, actions::cure, helm::Revision};
use crate::{
    base::{Order, text::shell_line},
    change::{Change, Journal, Operation, Undo, fault::Fault},
    event::procedure::{Instruction, Means, RollbackStep},
    k8s::{Target, fields::FieldEdit},
};

/// The undo of one change.
pub(super) struct PendingUndo {
    entry: usize,
    serial: u64,
    undo: Undo,
    /// The entry that rolled it back, healed it or deleted its object.
    settled_by: Option<usize>,
    /// For a fault: the `settled_by` entry deleted the Node object, but did not repair the machine.
    is_node_gone: bool,
    /// For a call of `helm()`, which stands for all its changes. `serial` is that of the last.
    revision: Option<Revision>,
}

impl PendingUndo {
    fn target(&self) -> Option<&Target> {
        match &self.undo {
            Undo::Restore { subject, .. } | Undo::Remove(subject) => Some(&subject.target),
            _ => None,
        }
    }

    fn fault(&self) -> Option<&Fault> {
        if let Undo::Cure(cure) = &self.undo { cure.fault.as_deref() } else { None }
    }

    fn edits(&self) -> &[FieldEdit] {
        if let Undo::Restore { edits, .. } = &self.undo { edits } else { &[] }
    }

    /// Whether `later` is a Helm revision that was made on top of this one.
    fn is_under(&self, later: &Self) -> bool {
        let is_open = self.entry < later.entry && self.settled_by.is_none_or(|by| by > later.entry);
        is_open && self.revision.as_ref().zip(later.revision.as_ref()).is_some_and(|(a, b)| a.release == b.release)
    }

    fn only(&self, wanted: Vec<FieldEdit>) -> Undo {
        let mut undo = self.undo.clone();
        if let Undo::Restore { edits, .. } = &mut undo {
            *edits = wanted;
        }
        undo
    }
}

/// An undo that is needed once `PendingUndo`'s change has been made, until the entry that makes it needless.
type Step<'a> = (&'a PendingUndo, Undo, Option<usize>);

/// The fields that the journal would restore, if the drill stopped after `entry`. `history` is that of one object.
fn net_edits(history: &[&PendingUndo], entry: usize) -> Vec<FieldEdit> {
    let open =
        history.iter().filter(|pending| pending.entry <= entry && pending.settled_by.is_none_or(|by| by > entry));
    let reversals = Journal::of(open.map(|pending| pending.undo.clone())).reversals(0);
    reversals
        .into_iter()
        .flat_map(|reversal| if let Undo::Restore { edits, .. } = reversal.undo { edits } else { vec![] })
        .collect()
}

/// Replays the journal after each entry, and attributes each field to the change that first made it need restoring.
fn restoring_steps<'a>(history: &[&'a PendingUndo]) -> Vec<Step<'a>> {
    let entries: BTreeSet<usize> =
        history.iter().flat_map(|pending| pending.settled_by.into_iter().chain([pending.entry])).collect();
    let mut fields: Vec<(&PendingUndo, &FieldEdit, Option<usize>)> = vec![];
    for entry in entries {
        let net = net_edits(history, entry);
        let differs = |field: &FieldEdit| {
            net.iter().any(|edit| edit.path.starts_with(&field.path) || field.path.starts_with(&edit.path))
        };
        for pending in history.iter().filter(|pending| pending.entry == entry) {
            for edit in pending.edits().iter().filter(|edit| differs(edit)) {
                if !fields.iter().any(|(_, known, _)| edit.path.starts_with(&known.path)) {
                    fields.push((pending, edit, None));
                }
            }
        }
        for (_, field, done_by) in &mut fields {
            *done_by = if differs(field) { None } else { done_by.or(Some(entry)) };
        }
    }
    fields.order_by_key(|(pending, _, done_by)| (pending.serial, *done_by));
    let groups = fields.chunk_by(|(a, _, done_a), (b, _, done_b)| (a.serial, done_a) == (b.serial, done_b));
    groups
        .map(|group| {
            (group[0].0, group[0].0.only(group.iter().map(|(_, edit, _)| (*edit).clone()).collect()), group[0].2)
        })
        .collect()
}

/// In the order of undoing. Replaying every undo would bring back each state in between, a bad image included.
fn steps<'a>(undos: &[&'a PendingUndo]) -> Vec<Step<'a>> {
    let mut histories = HashMap::<&Target, Vec<&PendingUndo>>::new();
    for (target, pending) in undos.iter().filter_map(|pending| Some((pending.target()?, pending))) {
        histories.entry(target).or_default().push(pending);
    }
    let others = undos.iter().filter(|pending| !matches!(pending.undo, Undo::Restore { .. }));
    let mut steps: Vec<Step> = others.map(|pending| (*pending, pending.undo.clone(), pending.settled_by)).collect();
    steps.extend(histories.values().flat_map(|history| restoring_steps(history)));
    steps.order_by_key(|(pending, undo, _)| (undo.rank(), Reverse(pending.serial)));
    steps
}

impl Recorder<'_> {
    pub(super) fn open_faults(&self, target: &Target) -> Vec<&Fault> {
        let open = self.recording.undos.iter().filter(|pending| pending.settled_by.is_none() || pending.is_node_gone);
        open.filter_map(PendingUndo::fault).filter(|fault| fault.target.object().as_ref() == Some(target)).collect()
    }

    pub(super) fn fault_ended(&mut self, fault: &Fault) {
        let latest = self.recording.entries.len().saturating_sub(1);
        for pending in self.recording.undos.iter_mut().filter(|pending| pending.fault() == Some(fault)) {
            pending.settled_by.get_or_insert(latest.max(pending.entry + 1));
        }
    }

    pub(super) fn note_revision(&mut self, entry: usize, revision: Revision) {
        let (serial, undo) = (self.session.journal().position(), Undo::Impossible);
        self.recording.undos.push(PendingUndo {
            entry,
            serial,
            undo,
            settled_by: None,
            is_node_gone: false,
            revision: Some(revision),
        });
    }

    /// `recorded` is what `change`, a part of `entry`, added to the journal.
    pub(super) fn note_undos(&mut self, entry: usize, change: &Change, mut recorded: Vec<(u64, Undo)>) {
        if let Some(pending) =
            self.recording.undos.last_mut().filter(|last| last.entry == entry && last.revision.is_some())
        {
            pending.serial = recorded.last().map_or(pending.serial, |(serial, _)| *serial);
            return;
        }
        // Changes made by hand do not carry kubedrill's stamp, so there is none to undo.
        for (_, undo) in &mut recorded {
            if let Undo::Restore { edits, .. } = undo {
                edits.retain(|edit| !edit.is_stamp());
            }
        }
        let removes =
            matches!(change.operation, Operation::Delete { .. } | Operation::Evict { .. }) && !recorded.is_empty();
        let deleted_node = change.node().filter(|_| removes);
        self.recording.has_deleted_node |=
            deleted_node.is_some_and(|node| !self.recording.names.added.contains_key(node));
        let ends = |pending: &PendingUndo| match (&change.operation, &pending.undo) {
            (Operation::Heal(target), Undo::Cure(cure)) => cure.target.object().as_ref() == Some(target),
            (_, Undo::Cure(cure)) => deleted_node.is_some() && deleted_node == cure.target.as_node(),
            (_, Undo::RemoveNode(node)) => deleted_node == Some(node),
            _ => removes && pending.target() == change.target(),
        };
        if removes || matches!(change.operation, Operation::Heal(_)) {
            let open =
                self.recording.undos.iter_mut().filter(|pending| pending.settled_by.is_none() || pending.is_node_gone);
            for pending in open.filter(|pending| ends(pending)) {
                (pending.settled_by, pending.is_node_gone) =
                    (Some(entry), removes && matches!(pending.undo, Undo::Cure { .. }));
            }
        }
        let possible =
            recorded.into_iter().filter(|(_, undo)| !matches!(undo, Undo::Impossible) && change.is_reversible());
        let pending =
            |(serial, undo)| PendingUndo { entry, serial, undo, settled_by: None, is_node_gone: false, revision: None };
        self.recording.undos.extend(possible.map(pending));
    }

    fn means_of(&self, pending: &PendingUndo, undo: &Undo, is_setup: bool) -> Vec<Means> {
        match undo {
            _ if let Some(revision) = &pending.revision => vec![self.helm_rollback(revision, is_setup)],
            _ if let Some(fault) = pending.fault().filter(|_| pending.is_node_gone) => {
                let text = format!("only if {{node}} has not been deleted yet, undo its {}", fault.kind.noun);
                vec![Means::ByHand(fault.instruction(&text))]
            }
            Undo::Cure(_) => pending.fault().and_then(cure).map(Means::ByHand).into_iter().collect(),
            Undo::Run(words) => vec![Means::Command(self.program(words))],
            Undo::RemoveNode(_) if self.recording.has_deleted_node => vec![],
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

    /// The set-up's undos come last and are not merged with the others, since nobody undoes set-up on a real cluster.
    fn undoing<'d>(
        &self,
        undos: impl Iterator<Item = &'d PendingUndo>,
        fixture: usize,
    ) -> Vec<(&'d PendingUndo, RollbackStep)> {
        let (setup, drill): (Vec<&PendingUndo>, Vec<&PendingUndo>) =
            undos.partition(|pending| self.recording.is_setup(pending.entry, fixture));
        let mut reversals = vec![];
        for (undos, is_setup) in [(drill, false), (setup, true)] {
            for (pending, undo, done_by) in steps(&undos) {
                // Going back to before the first revision undoes the later ones too.
                if undos.iter().any(|earlier| earlier.is_under(pending)) {
                    continue;
                }
                let reversal = |means| (pending, RollbackStep { entry: pending.entry, means, is_setup, done_by });
                reversals.extend(self.means_of(pending, &undo, is_setup).into_iter().map(reversal));
            }
        }
        reversals
    }

    /// The script has called `rollback()`, which took entries out of the journal.
    pub(super) fn rolled_back(&mut self) {
        let left: HashSet<u64> = self.session.journal().since(0).into_iter().map(|(serial, _)| serial).collect();
        let mut undos = std::mem::take(&mut self.recording.undos);
        let is_undone = |pending: &PendingUndo| pending.settled_by.is_none() && !left.contains(&pending.serial);
        for (pending, reversal) in
            self.undoing(undos.iter().filter(|pending| is_undone(pending)), self.recording.fixture())
        {
            if reversal.done_by.is_none() {
                // A rollback to between two Helm revisions has no revision number that holds on another cluster.
                let stays = |earlier: &&PendingUndo| {
                    earlier.is_under(pending) && !self.recording.is_setup(earlier.entry, self.recording.fixture())
                };
                let earlier = undos.iter().rfind(stays).and_then(|earlier| earlier.revision.as_ref());
                let means = earlier.map_or(reversal.means, |revision| Means::Command(revision.command.clone()));
                let action = Instruction::new("roll back".into(), means);
                self.perform(Instruction { target: pending.target().cloned(), is_setup: reversal.is_setup, ..action });
            }
        }
        let entry = self.recording.entries.len().saturating_sub(1);
        undos.iter_mut().filter(|pending| is_undone(pending)).for_each(|pending| pending.settled_by = Some(entry));
        self.recording.undos = undos;
    }

    pub(super) fn reversals(&self, fixture: usize) -> Vec<RollbackStep> {
        self.undoing(self.recording.undos.iter(), fixture).into_iter().map(|(_, reversal)| reversal).collect()
    }
}
