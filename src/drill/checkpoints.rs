//! Checkpoints, and what has changed since one.

use std::collections::HashMap;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::Value;

use super::{Drill, session::Session};
use crate::{
    base::{Error, Order, Result},
    change::Subject,
    cluster::View,
    k8s::{
        Kind, Object,
        fields::{self, FieldEdit},
        kind::{DAEMON_SET, DEPLOYMENT, ENDPOINT_SLICE, EVENT, REPLICA_SET, STATEFUL_SET},
        rollout,
        taint::Taint,
    },
};

/// A point to roll back to.
#[derive(Clone, Copy, Debug)]
pub struct Mark(usize);

impl Mark {
    pub(super) const START: Self = Self(0);
}

/// The cluster at a mark.
#[derive(Clone)]
pub(super) struct Baseline {
    pub position: u64,
    pub objects: HashMap<Kind, Vec<Object>>,
    /// The workloads that had all their replicas ready.
    pub healthy: Vec<Subject>,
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

pub(super) fn is_healthy(view: &View, workload: &Object) -> bool {
    view.rollout(workload) == rollout::Rollout::Complete
        && view.ready_replicas(workload) >= rollout::desired_replicas(workload)
}

/// One for the start, then one for each `checkpoint()`.
#[derive(Default)]
pub(super) struct Checkpoints(Mutex<Vec<Baseline>>);

impl Checkpoints {
    pub fn has_any_after_start(&self) -> bool {
        self.0.lock().len() > 1
    }

    /// Adds a newly watched kind's objects to the existing baselines.
    pub fn add_kind(&self, kind: &Kind, objects: &[Object]) {
        for baseline in self.0.lock().iter_mut() {
            baseline.objects.entry(kind.clone()).or_insert_with(|| objects.into());
        }
    }

    pub fn take(&self, session: &Session) -> Mark {
        let view = session.view();
        let mut healthy = vec![];
        for kind in [&DEPLOYMENT, &STATEFUL_SET, &DAEMON_SET] {
            let workloads = view.all(kind).into_iter().filter(|workload| is_healthy(&view, workload));
            healthy.extend(workloads.map(|workload| Subject::exactly(&kind.target(&workload), &workload)));
        }
        let objects = view.kinds().into_iter().map(|kind| (kind.clone(), view.all(&kind))).collect();
        let mut baselines = self.0.lock();
        baselines.push(Baseline { position: session.journal().position(), objects, healthy });
        Mark(baselines.len() - 1)
    }

    pub fn get(&self, mark: Mark) -> Result<Baseline> {
        self.0.lock().get(mark.0).cloned().ok_or_else(|| Error::cluster("the cluster did not finish starting"))
    }
}

pub fn checkpoint(drill: &Drill) -> Result<Mark> {
    drill.waiter().forbid_in_condition("take a checkpoint")?;
    let session = drill.waiter().refresh()?;
    let written = session.scope.written_kinds();
    // Errors are ignored: if a kind's CRD has been deleted, there are no objects to compare.
    written.iter().for_each(|kind| drop(session.watch(kind)));
    Ok(session.checkpoints.take(session))
}

/// Label, annotation, taint and spec differences of the objects that existed then and still do.
pub fn changes_since(drill: &Drill, mark: Mark) -> Result<Vec<Difference>> {
    let session = drill.waiter().refresh()?;
    let (baseline, view) = (session.checkpoints.get(mark)?, session.view());
    let is_reported = |edit: &FieldEdit| {
        [&["metadata", "labels"][..], &["metadata", "annotations"], &["spec"]].iter().any(|keys| edit.is_under(keys))
    };
    let mut differences = vec![];
    // These kinds are skipped, because they only reflect changes to other objects.
    for (kind, objects) in
        baseline.objects.iter().filter(|(kind, _)| ![&REPLICA_SET, &ENDPOINT_SLICE, &EVENT].contains(kind))
    {
        for before in objects.iter().filter(|object| !kind.namespaced || session.scope.covers(&view, object)) {
            let target = kind.target(before);
            let Some(now) = view.get(&target).filter(|now| now.uid() == before.uid()) else { continue };
            let mut edits = fields::diff(before, &now);
            // On a shared cluster kubedrill itself raises `revisionHistoryLimit`; that is not the script's change.
            if kind.rolls_out() && session.journal().has_raised_history_limit(&Subject::exactly(&target, &now)) {
                edits.retain(|edit| !edit.is_under(&["spec", "revisionHistoryLimit"]));
            }
            differences.extend(edits.into_iter().filter(is_reported).map(|edit| Difference {
                object: target.relative_to(&session.namespace),
                field: edit.to_string(),
                before: as_in_scripts(&edit, &edit.before),
                after: as_in_scripts(&edit, &edit.after),
            }));
        }
    }
    differences.order_by(|a, b| (&a.object, &a.field).cmp(&(&b.object, &b.field)));
    Ok(differences)
}
