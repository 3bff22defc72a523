//! Going back to a checkpoint, or to how the cluster was found.

use std::{collections::VecDeque, time::Duration};

use super::{
    Drill, Mark,
    activity::Activity,
    checkpoints::{Baseline, is_healthy},
    session::Session,
};
use crate::{
    base::{Error, ErrorKind, Order, Result, duration},
    change::{Complaint, Executor, Reversal, Round, Subject, Undo, VERIFY_TIMEOUT, is_hopeless, store::Standing},
    event::Event,
    k8s::kind::{NAMESPACE, NODE},
};

const RECOVERY_TIMEOUT: Duration = Duration::from_secs(300);
const ROUND_PERIOD: Duration = Duration::from_millis(500);
/// How long a mid-run rollback spends on cleanups. The final rollback finishes any that remain.
const CLEANUP_TIMEOUT: Duration = Duration::from_secs(60);

/// How long undos are tried again while a webhook that fails closed does not answer.
const WEBHOOK_TIMEOUT: Duration = Duration::from_secs(120);
const WEBHOOK_PAUSE: Duration = Duration::from_secs(2);

/// One rollback, to `baseline`.
pub struct Rollback<'a> {
    drill: &'a Drill,
    session: &'a Session,
    baseline: Baseline,
}

impl Rollback<'_> {
    /// What the cluster still shows of a change that has been undone, if anything.
    fn complaint(&self, reversal: &Reversal) -> Option<Complaint> {
        let target = reversal.undo.shows_in()?;
        let is_watched = self.session.view().has(&target.kind)
            && self.session.observer.check_sight(&target.kind, &target.namespace).is_ok();
        let now = match if is_watched { Ok(self.session.view().get(&target)) } else { self.session.api.get(&target) } {
            Ok(found) => found?,
            Err(error) => return Some(format!("cannot look at {target}: {error}").into()),
        };
        if matches!(reversal.undo, Undo::Remove(_)) {
            return reversal.undo.complaint(&now, None, &self.session.namespace);
        }
        let before = self.baseline.objects.get(&NODE)?.iter().find(|node| node.name() == target.name)?;
        let has_older_fault =
            self.session.breakage().faults().iter().any(|fault| fault.target.as_node() == Some(&target.name));
        reversal.undo.complaint(&now, Some(before), &self.session.namespace).filter(|_| !has_older_fault)
    }

    fn is_own_namespace(&self, reversal: &Reversal) -> bool {
        matches!(&reversal.undo, Undo::Remove(created) if created.target == NAMESPACE.named("", &self.session.namespace))
    }

    /// The workloads in the scenario's scope that were healthy at `baseline` and are unhealthy now.
    fn unhealthy(&self) -> Vec<String> {
        let view = self.session.view();

        let is_unhealthy = |subject: &&Subject| {
            view.get(&subject.target).is_some_and(|now| {
                subject.means(&now) && self.session.scope.concerns(&view, &now) && !is_healthy(&view, &now)
            })
        };
        self.baseline
            .healthy
            .iter()
            .filter(is_unhealthy)
            .map(|subject| subject.target.relative_to(&self.session.namespace))
            .collect()
    }

    /// Undoes the changes since `mark`, or all, and waits for the workloads that were healthy then.
    pub fn to(drill: &Drill, mark: Option<Mark>) -> Result<()> {
        drill.changes().check_allowed()?;
        let session = drill.session()?;
        Rollback { drill, session, baseline: session.checkpoints.get(mark.unwrap_or(Mark::START))? }.in_mid_run()
    }

    /// The last rollback. There is nothing to do if the cluster never finished starting.
    pub(super) fn everything(drill: &Drill, session: &Session) -> Result<()> {
        session
            .checkpoints
            .get(Mark::START)
            .map_or(Ok(()), |baseline| Rollback { drill, session, baseline }.at_the_end())
    }

    fn in_mid_run(&self) -> Result<()> {
        let reversals =
            self.drill.changes().with_executor(|executor| Ok(executor.reversals(self.baseline.position)))?;
        self.undo_all(&reversals)?;
        self.drill.announce(Activity::RolledBack);
        // If a fault from before the checkpoint is still active, workloads cannot be expected to recover.
        let excused = !self.session.breakage().faults().is_empty();
        if excused {
            Ok(())
        } else {
            self.await_health().map(|()| self.drill.announce(Activity::Recovered(&self.baseline.healthy)))
        }
    }

    fn await_health(&self) -> Result<()> {
        if self.drill.waiter().until(RECOVERY_TIMEOUT, &mut || Ok(self.unhealthy().is_empty()))? {
            return Ok(());
        }
        let (unhealthy, waited) = (self.unhealthy().join(", "), duration::format(RECOVERY_TIMEOUT));
        Err(Error::assertion(format!(
            "the changes are undone, but {unhealthy} did not become ready again within {waited}"
        )))
    }

    fn at_the_end(&self) -> Result<()> {
        self.drill.emit(Event::Progress { activity: "rolling back".into() });
        let lasts = self.session.backend.outlives_scenario();
        let journal_store = self.session.backend.policy().and_then(|policy| policy.journal_store.as_ref());
        if journal_store.is_some_and(|journal_store| {
            journal_store.standing(&self.session.journal().to_store()) == Standing::Recovered
        }) {
            self.drill
                .emit(Event::Note { text: "`kubedrill recover` has taken over, and the rollback is done".into() });
            return Ok(());
        }
        if !lasts {
            self.session.journal().forget_traces();
        }
        if self.session.backend.check().is_ok() {
            let mut reversals = self.drill.changes().with_executor(|executor| Ok(executor.reversals(0)))?;
            reversals.retain(|reversal| lasts || !self.is_own_namespace(reversal));
            let result = self.undo_all(&reversals);
            if lasts && result.is_ok() {
                self.await_health()?;
                if !self.session.scope.is_dirty() {
                    self.session.backend.left_clean();
                }
            }
            if lasts || self.session.backend.check().is_ok() {
                return result;
            }
        }
        let mut remaining = self.session.journal().reversals(0);
        remaining.retain(|reversal| !matches!(reversal.undo, Undo::Impossible));
        if lasts {
            let cleanups = self.session.journal().cleanups(0).into_iter().map(|(_, cleanup)| cleanup.to_string());
            let failures = remaining.iter().map(Reversal::description).chain(cleanups).collect();
            return self.drill.changes().with_executor(|executor| executor.incomplete(failures, 0));
        }
        // The cluster is gone, and our changes with it. Only `exec` commands can have had effects outside it.
        let (commands, others): (Vec<_>, Vec<_>) =
            remaining.iter().partition(|reversal| matches!(reversal.undo, Undo::Run(_)));
        self.drill.changes().with_executor(|executor| {
            executor.verified(others.into_iter());
            let executor = Executor { meanwhile: &|| Ok(()), ..*executor };
            let failure = |reversal: &Reversal| {
                executor.undo(reversal).err().map(|error| format!("{}: {error}", reversal.description()))
            };
            executor.incomplete(commands.into_iter().filter_map(failure).collect(), 0)
        })
    }

    /// Carries on past a failure, so that as little as possible is left.
    fn undo_all(&self, reversals: &[Reversal]) -> Result<()> {
        let finishing = self.drill.is_finishing();
        let (mut undone, mut irreversible, mut failures) = (vec![], vec![], vec![]);
        // Once the cluster is out of reach, each further wait for it would only delay the error.
        let mut blind = None;
        let (mut commands, mut descriptions) = (vec![], vec![]);
        let webhooks_until = self.drill.now() + WEBHOOK_TIMEOUT;
        let mut queue: VecDeque<(&Reversal, bool)> = reversals.iter().map(|reversal| (reversal, false)).collect();
        while let Some((reversal, is_retry)) = queue.pop_front() {
            let has_ended = matches!(&reversal.undo, Undo::Cure(cure) if !self.session.journal().is_open(cure));
            if !has_ended && !is_retry && !self.is_own_namespace(reversal) {
                commands.extend(reversal.undo.commands(&self.session.namespace));
            }
            match self.undo_one(reversal, &mut blind) {
                Ok(_) if matches!(reversal.undo, Undo::Impossible) => irreversible.push(reversal.description()),
                Ok(is_moot) => {
                    descriptions.extend(
                        reversal.descriptions.iter().filter(|_| !is_moot && !self.is_own_namespace(reversal)).cloned(),
                    );
                    undone.push(reversal);
                }
                // After a signal or a broken invariant, leave the rest to the final rollback.
                Err(error) if !finishing && matches!(error.kind, ErrorKind::Interrupted | ErrorKind::Violation) => {
                    return Err(error);
                }
                // A later undo may remove the webhook, or an earlier one may be bringing its pods back.
                Err(error) if error.message.contains("failed calling webhook") && self.drill.now() < webhooks_until => {
                    let has_waited = !is_retry || self.drill.waiter().until(WEBHOOK_PAUSE, &mut || Ok(false)).is_ok();
                    if has_waited {
                        queue.push_back((reversal, true));
                    } else {
                        failures.push(format!("{}: {error}", reversal.description()));
                    }
                }
                Err(error) => failures.push(format!("{}: {error}", reversal.description())),
            }
        }
        let outstanding = || {
            let mut all: Vec<Complaint> = undone.iter().filter_map(|reversal| self.complaint(reversal)).collect();
            all.order();
            all.dedup();
            all
        };
        let (start, position) = (self.drill.now(), if finishing { 0 } else { self.baseline.position });
        let verified = blind.map_or_else(|| self.await_undone(position, &outstanding), Err);
        if descriptions.len() + irreversible.len() + failures.len() > 0 {
            self.drill.emit(Event::RolledBack { undone: descriptions, irreversible, commands });
        }
        match verified {
            Err(error) if !finishing => return Err(error),
            Err(error) => failures.push(format!("it could not be verified: {error}")),
            Ok(()) => {}
        }
        failures.extend(outstanding().into_iter().map(|complaint| complaint.text));
        self.drill.changes().with_executor(|executor| {
            executor.verified(undone.iter().copied().filter(|reversal| self.complaint(reversal).is_none()));
            let unfinished = executor.clean_up(&Round { position, waited: self.drill.now() - start, is_last: true });
            failures.extend(unfinished.into_iter().filter(|_| finishing));
            failures.extend(executor.store().err().map(|error| error.message));
            let from_start = finishing && self.session.backend.outlives_scenario();
            executor.incomplete(failures, if from_start { 0 } else { self.baseline.position })
        })
    }

    /// Waits until nothing is `outstanding`, and meanwhile cleans up in rounds.
    fn await_undone(&self, position: u64, outstanding: &dyn Fn() -> Vec<Complaint>) -> Result<()> {
        let (start, mut next_round, mut is_clean) = (self.drill.now(), Duration::ZERO, false);
        let cleanup_timeout = if self.drill.is_finishing() { VERIFY_TIMEOUT } else { CLEANUP_TIMEOUT };
        let waited = self.drill.waiter().until(VERIFY_TIMEOUT, &mut || {
            let waited = self.drill.now() - start;
            let is_shown = is_hopeless(&outstanding(), waited);
            if waited >= next_round && self.session.journal().has_cleanups(position) {
                is_clean = self
                    .drill
                    .changes()
                    .with_executor(|executor| Ok(executor.clean_up(&Round { position, waited, is_last: false })))?
                    .is_empty();
                next_round = self.drill.now() - start + ROUND_PERIOD;
            }
            Ok(is_shown && (is_clean || waited > cleanup_timeout || !self.session.journal().has_cleanups(position)))
        });
        waited.map(drop)
    }

    /// Returns whether there turned out to be nothing to undo.
    fn undo_one(&self, reversal: &Reversal, blind: &mut Option<Error>) -> Result<bool> {
        // Verifying a removal is cheapest with a watch. If there can be none, the object is polled.
        if let Undo::Remove(subject) = &reversal.undo {
            let _ = self.session.watch(&subject.target.kind);
        }
        let finishing = self.drill.is_finishing();
        // The final rollback checks no invariants, and a watch error must not kill an undo command.
        let effect = self.drill.changes().with_executor(|executor| {
            Executor { meanwhile: if finishing { &|| Ok(()) } else { executor.meanwhile }, ..*executor }.undo(reversal)
        })?;
        effect.warnings.iter().for_each(|warning| self.drill.warn(warning));
        if blind.is_some() {
            return Ok(effect.is_moot);
        }
        let synchronized =
            if matches!(reversal.undo, Undo::Run(_)) { self.drill.waiter().synchronize() } else { Ok(()) };
        match synchronized.and_then(|()| self.drill.waiter().read_back(&effect)) {
            Err(error) if finishing => *blind = Some(error),
            seen => seen?,
        }
        Ok(effect.is_moot)
    }
}
