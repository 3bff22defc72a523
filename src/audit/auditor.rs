//! The audit: every node and zone failure and every restart, and what each did to the workloads.

use std::sync::Arc;

use parking_lot::Mutex;

use super::{
    Draft, Review, Setup,
    findings::{self, Observations},
    plan::Plan,
};
use crate::{
    base::Result,
    event::{
        Event,
        finding::{Attempt, Audit, Severity, Stage, Upgrade},
    },
    trial::{self, Observation, Sandbox, Trial, judge, state::State, wording},
};

/// How far an audit has got.
pub enum Progress<'a> {
    Settled {
        workloads: usize,
        cluster: &'a str,
    },
    /// Counted from 1. The total may still change.
    Tried {
        number: usize,
        total: usize,
        attempt: &'a Attempt,
        problems: Vec<String>,
    },
}

pub struct Auditor<'a> {
    pub setup: &'a Setup<'a>,
    /// Whether the user chose the nodes. If not, a lack of room says little about their cluster.
    pub is_size_known: bool,
    pub on_progress: &'a (dyn Fn(Progress) + Sync),
}

/// The results so far, of all workers. They are kept when a cluster is replaced.
#[derive(Default)]
struct Notes {
    plan: Plan,
    observations: Observations,
}

impl Auditor<'_> {
    pub fn run(&self, review: &Review) -> Draft {
        let (setup, notes, draft) = (self.setup, Mutex::default(), Mutex::new(Draft::new(self.setup)));
        // A cluster is used until it cannot be made as it was. Each runs at least one fault, so this ends.
        setup.in_parallel(|worker| setup.on_clusters(&draft, |drill| self.use_cluster(worker, drill, &notes, &draft)));
        let (Notes { mut plan, observations }, mut draft) = (notes.into_inner(), draft.into_inner());
        for (name, stages) in &mut draft.audit.workloads {
            stages.extend(plan.take_results(name));
        }
        draft.audit.remarks.extend(plan.remarks());
        let with_claim = |observation: Observation| {
            let (claim, statements) = judge::check(&observation, self.setup.input.capture.is_some());
            (observation, (claim.into(), statements))
        };
        review.conclude(self.setup, draft, observations.merge().into_iter().map(with_claim).collect())
    }

    /// Returns whether the worker is done. If not, it needs a new cluster.
    fn use_cluster(&self, worker: usize, drill: &Sandbox, notes: &Mutex<Notes>, draft: &Mutex<Draft>) -> Result<bool> {
        let doing = |activity: String| drill.emit(Event::Progress { activity });
        let (state, at_rest) = self.setup.settle(drill, draft)?;
        let mut state = Arc::new(state);
        notes.lock().plan.note_new_cluster(worker);
        if let Some(seen) = at_rest {
            notes.lock().observations.add(seen);
            let audit = &draft.lock().audit;
            (self.on_progress)(Progress::Settled { workloads: audit.workloads.len(), cluster: &audit.cluster });
        }
        loop {
            let (experiment, number, total) = {
                let (Notes { plan, .. }, Draft { audit, errors }) = (&mut *notes.lock(), &*draft.lock());
                let (remaining, tried) = (plan.remaining(worker, &state), audit.attempts.len());
                let open = remaining.iter().find(|experiment| plan.is_open_to(worker, experiment));
                let Some(experiment) = open.filter(|_| errors.is_empty()) else { return Ok(true) };
                if plan.needs_new_cluster(worker, experiment, &state) {
                    return Ok(false);
                }
                plan.claim(worker, experiment, &state);
                (experiment.clone(), tried + 1, tried + remaining.len())
            };
            doing(format!("{number}/{total} {experiment}"));
            let trial = trial::run(drill, &state, experiment)?;
            let mut seen = drill.judge(!trial.has_ended_well(), |scene| judge::after(scene, &state, &trial))?;
            if trial.experiment.stage == Stage::Maximum && !self.is_size_known {
                seen.iter_mut()
                    .filter(|it| it.finding.cause_id == "room")
                    .for_each(|it| it.finding.severity = Severity::Note);
            }
            if !self.record(worker, &mut notes.lock(), &mut draft.lock().audit, &state, &trial, seen) {
                return Ok(true);
            }
            if !trial::reset(drill, &state, &trial)? {
                let text = format!("the cluster did not recover after `{}`, so a new one takes over", trial.experiment);
                // That is to be expected after the fault of a whole pool.
                if !trial.experiment.stage.is_of_pool() {
                    drill.emit(Event::Warning { text });
                }
                return Ok(false);
            }
            state = Arc::new(State::take(drill, self.setup.input)?);
        }
    }

    /// Returns whether there is more for this worker to try.
    fn record(
        &self,
        worker: usize,
        notes: &mut Notes,
        audit: &mut Audit,
        state: &State,
        trial: &Trial,
        seen: Vec<Observation>,
    ) -> bool {
        notes.plan.note(state, trial, &seen);
        let pool = &trial.experiment.subject;
        if trial.experiment.stage == Stage::Upgrade && audit.upgrades.iter().all(|earlier| earlier.pool != *pool) {
            audit.upgrades.push(Upgrade {
                pool: pool.clone(),
                strategy: state.provider.map_or("in-place".into(), |provider| provider.to_string()),
                nodes: trial.experiment.nodes.len(),
                seconds: wording::seconds(trial.effort),
                blocked: trial.is_blocked,
            });
        }
        let (remaining, number) = (notes.plan.remaining(worker, state), audit.attempts.len() + 1);
        let attempt = Attempt {
            fault: trial.experiment.to_string(),
            stands_for: trial.experiment.stands_for.clone(),
            cluster_seconds: wording::seconds(trial.length()),
        };
        let (total, problems) = (number + remaining.len(), findings::tally(&seen));
        (self.on_progress)(Progress::Tried { number, total, attempt: &attempt, problems });
        audit.attempts.push(attempt);
        notes.observations.add(seen);
        notes.observations.note_recoveries(state, trial);
        remaining.iter().any(|experiment| notes.plan.is_open_to(worker, experiment))
    }
}
