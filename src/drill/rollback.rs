//! Going back to a checkpoint, or to how the cluster was found.

use std::{sync::atomic::Ordering::SeqCst, time::Duration};

use super::{
    Drill, Mark,
    live::Live,
    marks::{Baseline, is_healthy},
};
use crate::{
    base::{Error, ErrorKind, Result, duration},
    change::{Complaint, Executor, Reversal, Round, Subject, Undo, VERIFY_TIMEOUT, is_hopeless, store::Standing},
    event::Event,
    k8s::kind::{NAMESPACE, NODE},
};

const RECOVERY_TIMEOUT: Duration = Duration::from_secs(300);
const ROUND_PERIOD: Duration = Duration::from_millis(500);
/// For the cleanups of a rollback in mid-run. What is not done by then, the last rollback finishes.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(60);

impl Live {
    /// What of an undone step does not show in the cluster yet.
    fn complaint(&self, reversal: &Reversal, baseline: &Baseline) -> Option<Complaint> {
        let target = reversal.undo.shows_in()?;
        let is_watched = self.view().has(&target.kind) && self.check_sight(&target.kind, &target.namespace).is_ok();
        let now = match if is_watched { Ok(self.view().get(&target)) } else { self.api.get(&target) } {
            Ok(found) => found?,
            Err(error) => return Some(format!("cannot look at {target}: {error}").into()),
        };
        if matches!(reversal.undo, Undo::Remove(_)) {
            return reversal.undo.complaint(&now, None, &self.namespace);
        }
        let before = baseline.objects.get(&NODE)?.iter().find(|own| own.name() == target.name)?;
        let has_older_fault = self.journal.lock().faults.iter().any(|(node, _)| *node == target.name);
        reversal.undo.complaint(&now, Some(before), &self.namespace).filter(|_| !has_older_fault)
    }

    fn is_own_namespace(&self, reversal: &Reversal) -> bool {
        matches!(&reversal.undo, Undo::Remove(own) if own.target == NAMESPACE.named("", &self.namespace))
    }

    /// The workloads that were healthy at `baseline`, could have been hurt by the scenario, and are not now.
    fn ailing(&self, baseline: &Baseline) -> Vec<String> {
        let view = self.view();

        let ails = |subject: &&Subject| {
            view.get(&subject.target)
                .is_some_and(|now| subject.means(&now) && self.concerns(&view, &now) && !is_healthy(&view, &now))
        };
        baseline.healthy.iter().filter(ails).map(|subject| subject.target.relative_to(&self.namespace)).collect()
    }
}

impl Drill {
    /// Undoes the changes since `mark`, or all, and waits for the workloads that were healthy then.
    pub fn rollback(&self, mark: Option<Mark>) -> Result<()> {
        self.forbid_in_condition("change the cluster")?;
        let live = self.live()?;
        let baseline = live.baseline(mark.unwrap_or(Mark::START))?;
        let reversals = self.act(live, |executor| Ok(executor.reversals(baseline.position)))?;
        self.undo_all(live, &reversals, &baseline)?;
        self.note_rollback();
        // With an older fault still in force, health is not the rollback's to restore.
        let excused = !live.journal.lock().faults.is_empty();
        if excused {
            Ok(())
        } else {
            self.await_health(live, &baseline).map(|()| self.note_recovered(&baseline.healthy))
        }
    }

    fn await_health(&self, live: &Live, baseline: &Baseline) -> Result<()> {
        if self.wait_until(RECOVERY_TIMEOUT, &mut || Ok(live.ailing(baseline).is_empty()))? {
            return Ok(());
        }
        let (ailing, waited) = (live.ailing(baseline).join(", "), duration::format(RECOVERY_TIMEOUT));
        Err(Error::assertion(format!(
            "the changes are undone, but {ailing} did not become ready again within {waited}"
        )))
    }

    pub(super) fn roll_back_everything(&self) -> Result<()> {
        let Some(live) = self.0.live.get() else { return Ok(()) };
        let Ok(baseline) = live.baseline(Mark::START) else { return Ok(()) };
        self.emit(Event::Progress { activity: "rolling back".into() });
        let lasts = live.backend.outlives_scenario();
        let journal_store = live.backend.policy().and_then(|policy| policy.journal_store.as_ref());
        if journal_store
            .is_some_and(|journal_store| journal_store.standing(&live.journal.lock().to_store()) == Standing::Recovered)
        {
            self.emit(Event::Note { text: "`kubedrill recover` has taken over, and the rollback is done".into() });
            return Ok(());
        }
        if !lasts {
            live.journal.lock().forget_traces();
        }
        if live.backend.check().is_ok() {
            let mut reversals = self.act(live, |executor| Ok(executor.reversals(0)))?;
            reversals.retain(|reversal| lasts || !live.is_own_namespace(reversal));
            let result = self.undo_all(live, &reversals, &baseline);
            if lasts && result.is_ok() {
                self.await_health(live, &baseline)?;
                if !live.is_dirty.load(SeqCst) {
                    live.backend.left_clean();
                }
            }
            if lasts || live.backend.check().is_ok() {
                return result;
            }
        }
        let mut remaining = live.journal.lock().reversals(0);
        remaining.retain(|reversal| !matches!(reversal.undo, Undo::Impossible));
        if lasts {
            let cleanups = live.journal.lock().cleanups(0).into_iter().map(|(_, cleanup)| cleanup.to_string());
            let failures = remaining.iter().map(Reversal::description).chain(cleanups).collect();
            return self.act(live, |executor| executor.incomplete(failures, 0));
        }
        // The cluster has died with our changes in it. Only commands can have reached beyond it.
        let (commands, others): (Vec<_>, Vec<_>) = remaining.iter().partition(|own| matches!(own.undo, Undo::Run(_)));
        self.act(live, |executor| {
            executor.verified(others.into_iter());
            let executor = Executor { meanwhile: &|| Ok(()), ..*executor };
            let failure =
                |own: &Reversal| executor.undo(own).err().map(|error| format!("{}: {error}", own.description()));
            executor.incomplete(commands.into_iter().filter_map(failure).collect(), 0)
        })
    }

    /// Carries on past a failure, so that as little as possible is left.
    fn undo_all(&self, live: &Live, reversals: &[Reversal], baseline: &Baseline) -> Result<()> {
        let finishing = self.state().finishing;
        let (mut undone, mut irreversible, mut failures) = (vec![], vec![], vec![]);
        // Once the cluster is out of reach, each further wait for it would only delay the error.
        let mut blind = None;
        let (mut commands, mut descriptions) = (vec![], vec![]);
        for reversal in reversals {
            if !self.act(live, |executor| Ok(executor.is_done(&reversal.undo)))? && !live.is_own_namespace(reversal) {
                commands.extend(reversal.undo.commands(&live.namespace));
            }
            match self.undo_one(live, reversal, &mut blind) {
                Ok(_) if matches!(reversal.undo, Undo::Impossible) => irreversible.push(reversal.description()),
                Ok(is_moot) => {
                    descriptions.extend(
                        reversal.descriptions.iter().filter(|_| !is_moot && !live.is_own_namespace(reversal)).cloned(),
                    );
                    undone.push(reversal);
                }
                // What a signal or a broken invariant cuts short, the last rollback finishes.
                Err(error) if !finishing && matches!(error.kind, ErrorKind::Interrupted | ErrorKind::Violation) => {
                    return Err(error);
                }
                Err(error) => failures.push(format!("{}: {error}", reversal.description())),
            }
        }
        let outstanding = || {
            let mut all: Vec<Complaint> = undone.iter().filter_map(|own| live.complaint(own, baseline)).collect();
            all.sort();
            all.dedup();
            all
        };
        let (start, position) = (self.now(), if finishing { 0 } else { baseline.position });
        let verified = blind.map_or_else(|| self.await_undone(live, position, &outstanding), Err);
        if descriptions.len() + irreversible.len() + failures.len() > 0 {
            self.emit(Event::RolledBack { undone: descriptions, irreversible, commands });
        }
        match verified {
            Err(error) if !finishing => return Err(error),
            Err(error) => failures.push(format!("it could not be verified: {error}")),
            Ok(()) => {}
        }
        failures.extend(outstanding().into_iter().map(|complaint| complaint.text));
        self.act(live, |executor| {
            executor.verified(undone.iter().copied().filter(|reversal| live.complaint(reversal, baseline).is_none()));
            let unfinished = executor.clean_up(&Round { position, waited: self.now() - start, is_last: true });
            failures.extend(unfinished.into_iter().filter(|_| finishing));
            failures.extend(executor.store().err().map(|error| error.message));
            let from_start = finishing && live.backend.outlives_scenario();
            executor.incomplete(failures, if from_start { 0 } else { baseline.position })
        })
    }

    /// Waits until nothing is `outstanding`, and meanwhile cleans up in rounds.
    fn await_undone(&self, live: &Live, position: u64, outstanding: &dyn Fn() -> Vec<Complaint>) -> Result<()> {
        let (start, mut next_round, mut is_clean) = (self.now(), Duration::ZERO, false);
        let cleanup_timeout = if self.state().finishing { VERIFY_TIMEOUT } else { CLEANUP_TIMEOUT };
        let waited = self.wait_until(VERIFY_TIMEOUT, &mut || {
            let waited = self.now() - start;
            let is_shown = is_hopeless(&outstanding(), waited);
            if waited >= next_round && live.journal.lock().has_cleanups(position) {
                is_clean = self
                    .act(live, |executor| Ok(executor.clean_up(&Round { position, waited, is_last: false })))?
                    .is_empty();
                next_round = self.now() - start + ROUND_PERIOD;
            }
            Ok(is_shown && (is_clean || waited > cleanup_timeout || !live.journal.lock().has_cleanups(position)))
        });
        waited.map(drop)
    }

    /// Returns whether there turned out to be nothing to undo.
    fn undo_one(&self, live: &Live, reversal: &Reversal, blind: &mut Option<Error>) -> Result<bool> {
        // Verifying a removal is cheapest with a watch. If there can be none, the object is polled.
        if let Undo::Remove(subject) = &reversal.undo {
            let _ = live.watch(&subject.target.kind);
        }
        let finishing = self.state().finishing;
        // In the last rollback nothing is judged, and trouble with a watch must not kill an undo's command.
        let effect = self.act(live, |executor| {
            Executor { meanwhile: if finishing { &|| Ok(()) } else { executor.meanwhile }, ..*executor }.undo(reversal)
        })?;
        effect.warnings.iter().for_each(|warning| self.warn(warning));
        if blind.is_some() {
            return Ok(effect.is_moot);
        }
        let synchronized = if matches!(reversal.undo, Undo::Run(_)) { self.synchronize() } else { Ok(()) };
        match synchronized.and_then(|()| effect.trace.iter().try_for_each(|trace| self.read_back(live, trace))) {
            Err(error) if finishing => *blind = Some(error),
            seen => seen?,
        }
        Ok(effect.is_moot)
    }
}
