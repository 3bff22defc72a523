//! The expected values are what kind does, as `just differential` shows.

use serde_json::json;
use wildmatch::WildMatch;

use super::*;
use crate::spec::behaviour::{Behaviour, ContainerFate, Program};

fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

fn program(fate: ContainerFate, after: u64) -> Program {
    Program { fate: Some(fate), after: Some(seconds(after)), ..Program::default() }
}

/// A pod that was admitted at 0, and whose containers of the image `told` run `program`.
struct Case {
    run: PodRun,
}

impl Case {
    fn new(mut spec: Value, program: Program) -> Self {
        spec["terminationGracePeriodSeconds"] = json!(30);
        let pod = Object::new(json!({ "spec": spec }));
        let rules = [Rule::Behaviour(Behaviour { image: WildMatch::new("told"), container: None, program })];
        let mut run = PodRun::new(&pod, Duration::ZERO);
        run.follow(&pod, &rules, &Losses::default(), Duration::ZERO);
        run.may_start = true;
        run.advance(Duration::ZERO);
        Self { run }
    }

    fn of(restart_policy: &str, mut container: Value, program: Program) -> Self {
        container["image"] = json!("told");
        Self::new(json!({ "restartPolicy": restart_policy, "containers": [container] }), program)
    }

    fn at(&mut self, time: u64) -> &mut PodRun {
        self.run.advance(seconds(time));
        &mut self.run
    }

    fn phase_at(&mut self, time: u64) -> &'static str {
        self.at(time).phase(seconds(time))
    }

    /// The second and the code of each container's latest exit.
    fn exits_at(&mut self, time: u64) -> Vec<(u64, i64)> {
        let exits = self.at(time).containers.iter().filter_map(|container| container.exits[0]);
        exits.map(|exit| (exit.finished.as_secs(), exit.code)).collect()
    }
}

#[test]
fn a_crash_loop_backs_off_and_stays_running() {
    let mut case =
        Case::of("Always", json!({}), Program { fate: Some(ContainerFate::CrashLoop), ..Program::default() });
    // Starts fall at 1, 3, 14, 35, 76, 157, 318 and 619 s.
    for (time, starts) in [(2, 1), (13, 2), (34, 3), (317, 6), (618, 7), (619, 8)] {
        assert_eq!(case.phase_at(time), "Running");
        let container = &case.run.containers[0];
        assert_eq!((container.starts, container.is_ready(seconds(time))), (starts, false), "at {time}");
    }
}

#[test]
fn a_failed_init_container_fails_only_a_pod_that_never_restarts() {
    for (policy, phase) in [("Never", "Failed"), ("Always", "Pending")] {
        let spec = json!({ "restartPolicy": policy, "initContainers": [{ "image": "told" }], "containers": [{}] });
        let mut case = Case::new(spec, program(ContainerFate::Fail, 5));
        assert_eq!((case.phase_at(100), case.run.initialized), (phase, false));
    }
}

#[test]
fn sidecars_stop_after_the_main_containers_in_reverse_order() {
    let sidecar = json!({ "image": "told", "restartPolicy": "Always" });
    let spec =
        json!({ "restartPolicy": "Never", "initContainers": [sidecar, sidecar], "containers": [{ "image": "told" }] });
    let mut case = Case::new(spec, Program { stop_after: Some(seconds(12)), ..Program::default() });
    case.at(10).stop(seconds(10), seconds(30));
    assert_eq!(case.exits_at(50), [(40, 137), (34, 0), (22, 0)]);
    assert_eq!(case.phase_at(50), "Succeeded");
}

#[test]
fn a_hook_uses_up_the_grace_period_and_two_seconds_remain() {
    for (hook, stop_after, exit) in
        [(0, 0, (10, 0)), (5, 3, (18, 0)), (60, 0, (40, 0)), (60, 9, (42, 137)), (0, 60, (40, 137))]
    {
        let container = json!({ "lifecycle": { "preStop": { "exec": { "command": ["sleep", hook.to_string()] } } } });
        let mut case =
            Case::of("Always", container, Program { stop_after: Some(seconds(stop_after)), ..Program::default() });
        case.at(10).stop(seconds(10), seconds(30));
        assert_eq!(case.exits_at(100), [exit], "hook {hook}, stop after {stop_after}");
    }
}

#[test]
fn work_that_is_interrupted_does_not_succeed() {
    let mut case = Case::of("Never", json!({}), program(ContainerFate::Complete, 600));
    case.at(60).stop(seconds(60), seconds(30));
    assert_eq!((case.exits_at(61), case.phase_at(61)), (vec![(60, 143)], "Failed"));
}

#[test]
fn liveness_ends_a_slow_start_unless_a_startup_probe_allows_it() {
    let probe = |failures| json!({ "periodSeconds": 10, "failureThreshold": failures });
    for (container, up_after, starts) in [
        (json!({ "livenessProbe": probe(3) }), 25, 1),
        (json!({ "livenessProbe": probe(3) }), 90, 4),
        (json!({ "livenessProbe": probe(3), "startupProbe": probe(10) }), 90, 1),
        (json!({ "livenessProbe": probe(3), "startupProbe": probe(8) }), 90, 2),
    ] {
        let mut case = Case::of("Always", container.clone(), program(ContainerFate::Ready, up_after));
        let main = &case.at(100).containers[0];
        assert_eq!((main.starts, main.is_ready(seconds(100))), (starts, starts == 1), "{container}");
    }
}

#[test]
fn a_hang_before_the_start_fails_the_startup_probe() {
    let container = json!({ "startupProbe": { "periodSeconds": 10, "failureThreshold": 3 } });
    let mut case = Case::of("Never", container, program(ContainerFate::Ready, 20));
    case.at(5).containers[0].process_mut().unwrap().hang(seconds(5));
    assert_eq!(case.exits_at(100), [(60, 137)]);
}

#[test]
fn a_deadline_fails_the_pod_whatever_its_exit_code() {
    let spec = json!({ "restartPolicy": "Always", "activeDeadlineSeconds": 45, "containers": [{}] });
    let mut case = Case::new(spec, Program::default());
    assert_eq!([case.phase_at(44), case.phase_at(46)], ["Running", "Failed"]);
    assert_eq!((case.exits_at(46), &*case.run.failure.unwrap().reason), (vec![(45, 0)], "DeadlineExceeded"));
}

#[test]
fn after_a_reboot_init_containers_run_again_or_the_pod_fails() {
    for (policy, starts) in [("Always", [2, 2]), ("Never", [1, 1])] {
        let spec = json!({ "restartPolicy": policy, "initContainers": [{ "image": "told" }], "containers": [{}] });
        let mut case = Case::new(spec, program(ContainerFate::Complete, 20));
        case.at(100).reboot(seconds(100));
        case.run.may_start = true;
        case.at(100);
        assert!(!case.at(120).containers[1].is_running());
        assert_eq!(case.at(123).containers.iter().map(|container| container.starts).collect::<Vec<_>>(), starts);
        assert_eq!(case.phase_at(123), if policy == "Never" { "Failed" } else { "Running" });
    }
}

#[test]
fn nothing_restarts_while_the_kubelet_is_down() {
    let mut case = Case::of("Always", json!({}), program(ContainerFate::Fail, 10));
    case.at(5).restart_kubelet(seconds(500), true);
    assert_eq!((case.exits_at(500), case.run.containers[0].starts), (vec![(11, 1)], 1));
    assert_eq!(case.at(501).containers[0].starts, 2);
}

#[test]
fn a_probe_never_passes_for_a_program_that_crashes_at_once_or_on_a_port_that_is_not_declared() {
    let sidecar = json!({ "image": "told", "restartPolicy": "Always", "startupProbe": { "failureThreshold": 3 } });
    let spec = json!({ "restartPolicy": "Always", "initContainers": [sidecar], "containers": [{}] });
    let crashing = Program { fate: Some(ContainerFate::CrashLoop), ..Program::default() };
    assert_eq!(Case::new(spec, crashing).phase_at(100), "Pending");
    for (port, is_ready) in [("http", true), ("web", false)] {
        let probe = json!({ "httpGet": { "port": port } });
        let container = json!({ "ports": [{ "name": "http" }], "readinessProbe": probe, "livenessProbe": probe });
        let mut case = Case::of("Always", container, Program::default());
        let main = &case.at(100).containers[0];
        assert_eq!((main.is_ready(seconds(100)), main.starts), (is_ready, 1));
    }
}
