//! Choosing which of a cluster's objects to keep, and recording what their status meant.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::{allowed, notes::Notes};
use crate::{
    k8s::{
        Json, Object, Target,
        kind::{CRON_JOB, DEPLOYMENT, JOB, NAMESPACE, NODE, POD, PRIORITY_CLASS, PVC, REPLICA_SET, RUNTIME_CLASS},
        metadata::CAPTURED_CONTROLLER,
        pod, rollout,
    },
    spec::{
        behaviour::ContainerFate,
        capture::{self, POD_OWNERS, STATE, UNSETTLED, address},
    },
};

/// Tells the template of an earlier ReplicaSet from the current one, when they differed only in what is dropped.
const EARLIER_REVISION: &str = "kubedrill/revision";
const DAEMON_GENERATION: &str = "deprecated.daemonset.template.generation";
const DEFAULT_SCHEDULER: &str = "default-scheduler";

/// The objects that are kept, as the server gave them.
struct Kept<'a> {
    by_address: HashMap<Target, &'a Object>,
    /// By the UID of their controller.
    dependents: HashMap<&'a str, Vec<&'a Object>>,
    /// The schedulers known to be running, because they have bound a pod.
    schedulers: HashSet<&'a str>,
}

/// The objects of a capture, and its notes.
pub fn sanitize(listed: &[Object]) -> (Vec<Object>, Vec<String>) {
    let everything = Kept::of(listed.iter());
    let chosen: Vec<&Object> = listed.iter().filter(|object| everything.is_wanted(object)).collect();
    let (kept, mut notes) = (Kept::of(chosen.iter().copied()), Notes::default());
    let objects = chosen.iter().map(|object| Object::new(kept.copy(object, &mut notes))).collect();
    (objects, notes.lines())
}

impl<'a> Kept<'a> {
    fn of(objects: impl Iterator<Item = &'a Object>) -> Self {
        let mut kept = Self { by_address: HashMap::new(), dependents: HashMap::new(), schedulers: HashSet::new() };
        for object in objects {
            kept.by_address.insert(address(object), object);
            kept.dependents.entry(object.controller()["uid"].text()).or_default().push(object);
            kept.schedulers.extend(object["spec"]["schedulerName"].as_str().filter(|_| !object.node_name().is_empty()));
        }
        kept
    }

    /// The controller of `object`, if it is one that the twin's control plane runs.
    fn owner(&self, object: &Object) -> Option<&'a Object> {
        let (kind, owner) = (address(object).kind, capture::owner(object)?);
        let is_built_in = (kind == POD && POD_OWNERS.contains(&&owner.kind))
            || [(&REPLICA_SET, &DEPLOYMENT), (&JOB, &CRON_JOB), (&PVC, &POD)].contains(&(&kind, &owner.kind));
        self.by_address.get(&owner).copied().filter(|found| is_built_in && object.controller()["uid"] == found.uid())
    }

    /// Its pods or ReplicaSets, less those on their way out.
    fn members(&self, workload: &Object) -> impl Iterator<Item = &'a Object> {
        let all = self.dependents.get(workload.uid()).into_iter().flatten().copied();
        all.filter(|member| !member.is_terminating() && member["kind"] != *PVC.name)
    }

    /// How many ReplicaSets of the same Deployment are newer.
    fn age(&self, set: &Object) -> usize {
        let siblings = self.owner(set).into_iter().flat_map(|deployment| self.members(deployment));
        siblings.filter(|sibling| rollout::revision(sibling) > rollout::revision(set)).count()
    }

    fn is_wanted(&self, object: &Object) -> bool {
        if !object.namespace().is_empty() && !self.by_address.contains_key(&NAMESPACE.named("", object.namespace())) {
            return false;
        }
        match object["kind"].text() {
            "Pod" if object.is_finished() => false,
            "Pod" => match self.by_address.get(&NODE.named("", object.node_name())) {
                // Anywhere but on a silent node, a Terminating pod is about to go.
                Some(node) => !object.is_terminating() || capture::is_silent(node),
                None => !object.is_terminating() && object.node_name().is_empty(),
            },
            "Node" | "Namespace" | "PersistentVolumeClaim" => true,
            "PersistentVolume" => !matches!(object.phase(), "Released" | "Failed"),
            _ if object.is_terminating() => false,
            "Job" => !["Complete", "Failed", "FailureTarget", "SuccessCriteriaMet"]
                .iter()
                .any(|end| object.has_condition(end)),
            // One idle revision is enough for `rollout_undo()`.
            "ReplicaSet" => object["spec"]["replicas"] != 0 || self.age(object) <= 1,
            _ => true,
        }
    }

    fn copy(&self, object: &Object, notes: &mut Notes) -> Value {
        let (mut copy, target) = (allowed::fields(object), address(object));
        if let Some(owner) = self.owner(object) {
            copy["metadata"]["ownerReferences"] =
                json!([{ "kind": owner["kind"], "name": owner.name(), "controller": true }]);
        }
        match object["kind"].text() {
            "Pod" => self.describe_pod(object, &mut copy, notes),
            "ReplicaSet" if self.age(object) > 0 => {
                let revision = rollout::revision(object).to_string();
                copy["spec"]["template"]["metadata"]["annotations"][EARLIER_REVISION] = json!(revision);
            }
            "Job" if object["spec"]["completions"].is_i64() => copy["spec"]["completions"] = json!(work_left(object)),
            "CronJob" if !object["spec"]["suspend"].is_true() => notes.add("suspended in the twin", &target),
            _ => {}
        }
        if !self.is_settled(object) {
            copy["metadata"]["annotations"][UNSETTLED] = json!("true");
            if self.owner(object).is_none() {
                notes.add("short of pods or rolling out, so the twin's controllers may go on with them", &target);
            }
        }
        for pointer in ["/spec", "/spec/template/spec", "/spec/jobTemplate/spec/template/spec"] {
            let (Some(original), Some(spec)) = (object.pointer(pointer), copy.pointer_mut(pointer)) else { continue };
            let scheduler = original["schedulerName"].text();
            let mut remark = |text: &str| self.owner(object).is_none().then(|| notes.add(text, &target));
            if scheduler != DEFAULT_SCHEDULER && self.schedulers.contains(scheduler) {
                spec["schedulerName"] = json!(DEFAULT_SCHEDULER);
                remark(&format!("the default scheduler stands in for {scheduler}"));
            }
            if !original["resourceClaims"].items().is_empty() {
                remark("scheduled without their resource claims");
            }
            if !self.by_address.contains_key(&RUNTIME_CLASS.named("", original["runtimeClassName"].text())) {
                spec.remove_key("runtimeClassName");
            }
        }
        copy
    }

    fn describe_pod(&self, pod: &Object, copy: &mut Value, notes: &mut Notes) {
        let target = address(pod);
        match (self.owner(pod), pod.controller()["kind"].as_str()) {
            _ if pod.annotations()["kubernetes.io/config.mirror"].is_string() => {
                notes.add("static pods become plain pods, which nothing restarts", &target);
            }
            (None, Some(kind)) => {
                copy["metadata"]["annotations"][CAPTURED_CONTROLLER] = json!(kind);
                notes.add(format!("pods of a {kind} become plain pods, which nothing replaces"), &target)
            }
            // The controller also accepts a pod by a hash of the template, which the twin cannot reproduce.
            (Some(set), Some("DaemonSet")) if is_rolled_out(set) => {
                copy["metadata"]["labels"]["pod-template-generation"] =
                    json!(set.annotations()[DAEMON_GENERATION].text());
            }
            _ => {}
        }
        // The pod's PriorityClass may have been deleted since the pod was created.
        if !self.by_address.contains_key(&PRIORITY_CLASS.named("", pod["spec"]["priorityClassName"].text())) {
            copy["spec"].remove_key("priorityClassName");
        }
        if pod.node_name().is_empty() {
            return;
        }
        let state = state_of(pod);
        copy["metadata"]["annotations"][STATE] = json!(state.to_string());
        if pod.is_terminating() {
            copy["metadata"]["deletionTimestamp"] = pod["metadata"]["deletionTimestamp"].clone();
        } else if state != ContainerFate::Running {
            notes.add("not Ready, and they stay so in the twin until they are replaced", &target);
        }
    }

    /// Whether its controller had nothing left to do.
    fn is_settled(&self, workload: &Object) -> bool {
        let (spec, count) = (&workload["spec"], || self.members(workload).count() as i64);
        let is_sized = || workload.is_observed() && count() == rollout::desired_replicas(workload);
        match workload["kind"].text() {
            "Deployment" => {
                let is_at_rest = |set: &Object| {
                    let wanted = if self.age(set) == 0 { spec["replicas"].int() } else { 0 };
                    set["spec"]["replicas"] == wanted && self.is_settled(set)
                };
                workload.is_observed() && count() > 0 && self.members(workload).all(is_at_rest)
            }
            "ReplicaSet" | "ReplicationController" => is_sized(),
            "DaemonSet" => {
                // Pods stay on a node whose NoSchedule taint came later.
                let wanted = rollout::desired_replicas(workload) + workload["status"]["numberMisscheduled"].int();
                workload.is_observed()
                    && count() == wanted
                    && (is_rolled_out(workload) || rollout::updates_on_delete(workload))
            }
            "StatefulSet" => {
                let newest = &workload["status"]["updateRevision"];
                let outdated = self.members(workload).filter(|pod| pod.labels()["controller-revision-hash"] != *newest);
                let held_back = spec["updateStrategy"]["rollingUpdate"]["partition"].int();
                is_sized() && (outdated.count() as i64 <= held_back || rollout::updates_on_delete(workload))
            }
            "Job" if spec["suspend"].is_true() => count() == 0,
            "Job" => count() == spec["parallelism"].int().min(work_left(workload)),
            _ => true,
        }
    }
}

fn is_rolled_out(daemon_set: &Object) -> bool {
    rollout::updated_replicas(daemon_set) >= daemon_set["status"]["currentNumberScheduled"].int()
}

/// How many more of a Job's pods must succeed.
fn work_left(job: &Object) -> i64 {
    job["spec"]["completions"].as_i64().map_or(i64::MAX, |all| (all - job["status"]["succeeded"].int()).max(0))
}

fn state_of(pod: &Object) -> ContainerFate {
    match pod::reason(pod) {
        _ if pod.is_ready() => ContainerFate::Running,
        Some("ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull") => ContainerFate::ImagePullError,
        // Under another policy the crashes would end the pod or its Job.
        Some("CrashLoopBackOff") if pod["spec"]["restartPolicy"] == "Always" => ContainerFate::CrashLoop,
        _ => ContainerFate::NeverReady,
    }
}
