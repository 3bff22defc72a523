//! Checks that held, as what a person looks at.

use std::time::Duration;

use serde_json::Value;

use super::{Recorder, criterion::Criterion};
use crate::{
    base::{Result, duration},
    change::{Subject, kubectl, qualified},
    drill::{Drill, Handle},
    event::procedure::{Act, Check, Inspection, Instruction, Means, Output, Timing},
    k8s::{
        Kind, Target,
        kind::{DAEMON_SET, DEPLOYMENT, JOB, REPLICA_SET, SECRET},
    },
};

const ROLLOUT_TIMEOUT: Duration = Duration::from_secs(300);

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
pub(super) fn readiness(target: &Target, home: &str, timeout: Duration) -> Inspection {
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
    Inspection {
        subject: format!("that {} is {}", target.relative_to(home), if *kind == JOB { "complete" } else { "ready" }),
        command: kubectl(target, "", &[words, &[object, timeout]].concat()),
        output: last_line.map_or(Output::Something, Output::Including),
    }
}

impl Recorder<'_> {
    fn verified(&mut self, timing: Timing, Evidence { mut criterion, readings }: Evidence) {
        let mut inspections: Vec<Inspection> = vec![];
        let mut seen = std::collections::HashSet::new();
        let mut reads_a_secret = false;
        // The last reading is the one that settled a search, whatever the order of the list was.
        for reading in readings.iter().rev() {
            let found = match reading {
                Reading::Member { handle, .. } if *handle.kind() == SECRET => {
                    reads_a_secret = true;
                    vec![self.existence(handle)]
                }
                Reading::Member { handle, member, value } => {
                    self.inspections(handle, member, value, &Criterion(&criterion))
                }
                Reading::List { kind, selector, names } => {
                    self.list_inspection(kind, selector, names).into_iter().collect()
                }
            };
            inspections.extend(
                found
                    .into_iter()
                    .filter(|inspection| seen.insert((inspection.subject.clone(), inspection.command.clone()))),
            );
        }
        // Which side held, and so what was read, may differ in the next run.
        if criterion.contains(" || ") {
            inspections.clear();
        }
        inspections.iter().for_each(|inspection| self.need_names_in(&inspection.command));
        if reads_a_secret {
            criterion.clear();
        }
        self.add(Act::Verify(Check { timing, criterion, inspections }));
    }

    /// The workloads that were awaited in the fixture, as they are after a rollback.
    pub(super) fn health(&self, fixture: usize) -> Vec<Inspection> {
        let checks = self.notes.entries[..fixture].iter().filter_map(|entry| match &entry.act {
            Act::Verify(Check { timing: Timing::Blocking, inspections, .. }) => Some(inspections),
            _ => None,
        });
        let mut inspections: Vec<Inspection> =
            checks.flatten().filter(|own| own.command.contains(" rollout status ")).cloned().collect();
        inspections.dedup();
        inspections
    }

    pub(super) fn rollout_inspection(&self, workload: &Handle) -> Inspection {
        readiness(&workload.target, &self.live.namespace, ROLLOUT_TIMEOUT)
    }
}

impl Drill {
    /// A condition has just held. `evidence` is asked for only if that ends a check.
    pub fn offer_evidence(&self, evidence: impl FnOnce() -> Evidence + Send + 'static) {
        self.notes().lock().evidence = Some(Box::new(evidence));
    }

    /// Takes down the check whose condition held last.
    pub(in crate::drill) fn note_verified(&self, timing: Timing) {
        let evidence = self.notes().lock().evidence.take();
        let evidence = self.evaluate(|| evidence.map(|gather| gather()).unwrap_or_default());
        self.transcribe(|recorder| recorder.verified(timing, evidence));
    }

    /// An assertion has held. Inside a condition it is the condition that counts.
    pub fn note_asserted(&self, evidence: Evidence) {
        self.transcribe(|recorder| recorder.verified(Timing::Now, evidence));
    }

    /// A rollback has waited for these workloads.
    pub(in crate::drill) fn note_recovered(&self, workloads: &[Subject]) {
        self.transcribe(|recorder| {
            let view = recorder.live.view();
            let is_ours = |own: &&Subject| view.get(&own.target).is_some_and(|now| recorder.live.covers(&view, &now));
            let inspection = |own: &Subject| readiness(&own.target, &recorder.live.namespace, ROLLOUT_TIMEOUT);

            let inspections: Vec<Inspection> = workloads.iter().filter(is_ours).map(inspection).collect();
            drop(view);
            if !inspections.is_empty() {
                recorder.add(Act::Verify(Check { timing: Timing::Blocking, criterion: String::new(), inspections }));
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
        self.drill.transcribe(|recorder| {
            let inspection = readiness(&self.target, &recorder.live.namespace, timeout);
            if result.is_ok() {
                recorder.need_names_in(&inspection.command);
                recorder.add(Act::Verify(Check {
                    timing: Timing::Blocking,
                    criterion: String::new(),
                    inspections: vec![inspection],
                }));
            } else {
                let action = Instruction::new(format!("wait for {self}"), Means::Command(inspection.command));
                recorder.perform(Instruction { refusal: Some(String::new()), ..action });
            }
        });
        result
    }
}
