//! Putting a workload's history back, so that `kubectl rollout undo` goes where it would have gone.
//!
//! Undoing a template is one more rollout. It leaves our revision as the previous one, and renumbers the original.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Cleanup;
use crate::{
    base::{CollectMap, Result},
    change::{
        Executor, Subject,
        consequences::{Consequence, Harm},
    },
    cluster::{PatchType, Request, retry},
    k8s::{
        Json, Object, Target,
        fields::FieldEdit,
        kind::{DEPLOYMENT, POD},
        managers::{CONTROLLER_MANAGER, Managers},
        metadata::LAST_APPLIED,
        rollout,
    },
};

const LIMIT: &str = "revisionHistoryLimit";
/// Added to revisionHistoryLimit while our revisions would exceed it, so that the controller prunes no original ones.
const HEADROOM: i64 = 1000;
const EARLIER_NUMBERS: &str = "deployment.kubernetes.io/revision-history";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revisions {
    pub subject: Subject,
    known: Vec<Known>,
    /// Our edits to the template. A new revision with any of them in it is ours.
    edits: Vec<FieldEdit>,
    /// The history limit, if we raised it.
    pub limit: Option<i64>,
}

/// A revision as it was before our write.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Known {
    uid: String,
    number: i64,
    /// Original values of the annotations that our write may change: the controller copies a Deployment's annotations
    /// to its ReplicaSet and never removes them.
    annotations: Map<String, Value>,
}

impl Revisions {
    pub fn join(&mut self, later: &Self) {
        for known in &mut self.known {
            let same = later.known.iter().filter(|newer| newer.uid == known.uid);
            for (key, value) in same.flat_map(|newer| newer.annotations.clone()) {
                known.annotations.entry(key).or_insert(value);
            }
        }
        // An edit that restores the original value does not identify a revision as ours.
        let goes_back = |edit: &&FieldEdit| {
            self.edits.iter().any(|earlier| earlier.path == edit.path && earlier.before == edit.after)
        };
        let more: Vec<FieldEdit> = later.edits.iter().filter(|edit| !goes_back(edit)).cloned().collect();
        self.edits.extend(more);
        self.limit = self.limit.or(later.limit);
    }

    fn known(&self, revision: &Object) -> Option<&Known> {
        self.known.iter().find(|known| known.uid == revision.uid())
    }

    fn made(&self, revision: &Object) -> bool {
        let workload = json!({ "spec": { "template": rollout::template_in(revision) } });
        self.known(revision).is_none() && self.edits.iter().any(|edit| edit.shows_in(&workload))
    }
}

impl Executor<'_> {
    fn history(&self, subject: &Subject) -> Result<Vec<Object>> {
        let all = self.backend.api().list(rollout::history_kind(&subject.target.kind), &subject.target.namespace)?;
        Ok(rollout::history(subject.uid.as_deref().unwrap_or_default(), all))
    }

    /// The RBAC permission that the account lacks to restore the revision history, if any.
    fn lacking_for(&self, target: &Target) -> Result<Option<String>> {
        let revisions = rollout::history_kind(&target.kind).named(&target.namespace, "");
        for verb in ["list", "patch", "delete"].into_iter().filter(|_| self.journal_store().is_some()) {
            if !self.backend.api().may(verb, &revisions, "")? {
                return Ok(Some(format!("this account may not {verb} {}", revisions.kind.plural)));
            }
        }
        Ok(None)
    }

    /// For the guards: reports a revision that the write would create and that this account could not remove.
    pub(in crate::change) fn lasting_revision(
        &self,
        target: &Target,
        before: &Object,
        after: &Object,
    ) -> Result<Option<Consequence>> {
        let rolls_out = target.kind.rolls_out() && before["spec"]["template"] != after["spec"]["template"];
        if !rolls_out || self.journal.lock().has_created(&Subject::exactly(target, before)) {
            return Ok(None);
        }
        let why = |lack| format!("`kubectl rollout undo` would lead to our revision, since {lack}");
        Ok(self.lacking_for(target)?.map(|lack| Consequence::new(&target.kind, before, Harm::Altered, why(lack))))
    }

    pub(super) fn foresee_revisions(
        &self,
        subject: &Subject,
        before: &Value,
        all: &[FieldEdit],
    ) -> Result<Vec<String>> {
        let target = &subject.target;
        let edits: Vec<FieldEdit> = all.iter().filter(|edit| edit.is_under(&["spec", "template"])).cloned().collect();
        let annotated =
            all.iter().filter(|edit| target.kind == DEPLOYMENT && edit.is_under(&["metadata", "annotations"]));
        let annotated: Vec<&str> =
            annotated.filter_map(|edit| edit.keys().pop()).filter(|key| *key != LAST_APPLIED).collect();
        if !target.kind.rolls_out() || (edits.is_empty() && annotated.is_empty()) {
            return Ok(vec![]);
        }
        if let Some(lack) = self.lacking_for(target)? {
            return Ok(edits
                .is_empty()
                .then(|| format!("the annotation will stay on its ReplicaSet, since {lack}"))
                .into_iter()
                .collect());
        }
        let history = self.history(subject)?;
        let known = |revision: &Object| {
            let keys = annotated.iter().copied().chain((target.kind == DEPLOYMENT).then_some(EARLIER_NUMBERS));
            let annotations = keys.map(|key| (key.into(), revision.annotations()[key].clone())).collect_map();
            Known { uid: revision.uid().into(), number: rollout::revision(revision), annotations }
        };
        // The controller may be about to add the revision of our last write.
        let limit = before["spec"][LIMIT].as_i64().filter(|limit| !edits.is_empty() && history.len() as i64 >= *limit);
        let revisions =
            Revisions { subject: subject.clone(), known: history.iter().map(known).collect(), edits, limit };
        let is_raised = self.journal.lock().has_raised_history_limit(subject);
        let limit = limit.filter(|_| !is_raised && self.backend.outlives_scenario());
        self.plan(Cleanup::Revisions(Revisions { limit, ..revisions }));
        if let Some(limit) = limit {
            let managers = Managers::of(before);
            self.note_taken(subject, &managers, managers.at(&["f:spec", &format!("f:{LIMIT}")]));
            self.store()?;
            self.change_limit(subject, limit, limit + HEADROOM)?;
        }
        Ok(vec![])
    }

    /// Sets revisionHistoryLimit to `to`, unless it is no longer `from`.
    fn change_limit(&self, subject: &Subject, from: i64, to: i64) -> Result<()> {
        retry(|| {
            let Some(workload) = self.find(subject)?.filter(|workload| workload["spec"][LIMIT] == from) else {
                return Ok(());
            };
            let version = &workload["metadata"]["resourceVersion"];
            let patch = json!({ "metadata": { "resourceVersion": version }, "spec": { LIMIT: to } });
            Ok(self.backend.api().call(&Request::patch(&subject.target, PatchType::Merge, &patch)).map(drop)?)
        })
    }

    pub(super) fn restore_revisions(&self, revisions: &Revisions) -> Result<Option<String>> {
        let subject = &revisions.subject;
        let Some(workload) = self.find(subject)? else { return Ok(None) };
        let waiting = |what: &str| Ok(Some(format!("{} {what}", subject.target.relative_to(""))));
        let mut history = self.history(subject)?;
        let is_current = |latest: &mut Object| {
            subject.target.kind != DEPLOYMENT
                || workload["spec"]["paused"].is_true()
                || rollout::template_in(latest) == workload["spec"]["template"]
        };
        let Some(current) = history.pop_if(is_current).filter(|_| workload.is_observed()) else {
            return waiting("has not been seen by its controller since the rollback");
        };
        let ours: Vec<&Object> = history.iter().filter(|revision| revisions.made(revision)).collect();
        for revision in &ours {
            if !self.is_serving(&workload, revision)? {
                let target = rollout::history_kind(&subject.target.kind).target(revision);
                self.try_once(&Request::delete(&target, revision.uid(), None))?;
            }
        }
        if let Some(revision) = ours.first() {
            return waiting(&format!("still has our revision {}", revision.name()));
        }
        let number =
            |revision: &Object| revisions.known(revision).map_or(rollout::revision(revision), |known| known.number);
        // After a rollout of someone else's, the current revision must stay the highest.
        let may_go_back = history.iter().all(|older| number(older) < number(&current));
        let mut has_written = false;
        for revision in history.iter().chain(may_go_back.then_some(&current)) {
            let copied = if revision.uid() == current.uid() { workload.annotations() } else { &Value::Null };
            has_written |=
                revisions.known(revision).map_or(Ok(false), |known| self.renumber(subject, revision, known, copied))?;
        }
        if has_written {
            // The next round shows whether a controller with a stale cache has changed it again.
            return waiting("does not have its old revision numbers yet");
        }
        revisions.limit.map_or(Ok(()), |limit| self.change_limit(subject, limit + HEADROOM, limit)).map(|()| None)
    }

    /// Whether pods of our `revision` are still needed. Those that the controller would never replace are deleted.
    fn is_serving(&self, workload: &Object, revision: &Object) -> Result<bool> {
        if workload["kind"] == *DEPLOYMENT.name {
            return Ok(revision["spec"]["replicas"] != 0 && revision["status"]["readyReplicas"].int() > 0);
        }
        const HASH: &str = "controller-revision-hash";
        let mut pods = self.backend.api().list(&POD, workload.namespace())?;
        pods.retain(|pod| pod.controller()["uid"] == workload.uid());
        let runs_it = |pod: &&Object| pod.labels()[HASH].as_str().is_some_and(|hash| revision.name().ends_with(hash));
        let is_whole = pods.len() as i64 >= rollout::desired_replicas(workload) && pods.iter().all(Object::is_serving);
        // A StatefulSet waits for ever for a broken pod to become ready, even after its template is put back.
        let is_stuck = |pod: &&Object| !pod.is_ready() || (rollout::updates_on_delete(workload) && is_whole);
        if let Some(pod) = pods.iter().filter(runs_it).filter(|pod| !pod.is_terminating()).find(is_stuck) {
            self.try_once(&Request::delete(&POD.target(pod), pod.uid(), None))?;
        }
        Ok(pods.iter().any(|pod| runs_it(&pod)))
    }

    /// Restores a revision's number and annotations, and returns whether it wrote. Annotations in `copied` are skipped,
    /// since the controller would set them again.
    fn renumber(&self, subject: &Subject, revision: &Object, known: &Known, copied: &Value) -> Result<bool> {
        let mut annotations = known.annotations.clone();
        let mut patch = json!({ "metadata": { "resourceVersion": revision["metadata"]["resourceVersion"] } });
        annotations.retain(|key, value| revision.annotations()[key] != *value && copied[key].is_null());
        match rollout::revision(revision) == known.number {
            true if annotations.is_empty() => return Ok(false),
            true => {}
            false if subject.target.kind == DEPLOYMENT => {
                annotations.insert(rollout::REVISION.into(), json!(known.number.to_string()));
            }
            false => patch["revision"] = json!(known.number),
        }
        if !annotations.is_empty() {
            patch["metadata"]["annotations"] = annotations.into();
        }
        let target = rollout::history_kind(&subject.target.kind).target(revision);
        self.try_once(&Request::patch(&target, PatchType::Merge, &patch).managed_by(CONTROLLER_MANAGER)).map(|()| true)
    }
}
