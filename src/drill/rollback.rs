//! Checkpoints, what has changed since one, and going back to it.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use serde::Serialize;
use serde_json::Value;

use super::{Drill, live::Live};
use crate::{
    change::{Entry, Subject, Undo},
    clock::lock,
    cluster::View,
    model::{
        Error, ErrorKind, Kind, Object, Result, duration,
        event::Event,
        fields::{self, FieldEdit},
        kind::{DAEMON_SET, DEPLOYMENT, ENDPOINT_SLICE, EVENT, NAMESPACE, NODE, REPLICA_SET, STATEFUL_SET},
        rollout,
        taint::Taint,
    },
};

/// Longer than the five minutes for which a pressure condition lingers.
const VERIFY_PATIENCE: Duration = Duration::from_secs(420);
const RECOVERY_PATIENCE: Duration = Duration::from_secs(300);

/// A point to roll back to.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

/// The cluster at a mark.
#[derive(Clone)]
pub(super) struct Baseline {
    position: u64,
    pub objects: HashMap<Kind, Vec<Object>>,
    /// The workloads that had all their replicas ready.
    healthy: Vec<Subject>,
}

#[derive(Debug, Serialize)]
pub struct Difference {
    object: String,
    field: String,
    before: Value,
    after: Value,
}

fn as_in_scripts(edit: &FieldEdit, value: &Value) -> Value {
    if edit.is_taint() && !value.is_null() { Taint::from_json(value).to_string().into() } else { value.clone() }
}

fn find(view: &View, subject: &Subject) -> Option<Object> {
    view.get(&subject.target).filter(|object| subject.uid.as_ref().is_none_or(|uid| uid == object.uid()))
}

fn is_healthy(view: &View, workload: &Object) -> bool {
    view.rollout(workload) == rollout::Rollout::Complete
        && view.ready_replicas(workload) >= rollout::desired_replicas(workload)
}

impl Live {
    pub(super) fn mark(&self) -> Mark {
        let view = self.view();
        let mut healthy = vec![];
        for kind in [&DEPLOYMENT, &STATEFUL_SET, &DAEMON_SET] {
            let workloads = view
                .all(kind)
                .into_iter()
                .filter(|workload| self.covers(&view, workload) && is_healthy(&view, workload));
            healthy.extend(
                workloads.map(|workload| Subject { target: kind.target(&workload), uid: Some(workload.uid().into()) }),
            );
        }
        let objects = view.kinds().into_iter().map(|kind| (kind.clone(), view.all(&kind))).collect();
        let mut baselines = lock(&self.baselines);
        baselines.push(Baseline { position: lock(&self.journal).position(), objects, healthy });
        Mark(baselines.len() - 1)
    }

    fn baseline(&self, mark: Mark) -> Result<Baseline> {
        lock(&self.baselines).get(mark.0).cloned().ok_or_else(|| Error::cluster("the cluster did not finish starting"))
    }

    fn has_fault_on(&self, node: &str) -> bool {
        lock(&self.journal).faults.iter().any(|(own, _)| own == node)
    }

    /// What of the undone entries does not show in the cluster yet.
    fn outstanding(&self, undone: &[Entry], baseline: &Baseline) -> BTreeSet<String> {
        let view = self.view();
        let complaint = |entry: &Entry| match &entry.undo {
            Undo::Remove(subject) => find(&view, subject).map(|object| {
                let finalizers = &object["metadata"]["finalizers"];
                let held = if finalizers.is_null() { String::new() } else { format!(", held by {finalizers}") };
                format!("{} still exists{held}", subject.target.relative_to(&self.namespace))
            }),
            Undo::Cure { node, .. } => self.node_complaint(&view, node, baseline),
            Undo::Restore { subject, .. } if subject.target.kind == NODE => {
                self.node_complaint(&view, &subject.target.name, baseline)
            }
            _ => None,
        };
        undone.iter().filter_map(complaint).collect()
    }

    /// The node controller's taints follow a cure or an uncordon only after a while.
    fn node_complaint(&self, view: &View, name: &str, baseline: &Baseline) -> Option<String> {
        let node = view.get(&NODE.named("", name)).filter(|_| !self.has_fault_on(name))?;
        let before = baseline.objects.get(&NODE)?.iter().find(|own| own.name() == name)?;
        if before.has_condition("Ready") && !node.has_condition("Ready") {
            return Some(format!("node/{name} is not Ready"));
        }
        let is_stale = |taint: &Taint| match taint.caused_by() {
            Some("cordon()") => !node.is_cordoned(),
            cause => cause.is_some() && before.has_condition("Ready") && !Taint::all_on(before).contains(taint),
        };
        Taint::all_on(&node).into_iter().find(is_stale).map(|taint| format!("node/{name} still has the taint {taint}"))
    }
}

/// Restoring the fields of an object that the same rollback deletes is wasted, and may be refused.
fn is_moot(entry: &Entry, all: &[Entry], doomed_namespace: Option<&str>) -> bool {
    let Undo::Restore { subject, .. } = &entry.undo else { return false };
    let removes_it = |removed: &Subject| {
        removed.uid == subject.uid
            || (removed.target.kind == NAMESPACE && removed.target.name == subject.target.namespace)
    };
    doomed_namespace == Some(&subject.target.namespace)
        || all.iter().any(|other| matches!(&other.undo, Undo::Remove(removed) if removes_it(removed)))
}

impl Drill {
    pub fn checkpoint(&self) -> Result<Mark> {
        self.forbid_in_condition("take a checkpoint")?;
        let live = self.refresh()?;
        let written = lock(&live.written_kinds).clone();
        // A kind may have gone with its CRD; then there is nothing of it to compare.
        written.iter().for_each(|kind| drop(live.watch(kind)));
        Ok(live.mark())
    }

    /// Label, annotation, taint and spec differences of the objects that existed then and still do.
    pub fn changes_since(&self, mark: Mark) -> Result<Vec<Difference>> {
        let live = self.refresh()?;
        let (baseline, view) = (live.baseline(mark)?, live.view());
        let is_reported = |edit: &FieldEdit| {
            ["labels.", "annotations.", "taints.", "spec"].iter().any(|prefix| edit.to_string().starts_with(prefix))
        };
        let mut differences = vec![];
        // These kinds only echo what happens to others.
        for (kind, objects) in
            baseline.objects.iter().filter(|(kind, _)| ![&REPLICA_SET, &ENDPOINT_SLICE, &EVENT].contains(kind))
        {
            for before in objects.iter().filter(|object| !kind.namespaced || live.covers(&view, object)) {
                let target = kind.target(before);
                let Some(now) = view.get(&target).filter(|now| now.uid() == before.uid()) else { continue };
                differences.extend(fields::diff(before, &now).into_iter().filter(is_reported).map(|edit| Difference {
                    object: target.relative_to(&live.namespace),
                    field: edit.to_string(),
                    before: as_in_scripts(&edit, &edit.before),
                    after: as_in_scripts(&edit, &edit.after),
                }));
            }
        }
        differences.sort_by(|a, b| (&a.object, &a.field).cmp(&(&b.object, &b.field)));
        Ok(differences)
    }

    /// Undoes the changes since `mark`, or all, and waits for the workloads that were healthy then.
    pub fn rollback(&self, mark: Option<Mark>) -> Result<()> {
        self.forbid_in_condition("change the cluster")?;
        let live = self.live()?;
        let baseline = live.baseline(mark.unwrap_or(Mark(0)))?;
        self.undo_since(live, &baseline, None)?;
        let mut unhealthy = vec![];
        // With an older fault still in force, health is not the rollback's to restore.
        let excused = !lock(&live.journal).faults.is_empty();
        self.wait_until(RECOVERY_PATIENCE, &mut || {
            let view = live.view();
            let ailing = baseline
                .healthy
                .iter()
                .filter(|subject| find(&view, subject).is_some_and(|now| !is_healthy(&view, &now)));
            unhealthy =
                ailing.filter(|_| !excused).map(|subject| subject.target.relative_to(&live.namespace)).collect();
            Ok(unhealthy.is_empty())
        })?;
        if unhealthy.is_empty() {
            self.note_recovered(&baseline.healthy);
            return Ok(());
        }
        let waited = duration::format(RECOVERY_PATIENCE);
        Err(Error::assertion(format!(
            "the changes are undone, but {} did not become ready again within {waited}",
            unhealthy.join(", ")
        )))
    }

    pub(super) fn roll_back_everything(&self) -> Result<()> {
        let Some(live) = self.0.live.get() else { return Ok(()) };
        let Ok(baseline) = live.baseline(Mark(0)) else { return Ok(()) };
        self.emit(Event::Progress { activity: "rolling back".into() });
        if live.backend.check().is_ok() {
            let result = self.undo_since(live, &baseline, Some(&live.namespace));
            if live.backend.check().is_ok() {
                return result;
            }
        }
        // The cluster has died with our changes in it. Only commands can have reached beyond it.
        let entries = lock(&live.journal).to_undo(0);
        let failures = entries.iter().filter(|entry| matches!(entry.undo, Undo::Run(_))).filter_map(|entry| {
            let undone =
                self.act(live, |actor| crate::change::Actor { meanwhile: &|| Ok(()), ..*actor }.undo(&entry.undo));
            undone.err().map(|error| format!("{}: {error}", entry.description))
        });
        incomplete(failures.collect())
    }

    /// Carries on past a failure, so that as little as possible is left.
    fn undo_since(&self, live: &Live, baseline: &Baseline, doomed_namespace: Option<&str>) -> Result<()> {
        let entries = lock(&live.journal).to_undo(baseline.position);
        let finishing = self.state().finishing;
        let (mut undone, mut irreversible, mut failures) = (vec![], vec![], vec![]);
        for entry in &entries {
            match self.undo_entry(live, entry, is_moot(entry, &entries, doomed_namespace)) {
                Ok(()) if matches!(entry.undo, Undo::Impossible) => irreversible.push(entry.description.clone()),
                Ok(()) => undone.push(entry.clone()),
                // What a signal or a broken invariant cuts short, the last rollback finishes.
                Err(error) if !finishing && matches!(error.kind, ErrorKind::Interrupted | ErrorKind::Violation) => {
                    return Err(error);
                }
                Err(error) => failures.push(format!("{}: {error}", entry.description)),
            }
        }
        let mut outstanding = BTreeSet::new();
        let verified = self.wait_until(VERIFY_PATIENCE, &mut || {
            outstanding = live.outstanding(&undone, baseline);
            Ok(outstanding.is_empty())
        });
        if !entries.is_empty() {
            self.emit(Event::RolledBack {
                undone: undone.iter().map(|entry| entry.description.clone()).collect(),
                irreversible,
            });
        }
        match verified {
            Err(error) if !finishing => return Err(error),
            Err(error) => failures.push(format!("it could not be verified: {error}")),
            Ok(_) => {}
        }
        failures.extend(outstanding);
        incomplete(failures)
    }

    fn undo_entry(&self, live: &Live, entry: &Entry, moot: bool) -> Result<()> {
        // Verifying a removal takes a watch. If there can be none, the kind went with its CRD.
        if let Undo::Remove(subject) = &entry.undo {
            let _ = live.watch(&subject.target.kind);
        }
        let effect = self.act(live, |actor| actor.undo(if moot { &Undo::Impossible } else { &entry.undo }))?;
        lock(&live.journal).settle(entry.serial);
        effect.warnings.iter().for_each(|warning| self.warn(warning));
        if matches!(entry.undo, Undo::Run(_)) {
            self.synchronize()?;
        }
        effect.trace.iter().try_for_each(|trace| self.read_back(live, trace))
    }
}

fn incomplete(failures: Vec<String>) -> Result<()> {
    if failures.is_empty() {
        Ok(())
    } else {
        Err(Error::new(ErrorKind::IncompleteRollback, "the rollback is incomplete").detail("what remains", failures))
    }
}
