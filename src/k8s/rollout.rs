//! A workload's progress, judged as `kubectl rollout status` judges it.

use serde_json::Value;

use super::{Json, Kind, Object, kind};
use crate::base::Order;

pub const REVISION: &str = "deployment.kubernetes.io/revision";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Rollout {
    Complete,
    /// What it waits for.
    Progressing(String),
    /// Why it will not finish.
    Stalled(String),
}

impl Rollout {
    pub fn word(&self) -> &'static str {
        match self {
            Self::Complete => "complete",
            Self::Progressing(_) => "progressing",
            Self::Stalled(_) => "stalled",
        }
    }
}

/// The revision of a Deployment, a ReplicaSet or a ControllerRevision; 0 before it has one.
pub fn revision(object: &Object) -> i64 {
    object["revision"].as_i64().or_else(|| object.annotations()[REVISION].text().parse().ok()).unwrap_or(0)
}

/// The kind that holds the revisions of a workload that [rolls out](Kind::rolls_out).
pub fn history_kind(workload: &Kind) -> &'static Kind {
    if *workload == kind::DEPLOYMENT { &kind::REPLICA_SET } else { &kind::REVISION }
}

/// Those of `all` that are the workload's revisions, oldest first.
pub fn history(workload_uid: &str, mut all: Vec<Object>) -> Vec<Object> {
    all.retain(|entry| entry.controller()["uid"] == workload_uid && !entry.is_terminating());
    all.order_by_key(revision);
    all
}

/// The pod template of a ReplicaSet or a ControllerRevision, as its workload had it.
pub fn template_in(revision: &Object) -> Value {
    let holder = if revision["data"].is_null() { &**revision } else { &revision["data"] };
    let mut template = holder["spec"]["template"].clone();
    template.remove_key("$patch");
    template.pointer_mut("/metadata/labels").and_then(|labels| labels.remove_key("pod-template-hash"));
    template
}

pub fn desired_replicas(workload: &Object) -> i64 {
    match workload["kind"].text() {
        "DaemonSet" => workload["status"]["desiredNumberScheduled"].int(),
        "Job" => workload["spec"]["parallelism"].int(),
        _ => workload["spec"]["replicas"].int(),
    }
}

pub fn updated_replicas(workload: &Object) -> i64 {
    let field = if workload["kind"] == "DaemonSet" { "updatedNumberScheduled" } else { "updatedReplicas" };
    workload["status"][field].int()
}

/// kubectl has no rollout status for these.
pub fn updates_on_delete(workload: &Object) -> bool {
    workload["spec"]["updateStrategy"]["type"] == "OnDelete"
}

/// `replica_sets` are a Deployment's own; other kinds need none.
pub fn judge(workload: &Object, replica_sets: &[Object]) -> Rollout {
    let status = &workload["status"];
    let (desired, updated) = (desired_replicas(workload), updated_replicas(workload));
    let short =
        |have: i64, want: i64, what: &str| (have < want).then(|| format!("{have} of {want} replicas are {what}"));
    let waiting = match workload["kind"].text() {
        "Job" if workload.has_condition("Failed") => {
            return Rollout::Stalled(format!("it failed: {}", workload.condition("Failed")["message"].text()));
        }
        "Job" => (!workload.has_condition("Complete")).then(|| "it has not completed".to_owned()),
        _ if updates_on_delete(workload) => Some("it updates only on deletion".to_owned()),
        _ if !workload.is_observed() => Some("its controller has not seen the latest change".to_owned()),
        "Deployment" if workload.condition("Progressing")["reason"] == "ProgressDeadlineExceeded" => {
            return past_deadline(workload, replica_sets);
        }
        "Deployment" => short(updated, desired, "updated")
            .or_else(|| short(updated, status["replicas"].int(), "of the new revision"))
            .or_else(|| short(status["availableReplicas"].int(), updated, "available")),
        "DaemonSet" => {
            short(updated, desired, "updated").or_else(|| short(status["numberAvailable"].int(), desired, "available"))
        }
        "StatefulSet" => short(status["readyReplicas"].int(), desired, "ready").or_else(|| {
            match workload["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64() {
                Some(partition) => short(updated, desired - partition, "updated"),
                None => (status["updateRevision"] != status["currentRevision"])
                    .then(|| format!("{updated} of {desired} replicas are updated")),
            }
        }),
        _ => short(status["readyReplicas"].int(), desired, "ready"),
    };
    waiting.map_or(Rollout::Complete, Rollout::Progressing)
}

/// Right after `rollout undo`, the Progressing condition still names the old ReplicaSet, which is not a new stall.
fn past_deadline(deployment: &Object, replica_sets: &[Object]) -> Rollout {
    let message = deployment.condition("Progressing")["message"].text();
    let blamed = replica_sets.iter().find(|set| message.contains(&format!("\"{}\"", set.name())));
    let newest = replica_sets.iter().map(revision).max();
    if blamed.is_some_and(|set| Some(revision(set)) != newest) {
        Rollout::Progressing("it is leaving a revision that stalled".into())
    } else {
        Rollout::Stalled("it exceeded its progress deadline".into())
    }
}
