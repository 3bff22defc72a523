//! Giving the placed pods their controllers, in such a way that none of them replaces a pod.

use std::collections::{BTreeSet, HashMap, HashSet};

use serde_json::json;

use super::builder::{Builder, idle_pod};
use crate::{
    base::{Order, Result},
    cluster::Request,
    k8s::{
        Json, Object, Target,
        kind::{
            CRON_JOB, DAEMON_SET, DEPLOYMENT, JOB, POD, PVC, QUOTA, REPLICA_SET, REPLICATION_CONTROLLER, STATEFUL_SET,
        },
        rollout,
    },
    spec::capture::{self, address},
};

const REVISION_LABEL: &str = "controller-revision-hash";
const FENCE: &str = "kubedrill-fence";

pub fn take_over(builder: &Builder, contested: &HashSet<Target>) -> Result<()> {
    let capture = builder.capture;
    // Terminating and contested pods are not adopted, so a quota must stop their controllers from replacing them.
    let is_left_over = |pod: &&Object| pod.is_terminating() || contested.contains(&address(pod));
    let left_over: Vec<&Object> = capture.all(&POD).filter(is_left_over).collect();
    let fenced: BTreeSet<&str> = left_over.iter().map(|pod| pod.namespace()).collect();
    set_fences(builder, &fenced, true)?;
    builder.catch_up()?;

    create_deployments(builder)?;
    builder
        .create(capture.all(&STATEFUL_SET), |_, set| set["spec"]["updateStrategy"] = json!({ "type": "OnDelete" }))?;
    builder.create_all(&DAEMON_SET)?;
    builder.create_all(&REPLICATION_CONTROLLER)?;
    builder.create(capture.all(&CRON_JOB), |original, periodic| {
        periodic["spec"]["suspend"] = json!(true);
        // Old CronJobs may name a time zone here, which new ones may not.
        let words = original["spec"]["schedule"].text().split_whitespace().filter(|word| !word.contains("TZ="));
        periodic["spec"]["schedule"] = json!(words.collect::<Vec<_>>().join(" "));
    })?;
    // The selector names the original's UID, as the pods' labels do.
    builder.create(capture.all(&JOB), |_, job| job["spec"]["manualSelector"] = json!(true))?;

    let owned = left_over.into_iter().chain(capture.all(&PVC)).filter(|object| capture::owner(object).is_some());
    builder.patch(owned, |object| {
        json!({ "metadata": { "ownerReferences": capture::owner(object).map(|owner| builder.controlled_by(&owner)) } })
    })?;
    relabel_stateful_pods(builder)?;
    builder.catch_up()?;

    set_fences(builder, &fenced, false)?;
    builder.patch(
        capture.all(&STATEFUL_SET),
        |set| json!({ "spec": { "updateStrategy": set["spec"]["updateStrategy"] } }),
    )?;
    builder.patch(capture.all(&DEPLOYMENT), |deployment| {
        let spec = &deployment["spec"];
        json!({ "spec": { "paused": spec["paused"], "replicas": spec["replicas"], "strategy": spec["strategy"] } })
    })
}

/// A paused Deployment makes no ReplicaSet. It does scale a lone active one to its own size, and with a rolling
/// strategy it rebalances several. So it starts with `Recreate` and the size of the set that comes first.
fn create_deployments(builder: &Builder) -> Result<()> {
    let mut sets: Vec<&Object> = builder.capture.all(&REPLICA_SET).collect();
    sets.order_by_key(|set| (set["spec"]["replicas"] == 0, rollout::revision(set)));
    let mut first = HashMap::new();
    let (leading, following): (Vec<&Object>, Vec<&Object>) = sets.into_iter().partition(|set| {
        capture::owner(set).is_none_or(|owner| std::ptr::eq(*first.entry(owner).or_insert(*set), *set))
    });
    builder.create(builder.capture.all(&DEPLOYMENT), |deployment, value| {
        value["spec"]["paused"] = json!(true);
        value["spec"]["strategy"] = json!({ "type": "Recreate" });
        value["spec"]["replicas"] =
            json!(first.get(&address(deployment)).map_or(0, |set| set["spec"]["replicas"].int()));
    })?;
    builder.create(leading, |_, _| {})?;
    builder.create(following, |_, _| {})
}

/// A StatefulSet knows its up-to-date pods by a hash of its template, which changed when fields were dropped.
fn relabel_stateful_pods(builder: &Builder) -> Result<()> {
    let captured: HashMap<Target, &Object> =
        builder.capture.all(&STATEFUL_SET).map(|set| (address(set), set)).collect();
    let mut current = HashMap::new();
    builder.settle(|| {
        current = builder.current(&STATEFUL_SET)?;
        let unhashed = current.iter().filter(|(_, set)| set["status"]["updateRevision"].is_null());
        Ok(unhashed.map(|(set, _)| format!("{} has no revision", set.relative_to(""))).collect())
    })?;
    let was_current = |pod: &&Object| {
        let set = capture::owner(pod).and_then(|owner| captured.get(&owner));
        set.is_some_and(|set| pod.labels()[REVISION_LABEL] == set["status"]["updateRevision"])
    };
    builder.patch(builder.capture.all(&POD).filter(was_current), |pod| {
        let set = capture::owner(pod).and_then(|owner| current.get(&owner));
        json!({ "metadata": { "labels": { REVISION_LABEL: set.map(|set| &set["status"]["updateRevision"]) } } })
    })
}

/// Creates or deletes a ResourceQuota of zero pods in these namespaces, and waits until that takes effect.
fn set_fences(builder: &Builder, namespaces: &BTreeSet<&str>, raised: bool) -> Result<()> {
    let quota = json!({ "metadata": { "name": FENCE }, "spec": { "hard": { "count/pods": "0" } } });
    builder.send(namespaces.iter().map(|namespace| {
        let fence = QUOTA.named(namespace, FENCE);
        let lift = || Request::delete(&fence, &builder.uid(&fence), None);
        let request = if raised { Request::create(&QUOTA, namespace, &quota) } else { lift() };
        (fence, request)
    }))?;
    // The probe pod must pass the restricted Pod Security level, which is checked before quotas.
    let mut probe = json!({ "metadata": { "generateName": FENCE }, "spec": idle_pod() });
    probe["spec"]["containers"][0]["securityContext"] = json!({
        "runAsNonRoot": true, "allowPrivilegeEscalation": false,
        "capabilities": { "drop": ["ALL"] }, "seccompProfile": { "type": "RuntimeDefault" },
    });
    builder.settle(|| {
        let is_fenced =
            |namespace: &str| builder.api.call(&Request::create(&POD, namespace, &probe).dry_run()).is_err();
        let lagging = namespaces.iter().filter(|namespace| is_fenced(namespace) != raised);
        Ok(lagging.map(|namespace| format!("admission in namespace {namespace} lags behind")).collect())
    })
}
