//! Checks that held, as what a person looks at.

use std::time::Duration;

use super::{Recorder, criterion::Criterion};
use crate::{
    base::duration,
    change::{Subject, kubectl, qualified},
    drill::{Evidence, Handle, Reading},
    event::procedure::{Act, Check, Inspection, Instruction, Means, Output, Timing},
    k8s::{
        Target,
        kind::{DAEMON_SET, DEPLOYMENT, JOB, REPLICA_SET, SECRET},
    },
};

const ROLLOUT_TIMEOUT: Duration = Duration::from_secs(300);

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
    pub(super) fn verified(&mut self, timing: Timing, Evidence { mut criterion, readings }: Evidence) {
        let mut inspections: Vec<Inspection> = vec![];
        let mut seen = std::collections::HashSet::new();
        let mut reads_a_secret = false;
        // Go backwards: in a search through a list, the last reading is the deciding one, whatever the list's order.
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
        // With `||`, which side held, and so what was read, may differ in the next run.
        if criterion.contains(" || ") {
            inspections.clear();
        }
        // No output can be promised for these, and the rest of the condition may hold before the fault as well.
        let is_unprintable = |reading: &Reading| matches!(reading, Reading::Member { member, .. } if ["restarts", "working", "working_replicas"].contains(&&**member));
        if readings.iter().any(is_unprintable) {
            for inspection in &mut inspections {
                inspection.output = Output::Unstated;
            }
        }
        inspections.iter().for_each(|inspection| self.need_names_in(&inspection.command));
        if reads_a_secret {
            criterion.clear();
        }
        self.add(Act::Verify(Check { timing, criterion, inspections }));
    }

    /// The workloads that were awaited in the fixture, as they are after a rollback.
    pub(super) fn health(&self, fixture: usize) -> Vec<Inspection> {
        let checks = self.recording.entries[..fixture].iter().filter_map(|entry| match &entry.act {
            Act::Verify(Check { timing: Timing::Blocking, inspections, .. }) => Some(inspections),
            _ => None,
        });
        let mut inspections: Vec<Inspection> =
            checks.flatten().filter(|inspection| inspection.command.contains(" rollout status ")).cloned().collect();
        inspections.dedup();
        inspections
    }

    fn blocking(&mut self, inspections: Vec<Inspection>) {
        self.add(Act::Verify(Check { timing: Timing::Blocking, criterion: String::new(), inspections }));
    }

    pub(super) fn recovered(&mut self, workloads: &[Subject]) {
        let (session, view) = (self.session, self.session.view());
        let is_ours =
            |workload: &&Subject| view.get(&workload.target).is_some_and(|now| session.scope.covers(&view, &now));
        let inspection = |workload: &Subject| readiness(&workload.target, &session.namespace, ROLLOUT_TIMEOUT);
        let inspections: Vec<Inspection> = workloads.iter().filter(is_ours).map(inspection).collect();
        if !inspections.is_empty() {
            self.blocking(inspections);
        }
    }

    pub(super) fn awaited(&mut self, handle: &Handle, timeout: Duration, is_ready: bool) {
        let inspection = readiness(handle.target(), &self.session.namespace, timeout);
        if is_ready {
            self.need_names_in(&inspection.command);
            self.blocking(vec![inspection]);
        } else {
            let wait = Instruction::new(format!("wait for {handle}"), Means::Command(inspection.command));
            self.perform(Instruction { refusal: Some(String::new()), ..wait });
        }
    }

    pub(super) fn rollout_inspection(&self, workload: &Handle) -> Inspection {
        readiness(workload.target(), &self.session.namespace, ROLLOUT_TIMEOUT)
    }
}
