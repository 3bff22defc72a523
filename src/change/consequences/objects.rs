//! What writing or deleting a namespaced object does to others: PVCs, adopted pods, dependents, history.

use serde_json::json;

use super::{
    Consequence, Forecast, Harm,
    preemption::{claims_of, sample},
};
use crate::{
    base::Result,
    k8s::{
        Json, Kind, Object,
        kind::{
            CRON_JOB, DAEMON_SET, DEPLOYMENT, HPA, JOB, POD, PV, PVC, REPLICA_SET, REPLICATION_CONTROLLER,
            STATEFUL_SET, STORAGE_CLASS,
        },
        quantity, rollout,
        selector::Selector,
        stateful_set,
    },
};

/// The kinds that adopt a pod which matches their selector and has no controller.
static ADOPTERS: [&Kind; 5] = [&REPLICA_SET, &STATEFUL_SET, &DAEMON_SET, &JOB, &REPLICATION_CONTROLLER];

fn adopts(kind: &Kind, workload: &Object, orphan: &Object) -> bool {
    let spec = &workload["spec"];
    let selector = match &spec["selector"] {
        plain if *kind == REPLICATION_CONTROLLER => {
            Some(Selector::from_labels(if plain.is_null() { &spec["template"]["metadata"]["labels"] } else { plain }))
        }
        selector => Selector::from_api(selector),
    };
    let ordinal =
        orphan.name().strip_prefix(workload.name()).and_then(|rest| rest.strip_prefix('-')?.parse::<u32>().ok());
    orphan.controller().is_null()
        && selector.is_some_and(|selector| selector.matches(orphan.labels()))
        && (*kind != STATEFUL_SET || ordinal.is_some())
}

/// Whether the number at `field` of the spec is now lower, or set for the first time.
fn tightens(before: &Object, after: &Object, field: &str) -> bool {
    after["spec"][field].as_i64().is_some_and(|new| before["spec"][field].as_i64().is_none_or(|old| new < old))
}

impl Forecast<'_> {
    pub(super) fn of_object_write(
        &self,
        kind: &Kind,
        before: Option<&Object>,
        after: &Object,
    ) -> Result<Vec<Consequence>> {
        let mut found = self.of_adoption(kind, before, after)?;
        if let Some(before) = before.filter(|before| !(self.is_ours)(before)) {
            let doom = self.doom(kind, before, after);
            found.extend(doom.map(|why| Consequence::new(kind, before, Harm::Destroyed, why)));
            found.extend(self.of_shorter_history(kind, before, after)?);
            let fields = ["suspend", "schedule", "timeZone", "jobTemplate"];
            let is_retimed = fields.iter().any(|field| before["spec"][field] != after["spec"][field]);
            if *kind == CRON_JOB && is_retimed && !after["spec"]["suspend"].is_true() {
                found.push(Consequence::new(kind, before, Harm::Altered, "the Jobs that it starts meanwhile stay"));
            }
        }
        if *kind == STATEFUL_SET {
            found.extend(self.of_claim_retention(before, after)?);
        }
        if *kind == HPA {
            found.extend(self.of_autoscaler(before, after)?);
        }
        found.extend(self.of_binding(kind, before, after)?);
        found.extend(self.of_first_consumer(kind, before, after)?);
        if before.is_none_or(|before| *kind != POD && before["spec"] != after["spec"]) {
            found.extend(self.of_preemption(None, &[], Some((kind, before, after)))?);
        }
        Ok(found)
    }

    /// For an object that is deleted or evicted.
    pub fn of_removal(&self, kind: &Kind, object: &Object) -> Result<Vec<Consequence>> {
        if *kind == POD {
            let pods = std::slice::from_ref(object);
            let losses = self.of_losing(pods, "the scenario did not create it")?;
            return Ok([losses, self.of_preemption(None, pods, None)?].concat());
        }
        if (self.is_ours)(object) {
            return Ok(vec![]);
        }
        let why = "the scenario did not create it, and nothing would bring it back";
        let mut found = vec![Consequence::new(kind, object, Harm::Destroyed, why)];
        if *kind == STATEFUL_SET {
            let claims = self.theirs(&PVC, object.namespace())?;
            let owned = claims.iter().filter(|claim| claim.owners().any(|owner| owner == object.uid()));
            found.extend(
                owned.map(|claim| Consequence::new(&PVC, claim, Harm::Destroyed, "it goes with its StatefulSet")),
            );
        }
        Ok(found)
    }

    /// Why Kubernetes would delete or end the edited object itself.
    fn doom(&self, kind: &Kind, before: &Object, after: &Object) -> Option<String> {
        if after.owners().any(|owner| !before.owners().any(|old| old == owner)) {
            return Some("with a new owner, the garbage collector deletes it once that owner is gone".into());
        }
        if before.is_terminating()
            && before.finalizers().any(|finalizer| !after.finalizers().any(|kept| kept == finalizer))
        {
            return Some("it is being deleted, and only its finalizers hold it".into());
        }
        let deadlines: &[&str] = match kind {
            _ if *kind == JOB => &["ttlSecondsAfterFinished", "activeDeadlineSeconds", "backoffLimit", "completions"],
            _ if *kind == POD && before.is_bare() => &["activeDeadlineSeconds"],
            _ => &[],
        };
        let field = deadlines.iter().find(|field| tightens(before, after, field))?;
        Some(format!("the new {field} can end or delete it"))
    }

    fn of_adoption(&self, kind: &Kind, before: Option<&Object>, after: &Object) -> Result<Vec<Consequence>> {
        let lost = |own_kind: &Kind, orphan: &Object, by_kind: &Kind, by: &Object| {
            let why = format!("{} adopts it, and may then delete it", by_kind.target(by));
            Consequence::new(own_kind, orphan, Harm::Destroyed, why)
        };
        let parents = |orphans: &Kind| match orphans {
            _ if *orphans == POD => ADOPTERS.to_vec(),
            _ => vec![&DEPLOYMENT],
        };
        let mut found = vec![];
        for orphans in [&POD, &REPLICA_SET] {
            if parents(orphans).contains(&kind)
                && before.is_none_or(|old| old["spec"]["selector"] != after["spec"]["selector"])
            {
                let all = self.theirs(orphans, after.namespace())?;
                found.extend(
                    all.iter()
                        .filter(|orphan| adopts(kind, after, orphan))
                        .map(|orphan| lost(orphans, orphan, kind, after)),
                );
            }
            let is_relabelled = |old: &&Object| old.labels() != after.labels() && old.controller().is_null();
            for before in before.filter(|old| kind == orphans && !(self.is_ours)(old)).filter(is_relabelled).into_iter()
            {
                for parent in parents(orphans) {
                    let all = self.cluster.list(parent, after.namespace())?.unwrap_or_default();
                    let new_parents =
                        all.iter().filter(|adopter| adopts(parent, adopter, after) && !adopts(parent, adopter, before));
                    found.extend(new_parents.map(|adopter| lost(orphans, before, parent, adopter)));
                }
            }
        }
        Ok(found)
    }

    fn of_shorter_history(&self, kind: &Kind, before: &Object, after: &Object) -> Result<Vec<Consequence>> {
        let limits: &[(&str, &Kind, &str)] = match kind {
            _ if kind.rolls_out() => &[("revisionHistoryLimit", rollout::history_kind(kind), "")],
            _ if *kind == CRON_JOB => {
                &[("successfulJobsHistoryLimit", &JOB, "Complete"), ("failedJobsHistoryLimit", &JOB, "Failed")]
            }
            _ => &[],
        };
        let mut found = vec![];
        for &(field, kept, condition) in limits.iter().filter(|(field, ..)| tightens(before, after, field)) {
            let mut history = rollout::history(before.uid(), self.all(kept, before.namespace())?);
            if condition.is_empty() {
                history.pop();
            } else {
                history.retain(|job| job.has_condition(condition));
            }
            history.truncate(history.len().saturating_sub(after["spec"][field].int().unsigned_abs() as usize));
            found.extend(history.iter().map(|revision| {
                Consequence::new(kept, revision, Harm::Destroyed, format!("it is past the new {field}"))
            }));
        }
        Ok(found)
    }

    fn of_claim_retention(&self, before: Option<&Object>, after: &Object) -> Result<Vec<Consequence>> {
        let [when_scaled, when_deleted] =
            ["whenScaled", "whenDeleted"].map(|when| stateful_set::deletes_claims(after, when));
        let old = before.map_or(0..0, stateful_set::ordinals);
        let is_removed_later = when_deleted && before.is_none_or(self.is_ours);
        if !when_scaled && !is_removed_later {
            return Ok(vec![]);
        }
        let new = stateful_set::ordinals(after);
        let fate = |claim: &Object| {
            let ordinal = stateful_set::claim_ordinal(after, claim.name())?;
            let why = match (old.contains(&ordinal), new.contains(&ordinal)) {
                (true, false) if when_scaled => "its StatefulSet deletes the PVCs of the pods that it scales away",
                (false, true) => "the StatefulSet takes it over, and deletes it in the rollback",
                (true, true) if is_removed_later => "the StatefulSet deletes it in the rollback",
                _ => return None,
            };
            Some(Consequence::new(&PVC, claim, Harm::Destroyed, why))
        };
        Ok(self.theirs(&PVC, after.namespace())?.iter().filter_map(fate).collect())
    }

    /// An HPA can scale its workload to either bound, and deleting a new HPA does not restore the replica count.
    fn of_autoscaler(&self, before: Option<&Object>, after: &Object) -> Result<Vec<Consequence>> {
        let (spec, mut found) = (&after["spec"], vec![]);
        let scalable = [&DEPLOYMENT, &STATEFUL_SET, &REPLICA_SET];
        let Some(kind) = scalable.into_iter().find(|kind| spec["scaleTargetRef"]["kind"] == *kind.name) else {
            return Ok(found);
        };
        let all = self.all(kind, after.namespace())?;
        let workload = all.iter().find(|candidate| spec["scaleTargetRef"]["name"] == candidate.name());
        let Some(workload) = workload.filter(|_| before.is_none_or(|before| before["spec"] != *spec)) else {
            return Ok(found);
        };
        if !(self.is_ours)(workload) && before.is_none_or(|old| old["spec"]["scaleTargetRef"] != spec["scaleTargetRef"])
        {
            found.push(Consequence::new(
                kind,
                workload,
                Harm::Altered,
                "it keeps the replica count that the HPA leaves",
            ));
        }
        for replicas in [spec["minReplicas"].as_i64().unwrap_or(1), spec["maxReplicas"].int()] {
            let mut scaled = workload.to_value();
            scaled["spec"]["replicas"] = json!(replicas);
            found.extend(self.of_object_write(kind, Some(workload), &Object::new(scaled))?);
        }
        Ok(found)
    }

    /// A WaitForFirstConsumer PVC is bound permanently, in the zone of the first pod that mounts it.
    fn of_first_consumer(&self, kind: &Kind, before: Option<&Object>, after: &Object) -> Result<Vec<Consequence>> {
        let mounted = |object: &Object| -> Vec<String> {
            let pod = sample(kind, object).filter(|_| object["spec"]["replicas"] != 0);
            pod.iter().flat_map(claims_of).map(Into::into).collect()
        };
        let (mut names, old) = (mounted(after), before.map(mounted).unwrap_or_default());
        names.retain(|name| !old.contains(name));
        let mut claims = if names.is_empty() { vec![] } else { self.theirs(&PVC, after.namespace())? };
        claims.retain(|claim| claim.phase() == "Pending" && names.iter().any(|name| name == claim.name()));
        let why = "the new pod makes it bind to a volume, which cannot be undone";
        Ok(claims.iter().map(|claim| Consequence::new(&PVC, claim, Harm::Altered, why)).collect())
    }

    /// A new PVC can bind an Available PV, which is then reclaimed when the rollback deletes the PVC.
    fn of_binding(&self, kind: &Kind, before: Option<&Object>, after: &Object) -> Result<Vec<Consequence>> {
        let grows =
            |old: &Object| stateful_set::ordinals(after).any(|ordinal| !stateful_set::ordinals(old).contains(&ordinal));
        let claims = match before {
            None if *kind == PVC => std::slice::from_ref(&**after),
            _ if *kind == STATEFUL_SET && before.is_none_or(grows) => after["spec"]["volumeClaimTemplates"].items(),
            _ => &[],
        };
        if claims.is_empty() {
            return Ok(vec![]);
        }
        let mut volumes = self.theirs(&PV, "")?;
        volumes.retain(|volume| volume.phase() == "Available");
        let classes = if volumes.is_empty() { None } else { self.cluster.list(&STORAGE_CLASS, "")? };
        let is_default = |class: &str| {
            let marked =
                |candidate: &&Object| candidate.annotations()["storageclass.kubernetes.io/is-default-class"] == "true";
            classes.as_ref().is_none_or(|all| all.iter().find(marked).map_or("", Object::name) == class)
        };
        let fits = |volume: &Object, claim: &serde_json::Value| {
            let (offer, wish) = (&volume["spec"], &claim["spec"]);
            let class = offer["storageClassName"].text();
            wish["volumeName"].as_str().map_or_else(
                || {
                    wish["storageClassName"].as_str().map_or_else(|| is_default(class), |wanted| wanted == class)
                        && offer["claimRef"]["namespace"]
                            .as_str()
                            .is_none_or(|namespace| namespace == after.namespace())
                        && quantity::resources(&offer["capacity"]).get("storage")
                            >= quantity::resources(&wish["resources"]["requests"]).get("storage")
                        && wish["accessModes"].items().iter().all(|mode| offer["accessModes"].items().contains(mode))
                        && Selector::from_api(&wish["selector"])
                            .is_none_or(|selector| selector.matches(volume.labels()))
                },
                |name| name == volume.name(),
            )
        };
        let why = "the new PVC can bind it, and it is then reclaimed in the rollback";
        volumes.retain(|volume| claims.iter().any(|claim| fits(volume, claim)));
        Ok(volumes.iter().map(|volume| Consequence::new(&PV, volume, Harm::Altered, why)).collect())
    }
}
