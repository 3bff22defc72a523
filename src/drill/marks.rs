//! Checkpoints, and what has changed since one.

use std::collections::HashMap;

use serde::Serialize;
use serde_json::Value;

use super::{Drill, live::Live};
use crate::{
    base::{Error, Result},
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

impl Live {
    pub(super) fn mark(&self) -> Mark {
        let view = self.view();
        let mut healthy = vec![];
        for kind in [&DEPLOYMENT, &STATEFUL_SET, &DAEMON_SET] {
            let workloads = view.all(kind).into_iter().filter(|workload| is_healthy(&view, workload));
            healthy.extend(workloads.map(|workload| Subject::exactly(&kind.target(&workload), &workload)));
        }
        let objects = view.kinds().into_iter().map(|kind| (kind.clone(), view.all(&kind))).collect();
        let mut baselines = self.baselines.lock();
        baselines.push(Baseline { position: self.journal.lock().position(), objects, healthy });
        Mark(baselines.len() - 1)
    }

    pub(super) fn baseline(&self, mark: Mark) -> Result<Baseline> {
        self.baselines.lock().get(mark.0).cloned().ok_or_else(|| Error::cluster("the cluster did not finish starting"))
    }
}

impl Drill {
    pub fn checkpoint(&self) -> Result<Mark> {
        self.forbid_in_condition("take a checkpoint")?;
        let live = self.refresh()?;
        let written = live.written_kinds.lock().clone();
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
                let mut edits = fields::diff(before, &now);
                // That is kubedrill's doing, not the script's, and only on a shared cluster.
                if kind.rolls_out() && live.journal.lock().has_raised_history_limit(&Subject::exactly(&target, &now)) {
                    edits.retain(|edit| !edit.is_under(&["spec", "revisionHistoryLimit"]));
                }
                differences.extend(edits.into_iter().filter(is_reported).map(|edit| Difference {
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
}
