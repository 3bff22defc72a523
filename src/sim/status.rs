//! A simulated pod's status, in the words of a real kubelet.

use std::time::Duration;

use serde_json::{Value, json};

use super::{
    container::{Container, Exit, LOST, Role, State},
    pod::{Failure, PodRun},
    stamp,
};
use crate::{
    clock::Clock,
    k8s::{Json, Object},
};

/// How far a captured pod's conditions are backdated, so that any minReadySeconds has already passed.
const LONG_AGO: Duration = Duration::from_secs(86_400);

const RESIZE_PENDING: &str = "PodResizePending";

/// Everything that a status is made from.
pub struct Report<'a> {
    pub run: &'a PodRun,
    /// The server's copy, whose other conditions and transition times are kept.
    pub pod: &'a Object,
    pub host_address: &'a str,
    pub clock: &'a Clock,
    pub now: Duration,
}

/// A condition's reason and message when it is false.
type Unmet = Option<(&'static str, String)>;

impl Report<'_> {
    /// As a merge patch.
    pub fn status(&self) -> Value {
        let run = self.run;
        let mut status = json!({
            "phase": self.phase(),
            "startTime": stamp(self.clock, run.admitted),
            "observedGeneration": self.pod["metadata"]["generation"],
        });
        if let Some(failure) = self.failure() {
            status["reason"] = json!(failure.reason);
            status["message"] = json!(failure.message);
            if failure.message.starts_with("Pod was rejected") && !run.has_sandbox() {
                return status;
            }
        }
        let statuses = |init: bool| -> Vec<Value> {
            let chosen =
                run.containers.iter().filter(|container| matches!(container.role, Role::Init | Role::Sidecar) == init);
            chosen.map(|container| self.container(container)).collect()
        };
        status["initContainerStatuses"] = json!(statuses(true));
        status["containerStatuses"] = json!(statuses(false));
        status["conditions"] = json!(self.conditions());
        status["hostIP"] = json!(self.host_address);
        status["hostIPs"] = json!([{ "ip": self.host_address }]);
        if let Some(address) = &run.address {
            status["podIP"] = json!(address);
            status["podIPs"] = json!([{ "ip": address }]);
        }
        status
    }

    fn phase(&self) -> &'static str {
        self.run.phase(self.now)
    }

    /// The kubelet gives its reason only with the phase Failed.
    fn failure(&self) -> Option<&Failure> {
        self.run.failure.as_ref().filter(|_| self.phase() == "Failed")
    }

    fn conditions(&self) -> Vec<Value> {
        let run = self.run;
        let containers = self.containers_unready();
        let ready = containers.clone().or_else(|| self.gates_unmet());
        let mut kubelets = vec![
            self.condition(
                "PodReadyToStartContainers",
                (!run.has_sandbox() || run.is_finished()).then(|| ("", String::new())),
            ),
            self.condition("Initialized", self.uninitialized()),
            self.condition("Ready", ready),
            self.condition("ContainersReady", containers),
            self.condition("PodScheduled", None),
        ];
        if self.phase() == "Succeeded" {
            kubelets[1]["reason"] = json!("PodCompleted");
        }
        if let Some(failure) = run.failure.as_ref().filter(|failure| failure.is_disruption && run.is_finished()) {
            let mut disruption = self.condition("DisruptionTarget", None);
            disruption["reason"] = json!("TerminationByKubelet");
            disruption["message"] = json!(failure.message);
            kubelets.insert(0, disruption);
        }
        if let Some((reason, message)) = &run.pending_resize {
            let mut pending = self.condition(RESIZE_PENDING, None);
            (pending["reason"], pending["message"]) = (json!(reason), json!(message));
            kubelets.insert(0, pending);
        }
        let others = self.pod["status"]["conditions"].items().iter().filter(|other| other["type"] != RESIZE_PENDING);
        let others: Vec<Value> = others
            .filter(|other| kubelets.iter().all(|condition| condition["type"] != other["type"]))
            .cloned()
            .collect();
        [others, kubelets].concat()
    }

    fn condition(&self, name: &str, unmet: Unmet) -> Value {
        let status = if unmet.is_none() { "True" } else { "False" };
        let known = self.pod.condition(name);
        // Keep lastTransitionTime stable: minReadySeconds and the scale-down order depend on it.
        let since = if known["status"] == status {
            known["lastTransitionTime"].clone()
        } else if self.run.predates(self.pod) {
            json!(format!("{:.0}", self.clock.timestamp(Duration::ZERO) - LONG_AGO))
        } else {
            json!(stamp(self.clock, self.now))
        };
        let (reason, message) = unmet.unwrap_or_default();
        json!({
            "type": name, "status": status, "reason": reason, "message": message,
            "lastTransitionTime": since, "observedGeneration": self.pod["metadata"]["generation"],
        })
    }

    fn names(&self, chosen: impl Fn(&Container) -> bool) -> String {
        let names: Vec<_> = self
            .run
            .containers
            .iter()
            .filter(|container| chosen(container))
            .map(|container| container.spec["name"].text())
            .collect();
        names.join(" ")
    }

    fn uninitialized(&self) -> Unmet {
        let waiting = self.names(|container| match container.role {
            Role::Init => !container.is_ready(self.now),
            Role::Sidecar => !container.is_started(self.now),
            Role::Main | Role::Batch => false,
        });
        (!self.run.initialized)
            .then(|| ("ContainersNotInitialized", format!("containers with incomplete status: [{waiting}]")))
    }

    fn containers_unready(&self) -> Unmet {
        let unready = self.names(|container| container.role != Role::Init && !container.is_ready(self.now));
        match self.phase() {
            "Succeeded" => Some(("PodCompleted", String::new())),
            "Failed" => Some(("PodFailed", String::new())),
            // The kubelet holds the phase back until the containers have ended, but not this.
            _ if self.run.failure.is_some() => Some(("PodFailed", String::new())),
            _ if unready.is_empty() => None,
            _ => Some(("ContainersNotReady", format!("containers with unready status: [{unready}]"))),
        }
    }

    fn gates_unmet(&self) -> Unmet {
        let gates = self.pod["spec"]["readinessGates"].items().iter().map(|gate| gate["conditionType"].text());
        let complaint = |gate: &str| match self.pod.condition(gate)["status"].as_str() {
            Some("True") => None,
            Some(status) => Some(format!("the status of pod readiness gate {gate:?} is not \"True\", but {status}")),
            None => Some(format!("corresponding condition of pod readiness gate {gate:?} does not exist.")),
        };
        let complaints: Vec<String> = gates.filter_map(complaint).collect();
        (!complaints.is_empty()).then(|| ("ReadinessGatesNotReady", complaints.join(", ")))
    }

    fn container(&self, container: &Container) -> Value {
        let (name, image) = (container.spec["name"].text(), container.spec["image"].text());
        let waiting = |reason: &str, message: String| json!({ "waiting": { "reason": reason, "message": message } });
        let [latest, earlier] = container.exits;
        let not_started = || {
            let has_init = !self.pod["spec"]["initContainers"].items().is_empty();
            waiting(if has_init { "PodInitializing" } else { "ContainerCreating" }, String::new())
        };
        let mut last_exit = latest;
        let state = match (&container.state, latest) {
            (State::PullFailed { .. }, _) if container.spec["imagePullPolicy"] == "Never" => waiting(
                "ErrImageNeverPull",
                format!("Container image {image:?} is not present with pull policy of Never"),
            ),
            (State::PullFailed { until }, _) if self.now < *until => {
                waiting("ErrImagePull", format!("failed to pull image {image:?}"))
            }
            (State::PullFailed { .. }, _) => waiting("ImagePullBackOff", format!("Back-off pulling image {image:?}")),
            (State::Misconfigured { message, .. }, _) => waiting("CreateContainerConfigError", message.clone()),
            _ if let Some(process) = container.shown_process().filter(|_| !container.is_in_hook(self.now)) => {
                last_exit = if container.is_running() { latest } else { earlier };
                json!({ "running": { "startedAt": stamp(self.clock, process.started) } })
            }
            (State::BackingOff { until }, Some(exit)) if container.backs_off(self.now) => {
                let pause = (*until - exit.finished).as_secs();
                waiting("CrashLoopBackOff", format!("back-off {pause}s restarting failed container={name}"))
            }
            (_, Some(exit)) => {
                last_exit = earlier;
                self.terminated(exit)
            }
            (_, None) if self.run.is_finished() && self.run.initialized && self.pod.is_terminating() => {
                json!({ "terminated": { "exitCode": 137, "reason": "ContainerStatusUnknown" } })
            }
            (_, None) => not_started(),
        };
        let restarts = (container.starts - 1 - i64::from(container.is_in_hook(self.now))).max(0);
        let mut status = json!({
            "name": name,
            "image": image,
            "imageID": "",
            "ready": container.is_ready(self.now),
            "started": container.is_started(self.now),
            "restartCount": restarts,
            "state": state,
            "lastState": last_exit.map_or_else(|| json!({}), |exit| self.terminated(exit)),
        });
        // The scheduler counts these, and not the spec's, while a resize is infeasible.
        if let Some(requests) = container.spec["resources"].get("requests") {
            (status["allocatedResources"], status["resources"]) =
                (requests.clone(), container.spec["resources"].clone());
        }
        if container.has_run() {
            status["imageID"] = json!(format!("kubedrill://{image}"));
            status["containerID"] = json!(format!("kubedrill://{}-{name}-{}", self.pod.uid(), restarts));
        }
        status
    }

    fn terminated(&self, exit: Exit) -> Value {
        let reason = match exit.code {
            0 => "Completed",
            LOST => "Unknown",
            _ => "Error",
        };
        json!({ "terminated": {
            "exitCode": exit.code,
            "reason": reason,
            "startedAt": stamp(self.clock, exit.started),
            "finishedAt": stamp(self.clock, exit.finished),
        } })
    }
}
