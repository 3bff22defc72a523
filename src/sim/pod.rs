//! The life of one simulated pod: its containers in order, its phase, and its end.

use std::time::Duration;

use super::{
    admission::Failure,
    container::{self, Container, Role, START_DELAY, State},
};
use crate::{
    k8s::{Json, Object, pod},
    spec::{behaviour::Behaviour, capture},
};

pub struct PodRun {
    /// Init containers and sidecars in their order, then the main ones.
    pub containers: Vec<Container>,
    pub admitted: Duration,
    /// Set once the sandbox is up.
    pub address: Option<String>,
    pub failure: Option<Failure>,
    /// Whether the kubelet evicted it while it ran.
    pub evicted: bool,
    pub initialized: bool,
    /// Whether it comes from a capture, and so was running before the cluster began.
    captured: bool,
    stopping: bool,
}

impl PodRun {
    pub fn new(pod: &Object, now: Duration) -> Self {
        let spec = &pod["spec"];
        let policy = spec["restartPolicy"].text();
        let main = if pod.controller()["kind"] == "Job" { Role::Batch } else { Role::Main };
        let init = |spec| Container::new(spec, if pod::is_sidecar(spec) { Role::Sidecar } else { Role::Init }, policy);
        let mut containers: Vec<_> = spec["initContainers"].items().iter().map(init).collect();
        let initialized = containers.is_empty();
        containers.extend(spec["containers"].items().iter().map(|spec| Container::new(spec, main, policy)));
        let state = capture::state(pod);
        if let Some(state) = state {
            containers.iter_mut().for_each(|container| container.resume(state, now));
        }
        let captured = state.is_some();
        Self {
            containers,
            admitted: now,
            address: None,
            failure: None,
            evicted: false,
            initialized,
            captured,
            stopping: false,
        }
    }

    /// Whether this is a captured pod whose first status is not reported yet. `pod` is the API server's copy.
    pub fn predates(&self, pod: &Object) -> bool {
        self.captured && pod["status"]["startTime"].is_null()
    }

    pub fn mains(&self) -> impl Iterator<Item = &Container> {
        self.containers.iter().filter(|container| matches!(container.role, Role::Main | Role::Batch))
    }

    /// Takes up changed images and behaviours.
    pub fn follow(&mut self, pod: &Object, behaviours: &[Behaviour], now: Duration) {
        if self.stopping {
            return;
        }
        let specs = pod["spec"]["initContainers"].items().iter().chain(pod["spec"]["containers"].items());
        for (container, spec) in self.containers.iter_mut().zip(specs) {
            if container.spec["image"] != spec["image"] {
                container.replace(spec, now);
            }
            container.obey(behaviours, now);
        }
    }

    /// Plays out everything up to `now`, each transition at its own time, so that a kubelet that
    /// was cut off finds its pods as they would be.
    pub fn advance(&mut self, now: Duration, may_start: bool) {
        loop {
            let due =
                self.containers.iter_mut().filter_map(|container| Some((container.next_transition()?, container)));
            let Some((time, container)) = due.filter(|(time, _)| *time <= now).min_by_key(|(time, _)| *time) else {
                break;
            };
            container.transition(time, !self.stopping);
            self.sequence(time, may_start);
        }
        self.sequence(now, may_start);
    }

    /// Starts the containers whose turn has come, and ends sidecars once the work is over.
    fn sequence(&mut self, now: Duration, may_start: bool) {
        let init_failed = self
            .containers
            .iter()
            .any(|container| container.role == Role::Init && container.exit_code().is_some_and(|code| code != 0));
        if init_failed || self.mains().all(|main| main.exit_code().is_some()) {
            self.stop(now, Duration::ZERO);
        }
        if self.stopping || !may_start {
            return;
        }
        for container in &mut self.containers {
            if container.state == State::Blocked {
                container.state = State::Creating { until: now + START_DELAY };
            }
            match container.role {
                Role::Init if container.exit_code() != Some(0) => return,
                Role::Sidecar if !self.initialized && !container.is_started(now) => return,
                Role::Init | Role::Sidecar => {}
                Role::Main | Role::Batch => self.initialized = true,
            }
        }
    }

    pub fn next_change(&self, now: Duration) -> Option<Duration> {
        self.containers.iter().filter_map(|container| container.next_change(now)).min()
    }

    pub fn stop(&mut self, now: Duration, grace: Duration) {
        if !std::mem::replace(&mut self.stopping, true) {
            self.containers.iter_mut().for_each(|container| container.stop(now, grace));
        }
    }

    /// The kubelet rejects or evicts the pod. The object stays, as Failed.
    pub fn fail(&mut self, failure: Failure, now: Duration) {
        self.containers.iter_mut().for_each(|container| container.exit(now, container::KILLED, false));
        self.stop(now, Duration::ZERO);
        self.failure = Some(failure);
    }

    /// The kubelet ends the pod because its machine is shutting down. The object stays, as Failed.
    pub fn shut_down(&mut self, now: Duration, grace: Duration) {
        self.advance(now, false);
        if self.is_finished() {
            return;
        }
        self.stopping = true;
        self.containers.iter_mut().for_each(|container| container.stop(now, grace));
        let message = "Pod was terminated in response to imminent node shutdown.".into();
        (self.failure, self.evicted) = (Some(Failure { reason: "Terminated".into(), message }), true);
    }

    /// The machine came back at `now`, having lost every process.
    pub fn reboot(&mut self, now: Duration) {
        for container in &mut self.containers {
            container.forget_backoff(now);
            container.exit(now, container::LOST, !self.stopping);
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping
    }

    pub fn is_finished(&self) -> bool {
        self.stopping && !self.containers.iter().any(Container::is_running)
    }

    /// Whether the pod has got as far as needing a network.
    pub fn has_sandbox(&self) -> bool {
        self.containers
            .iter()
            .any(|container| container.has_run() || matches!(container.state, State::PullFailed { .. }))
    }

    pub fn phase(&self) -> &'static str {
        match self.is_finished() {
            true if self.failure.is_none() && self.mains().all(|main| main.exit_code() == Some(0)) => "Succeeded",
            true => "Failed",
            false if self.mains().all(Container::has_run) => "Running",
            false => "Pending",
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use wildmatch::WildMatch;

    use super::*;
    use crate::spec::behaviour::ContainerFate;

    fn seconds(count: u64) -> Duration {
        Duration::from_secs(count)
    }

    fn started(spec: Value, fate: Option<ContainerFate>) -> PodRun {
        let pod = Object::new(json!({ "spec": spec }));
        let rules: Vec<_> =
            fate.map(|fate| Behaviour { image: WildMatch::new("bad*"), fate, after: None }).into_iter().collect();
        let mut run = PodRun::new(&pod, Duration::ZERO);
        run.follow(&pod, &rules, Duration::ZERO);
        run.advance(Duration::ZERO, true);
        run
    }

    #[test]
    fn a_crash_loop_backs_off_and_stays_running() {
        let mut run = started(
            json!({ "restartPolicy": "Always", "containers": [{ "image": "bad:1" }] }),
            Some(ContainerFate::CrashLoop),
        );
        // Starts fall at 1, 3, 14, 35, 76, 157, 318 and 619 s.
        for (time, restarts) in [(2, 0), (13, 1), (34, 2), (317, 5), (618, 6), (619, 7)] {
            run.advance(seconds(time), true);
            let container = &run.containers[0];
            assert_eq!(
                (run.phase(), container.restarts, container.is_ready(seconds(time))),
                ("Running", restarts, false),
                "at {time}"
            );
        }
    }

    #[test]
    fn a_failed_init_container_fails_only_a_pod_that_never_restarts() {
        for (policy, phase) in [("Never", "Failed"), ("Always", "Pending")] {
            let spec = json!({ "restartPolicy": policy, "initContainers": [{ "image": "bad" }], "containers": [{ "image": "ok" }] });
            let mut run = started(spec, Some(ContainerFate::Fail));
            run.advance(seconds(100), true);
            assert_eq!((run.phase(), run.initialized), (phase, false));
        }
    }

    #[test]
    fn sidecars_end_with_the_work() {
        let sidecar = json!({ "image": "ok", "restartPolicy": "Always" });
        let spec = json!({ "restartPolicy": "Never", "initContainers": [sidecar], "containers": [{ "image": "bad" }] });
        let mut run = started(spec, Some(ContainerFate::Complete));
        run.advance(seconds(6), true);
        assert_eq!(run.phase(), "Running");
        run.advance(seconds(8), true);
        assert_eq!(run.phase(), "Succeeded");
    }

    #[test]
    fn the_grace_period_is_a_limit_not_a_delay() {
        for (hook, grace, phase, at) in [(0, 30, "Succeeded", 11), (5, 30, "Succeeded", 16), (60, 30, "Failed", 40)] {
            let container = json!({ "image": "ok", "lifecycle": { "preStop": { "sleep": { "seconds": hook } } } });
            let mut run = started(json!({ "restartPolicy": "Always", "containers": [container] }), None);
            run.advance(seconds(10), true);
            run.stop(seconds(10), seconds(grace));
            run.advance(seconds(at - 1), true);
            assert_eq!(run.phase(), "Running");
            run.advance(seconds(at), true);
            assert_eq!(run.phase(), phase);
        }
    }
}
