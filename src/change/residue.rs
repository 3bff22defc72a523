//! Finding leftovers by comparing the cluster before and after a run. It uses only the record of writes, so it does not
//! depend on the rollback being right.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{Trail, trail::Edited};
use crate::{
    base::{Order, text::first_few},
    k8s::{
        Json, Object, Target,
        fields::{self, FieldEdit},
        kind::{JOB, POD, PV, PVC, STATEFUL_SET},
        managers::{Managers, managed_path},
        metadata::STAMP_LABEL,
        rollout, stateful_set,
    },
};

const FIELDS_NAMED: usize = 3;

pub struct Comparison<'a> {
    pub trail: &'a Trail,
    pub start: &'a HashMap<Target, Object>,
    pub end: &'a HashMap<Target, Object>,
    /// The current object at each address that the run wrote to, with its managed fields.
    pub written: &'a HashMap<Target, Value>,
}

impl Comparison<'_> {
    /// Describes each leftover of the run that the rollback should have removed.
    pub fn left(&self) -> Vec<String> {
        let mut found: Vec<(Target, String)> = vec![];
        for subject in &self.trail.created {
            let now = self.written.get(&subject.target).map(|whole| Object::new(whole.clone()));
            if now.is_some_and(|now| subject.means(&now) || !now.labels()[STAMP_LABEL].is_null()) {
                found.push((subject.target.clone(), "the run created it, and it still exists".into()));
            }
        }
        for (target, object) in self.new_objects().filter(|(_, object)| !object.is_terminating()) {
            let claim = &object["spec"]["claimRef"];
            let why = if self.trail.is_ours(object) {
                "it belongs to what the run created"
            } else if !object.labels()[STAMP_LABEL].is_null() {
                "it has the label of a write of ours"
            } else if target.kind == PV && self.trail.has_created_namespace(claim["namespace"].text()) {
                "it was provisioned for a PVC of the run's"
            } else {
                continue;
            };
            found.push((target.clone(), why.into()));
        }
        for edited in &self.trail.edited {
            let Some(whole) = self.written.get(&edited.subject.target) else { continue };
            let traces = self.traces_in(edited, whole).into_iter();
            found.extend(traces.map(|why| (edited.subject.target.clone(), why)));
        }
        let mut lines: Vec<String> =
            found.iter().map(|(target, why)| format!("{}: {why}", target.relative_to(""))).collect();
        lines.order();
        lines.dedup();
        lines
    }

    fn new_objects(&self) -> impl Iterator<Item = (&Target, &Object)> {
        self.end.iter().filter(|(target, now)| self.start.get(target).is_none_or(|old| old.uid() != now.uid()))
    }

    fn traces_in(&self, edited: &Edited, whole: &Value) -> Vec<String> {
        let (before, now) = (Object::new(edited.before.clone()), Object::new(whole.clone()));
        let (had, has) = (Managers::of(&edited.before), Managers::of(whole));
        let mut found = vec![];
        if now.labels()[STAMP_LABEL] != before.labels()[STAMP_LABEL] && !now.labels()[STAMP_LABEL].is_null() {
            found.push(format!("it still has the label {STAMP_LABEL}"));
        }
        let gained = has.gained_since(&had);
        if !gained.is_empty() {
            found.push(format!("kubedrill still manages {}", first_few(&gained, FIELDS_NAMED)));
        }
        if !edited.subject.means(&now) || self.trail.may_stay_altered(&edited.subject) {
            return found;
        }
        for edit in edited.edits.iter().filter(|edit| !edit.is_stamp()) {
            // The value is not ours if the field held it before one of our edits, and no earlier edit of ours set it.
            let same = || edited.edits.iter().enumerate().filter(|(_, other)| other.path == edit.path);
            let was_found = same().any(|(at, other)| {
                other.before == edit.after && !same().any(|(earlier, ours)| earlier < at && ours.after == other.before)
            });
            let stays = *edit.value_in(&now) == edit.after && *edit.value_in(&before) != edit.after;
            // Taints are one atomic list, so whoever adds a taint of their own also writes ours.
            let is_adopted = !edit.is_taint() && has.is_rewritten_since(&had, &managed_path(edit));
            if stays && !was_found && !is_adopted {
                found.push(format!("{edit} still has the value that the run gave it"));
            }
        }
        let orphaned = had.orphaned_in(&has);
        if fields::diff(&before, &now).is_empty() && !orphaned.is_empty() {
            found.push(format!("nobody manages {} any more", first_few(&orphaned, FIELDS_NAMED)));
        }
        let kind = &edited.subject.target.kind;
        if kind.rolls_out() {
            found.extend(self.history_traces(edited, before["spec"]["template"] == now["spec"]["template"]));
        }
        for (target, _) in self.new_objects().filter(|(target, _)| *kind == STATEFUL_SET && target.kind == PVC) {
            let is_surplus = stateful_set::claim_ordinal(&now, &target.name).is_some()
                && !stateful_set::wants_claim(&now, &target.name);
            let was_scaled = edited
                .edits
                .iter()
                .any(|edit| edit.is_under(&["spec", "replicas"]) || edit.is_under(&["spec", "ordinals"]));
            found.extend(
                (is_surplus && was_scaled && target.namespace == now.namespace())
                    .then(|| format!("its {target} is left over")),
            );
        }
        found
    }

    fn history(objects: &HashMap<Target, Object>, workload: &Edited) -> Vec<Object> {
        let kind = rollout::history_kind(&workload.subject.target.kind);
        let all = objects.iter().filter(|(target, _)| target.kind == *kind).map(|(_, object)| object.clone());
        rollout::history(workload.subject.uid.as_deref().unwrap_or_default(), all.collect())
    }

    fn history_traces(&self, edited: &Edited, has_old_template: bool) -> Vec<String> {
        let edits: Vec<&FieldEdit> = edited.edits.iter().filter(|edit| edit.is_under(&["spec", "template"])).collect();
        let [old, new] = [self.start, self.end].map(|objects| Self::history(objects, edited));
        if edits.is_empty() || old.is_empty() {
            return vec![];
        }
        let is_among = |all: &[Object], revision: &Object| all.iter().any(|listed| listed.uid() == revision.uid());
        let is_ours = |revision: &&Object| {
            let workload = json!({ "spec": { "template": rollout::template_in(revision) } });
            let is_new_value =
                |edit: &&&FieldEdit| !edits.iter().any(|other| other.path == edit.path && other.before == edit.after);
            !is_among(&old, revision) && edits.iter().filter(is_new_value).any(|edit| edit.shows_in(&workload))
        };
        let earlier = &new[..new.len().saturating_sub(1)];
        let mut found: Vec<String> = earlier
            .iter()
            .filter(is_ours)
            .map(|revision| format!("our revision {} is in its history", revision.name()))
            .collect();
        // Compare the histories only if nobody else has rolled the workload out meanwhile.
        if has_old_template && new.iter().all(|revision| is_among(&old, revision)) {
            let uids =
                |history: &[Object]| history.iter().map(|revision| revision.uid().to_owned()).collect::<Vec<_>>();
            let (missing, kept): (Vec<Object>, Vec<Object>) =
                old.into_iter().partition(|revision| !is_among(&new, revision));
            let may_be_lost = |revision: &&Object| self.trail.losses.iter().any(|loss| loss.uid == revision.uid());
            found.extend(
                missing
                    .iter()
                    .filter(|revision| !may_be_lost(revision))
                    .map(|revision| format!("its revision {} is gone", revision.name())),
            );
            found.extend((uids(&kept) != uids(&new)).then(|| "its revisions are in another order".into()));
        }
        found
    }

    /// Differences that matter, and that are not known to be the run's doing. `explained` holds UIDs.
    pub fn unexplained(&self, explained: &HashSet<&str>) -> Vec<String> {
        let is_edited = |uid: &str| self.trail.edited.iter().any(|edited| edited.subject.uid.as_deref() == Some(uid));
        let is_replaceable = |target: &Target, object: &Object| {
            if target.kind == POD { !object.is_bare() } else { target.kind != PVC && !object.controller().is_null() }
        };
        // After a command, anything may be the run's doing.
        let matters = |target: &Target| self.trail.has_run_commands || [&POD, &PVC, &PV].contains(&&target.kind);
        let mut found = vec![];
        for (target, old) in self.start.iter().filter(|(target, old)| !is_replaceable(target, old) && matters(target)) {
            match self.end.get(target).filter(|now| now.uid() == old.uid() && !now.is_terminating()) {
                _ if old.is_terminating() || explained.contains(old.uid()) => {}
                None => found.push(format!("{} is gone", target.relative_to(""))),
                Some(now) if self.trail.has_run_commands && !is_edited(old.uid()) && target.kind.namespaced => {
                    let first = fields::diff(old, now).into_iter().next();
                    found.extend(first.map(|edit| format!("{edit} of {} has changed", target.relative_to(""))));
                }
                Some(_) => {}
            }
        }
        for (target, new) in self.new_objects().filter(|(_, new)| !new.is_terminating()) {
            // Such as a Job that a CronJob started from our template.
            let is_dependent = target.kind == JOB && new.owners().any(is_edited);
            let is_released = target.kind == PV && new.phase() == "Released";
            let may_be_a_commands =
                self.trail.has_run_commands && target.kind.namespaced && !is_replaceable(target, new);
            found.extend(
                (is_dependent || is_released || may_be_a_commands)
                    .then(|| format!("{} is new", target.relative_to(""))),
            );
        }
        found.order();
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{change::Subject, k8s::kind::NODE};

    /// What is reported when another field manager has written `field` and our value is still in it.
    fn left_after_colleague(edited: Value, field: Value) -> Vec<String> {
        let before = json!({ "kind": "Node", "metadata": { "name": "a", "uid": "1" }, "spec": {} });
        let mut after = before.clone();
        after["spec"] = edited;
        let (target, mut trail) = (NODE.named("", "a"), Trail::default());
        let subject = Subject::exactly(&target, &Object::new(before.clone()));
        trail.note_edited(&subject, &before, &fields::diff(&before, &after));
        after["metadata"]["managedFields"] = json!([{ "manager": "kubectl", "fieldsV1": { "f:spec": field } }]);
        let none = HashMap::new();
        Comparison { trail: &trail, start: &none, end: &none, written: &[(target, after)].into() }.left()
    }

    #[test]
    fn a_taint_stays_ours_when_a_colleague_writes_the_list_back() {
        let taints = json!({ "taints": [{ "key": "drill", "effect": "NoSchedule" }] });
        assert_eq!(
            left_after_colleague(taints, json!({ "f:taints": {} })),
            ["node/a: taints.drill:NoSchedule still has the value that the run gave it"]
        );
        assert!(left_after_colleague(json!({ "unschedulable": true }), json!({ "f:unschedulable": {} })).is_empty());
    }
}
