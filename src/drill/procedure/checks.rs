//! Checks that held, as what a person looks at.

use std::time::Duration;

use serde_json::Value;

use super::{Scribe, criterion::Criterion};
use crate::{
    change::{Subject, kubectl, qualified},
    clock::lock,
    drill::{Drill, Handle},
    model::{
        Kind, Result, Target, duration,
        kind::{DAEMON_SET, DEPLOYMENT, JOB, REPLICA_SET, SECRET},
        procedure::{Act, Action, Check, Means, Output, Probe, Timing},
    },
};

const ROLLOUT_PATIENCE: Duration = Duration::from_secs(300);

/// One thing that a check read. In a value, a handle is its name.
pub enum Reading {
    /// `member` is as a script writes it: `ready`, `condition("Ready")`.
    Member {
        handle: Handle,
        member: String,
        value: Value,
    },
    List {
        kind: Kind,
        selector: String,
        names: Value,
    },
}

#[derive(Default)]
pub struct Evidence {
    /// The condition, as the script has it.
    pub criterion: String,
    /// Oldest first.
    pub readings: Vec<Reading>,
}

/// The command that returns once `target` is ready.
pub(super) fn readiness(target: &Target, home: &str, timeout: Duration) -> Probe {
    let (object, timeout) = (&*qualified(target), &*format!("--timeout={}", duration::format(timeout)));
    let (kind, name) = (&target.kind, &target.name);
    let (words, last_line): (&[&str], _) = match kind {
        _ if *kind == DEPLOYMENT => {
            (&["rollout", "status"], Some(format!("deployment {name:?} successfully rolled out")))
        }
        _ if *kind == DAEMON_SET => {
            (&["rollout", "status"], Some(format!("daemon set {name:?} successfully rolled out")))
        }
        _ if kind.rolls_out() => (&["rollout", "status"], None),
        _ if *kind == JOB => (&["wait", "--for=condition=Complete"], Some(format!("job.batch/{name} condition met"))),
        _ if *kind == REPLICA_SET => (&["wait", "--for=jsonpath={.status.readyReplicas}"], None),
        _ => (&["wait", "--for=condition=Ready"], Some(format!("{target} condition met"))),
    };
    Probe {
        subject: format!("that {} is {}", target.relative_to(home), if *kind == JOB { "complete" } else { "ready" }),
        command: kubectl(target, "", &[words, &[object, timeout]].concat()),
        output: last_line.map_or(Output::Something, Output::Including),
    }
}

impl Scribe<'_> {
    fn verified(&mut self, timing: Timing, Evidence { mut criterion, readings }: Evidence) {
        let mut probes: Vec<Probe> = vec![];
        let mut seen = std::collections::HashSet::new();
        let mut reads_a_secret = false;
        // The last reading is the one that settled a search, whatever the order of the list was.
        for reading in readings.iter().rev() {
            let found = match reading {
                Reading::Member { handle, .. } if *handle.kind() == SECRET => {
                    reads_a_secret = true;
                    vec![self.existence(handle)]
                }
                Reading::Member { handle, member, value } => self.probes(handle, member, value, &Criterion(&criterion)),
                Reading::List { kind, selector, names } => self.list_probe(kind, selector, names).into_iter().collect(),
            };
            probes
                .extend(found.into_iter().filter(|probe| seen.insert((probe.subject.clone(), probe.command.clone()))));
        }
        // Which side held, and so what was read, may differ in the next run.
        if criterion.contains(" || ") {
            probes.clear();
        }
        probes.iter().for_each(|probe| self.need_names_in(&probe.command));
        if reads_a_secret {
            criterion.clear();
        }
        self.add(Act::Verify(Check { timing, criterion, probes }));
    }

    /// The workloads that were awaited in the fixture, as they are after a rollback.
    pub(super) fn health(&self, fixture: usize) -> Vec<Probe> {
        let checks = self.notes.entries[..fixture].iter().filter_map(|entry| match &entry.act {
            Act::Verify(Check { timing: Timing::Blocking, probes, .. }) => Some(probes),
            _ => None,
        });
        let mut probes: Vec<Probe> =
            checks.flatten().filter(|own| own.command.contains(" rollout status ")).cloned().collect();
        probes.dedup();
        probes
    }

    pub(super) fn rollout_probe(&self, workload: &Handle) -> Probe {
        readiness(&workload.target, &self.live.namespace, ROLLOUT_PATIENCE)
    }
}

impl Drill {
    /// A condition has just held. `evidence` is asked for only if that ends a check.
    pub fn offer_evidence(&self, evidence: impl FnOnce() -> Evidence + Send + 'static) {
        lock(&self.notes()).evidence = Some(Box::new(evidence));
    }

    /// Takes down the check whose condition held last.
    pub(in crate::drill) fn note_verified(&self, timing: Timing) {
        let evidence = lock(&self.notes()).evidence.take();
        let evidence = self.evaluate(|| evidence.map(|gather| gather()).unwrap_or_default());
        self.transcribe(|scribe| scribe.verified(timing, evidence));
    }

    /// An assertion has held. Inside a condition it is the condition that counts.
    pub fn note_asserted(&self, evidence: Evidence) {
        self.transcribe(|scribe| scribe.verified(Timing::Now, evidence));
    }

    /// A rollback has waited for these workloads.
    pub(in crate::drill) fn note_recovered(&self, workloads: &[Subject]) {
        self.transcribe(|scribe| {
            let view = scribe.live.view();
            let is_ours = |own: &&Subject| view.get(&own.target).is_some_and(|now| scribe.live.covers(&view, &now));
            let probe = |own: &Subject| readiness(&own.target, &scribe.live.namespace, ROLLOUT_PATIENCE);

            let probes: Vec<Probe> = workloads.iter().filter(is_ours).map(probe).collect();
            drop(view);
            if !probes.is_empty() {
                scribe.add(Act::Verify(Check { timing: Timing::Blocking, criterion: String::new(), probes }));
            }
        });
    }

    pub fn is_in_condition(&self) -> bool {
        self.state().evaluating
    }
}

impl Handle {
    /// Takes down a `wait_ready`, and passes on what came of it.
    pub(in crate::drill) fn transcribed_wait(&self, timeout: Duration, result: Result<()>) -> Result<()> {
        self.drill.transcribe(|scribe| {
            let probe = readiness(&self.target, &scribe.live.namespace, timeout);
            if result.is_ok() {
                scribe.need_names_in(&probe.command);
                scribe.add(Act::Verify(Check {
                    timing: Timing::Blocking,
                    criterion: String::new(),
                    probes: vec![probe],
                }));
            } else {
                let action = Action::new(format!("wait for {self}"), Means::Command(probe.command));
                scribe.perform(Action { refusal: Some(String::new()), ..action });
            }
        });
        result
    }
}
