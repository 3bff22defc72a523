//! `downtime`: a workload or a Service had no working pod.

use std::{collections::BTreeSet, time::Duration};

use super::advice::{self, DISK_EACH, had_a_choice};
use crate::{
    action::Role,
    event::{
        availability::Availability,
        finding::{Problem, Severity, Stage},
    },
    k8s::{
        Json, Object,
        kind::{DEPLOYMENT, POD, REPLICATION_CONTROLLER},
        selector,
    },
    trial::{
        observation::{Cause, Observation},
        run::Trial,
        script::{Script, WORKING},
        state::{Named, Service, State, Workload, admits, zone_of},
        wording::{some_of, span},
    },
};

/// Pods that start sooner than this are ready before an upgrade drains the next node.
const SLOW_START: Duration = Duration::from_secs(45);

/// Why one fault of nodes took all of `pods`, and whether that was down to placement.
fn exposure(state: &State, pods: &[&Object], is_pinned: bool) -> (Cause, bool) {
    let nodes: BTreeSet<&str> = pods.iter().map(|pod| pod.node_name()).collect();
    let zones: BTreeSet<&str> = nodes.iter().filter_map(|name| state.node(name)).map(zone_of).collect();
    let (key, place, label, had_choice) = match (pods.first(), nodes.first(), zones.first()) {
        (Some(pod), Some(node), _) if nodes.len() == 1 => (
            "one-node",
            format!("on {node}"),
            "kubernetes.io/hostname",
            had_a_choice(state, pod, |other| other.name() != *node),
        ),
        (Some(pod), _, Some(zone)) => (
            "one-zone",
            format!("in zone {zone}"),
            "topology.kubernetes.io/zone",
            had_a_choice(state, pod, |other| zone_of(other) != *zone),
        ),
        _ => ("", String::new(), "", false),
    };
    let text = match pods.len() {
        2 => format!("Both of its working pods were {place}"),
        all => format!("All {all} of its working pods were {place}"),
    };
    if let Some(pod) = pods.first().filter(|_| had_choice && !is_pinned) {
        return (Cause::new(key, format!("{text}."), advice::spread(state, pod, nodes.len() == 1)), true);
    }
    let fix = format!(
        "Let the pods run elsewhere too, by widening their node selector or affinity or by adding nodes, and spread them over {label}."
    );
    (Cause::new(key, format!("{text}, where its scheduling rules and the cluster's nodes confine them."), fix), false)
}

fn of_restart(workload: &Workload) -> Cause {
    if workload.spec()["strategy"]["type"] == "Recreate" {
        let fix = "Use the RollingUpdate strategy, unless two versions must never run at once.";
        return Cause::new(
            "recreate",
            "Its strategy is Recreate, which ends every old pod before it starts a new one.",
            fix,
        );
    }
    let fix = "Set `maxUnavailable` below the number of replicas; for a single replica, to 0 with `maxSurge: 1`.";
    Cause::new("max-unavailable", "Its rolling update may take all of its pods down at once.", fix)
}

/// Why drains in a row, or all at once, took too many pods, and whether that was down to placement.
fn of_pool(state: &State, workload: &Workload, trial: &Trial) -> (Cause, bool) {
    let pool = &trial.experiment.subject;
    if trial.experiment.stage == Stage::Reclaim {
        let taken = workload.pods.iter().filter(|pod| trial.experiment.has(pod.node_name())).count();
        let text = format!("{taken} of its {} pods were in the spot pool {pool}.", workload.pods.len());
        let fix = "Let it run on nodes that are not spot nodes, and keep replicas there: with a hard topology spread constraint over the label that tells them apart, or a node affinity.";
        return (
            Cause::new("spot", text, fix),
            had_a_choice(state, &workload.sample(), |node| !trial.experiment.has(node.name())),
        );
    }
    let pods: Vec<&Object> = workload.pods.iter().filter(|pod| pod.is_serving()).collect();
    let is_on_one_node = pods.iter().all(|pod| pod.node_name() == pods[0].node_name());
    if is_on_one_node && workload.majority.is_none() {
        return exposure(state, &pods, workload.pinned_to().is_some());
    }
    if workload.guaranteed >= Some(workload.needs()) {
        let text = "The upgrade deleted its pods when their PodDisruptionBudget had held it up for too long.";
        return (Cause::new("forced", text, "Fix what blocks its drains."), false);
    }
    let (start, is_slow) = (span(workload.start_time()), workload.start_time() >= SLOW_START);
    let course = match is_slow {
        true => format!("A new pod needs {start} to become ready, and the next drain does not wait for that"),
        false => "One drain moved its pods together, and a later one took them all at once".into(),
    };
    let (lack, fix) = match state.budgets.iter().find(|budget| selector::selects(&budget.object, &workload.sample())) {
        Some(budget) => (
            format!("{} allows it", budget.name),
            "Give it a PodDisruptionBudget that selects only its pods and has `maxUnavailable: 1`, in place of that one.",
        ),
        None => ("it has no PodDisruptionBudget".into(), "Add a PodDisruptionBudget with `maxUnavailable: 1`."),
    };
    let probe = " Add a readiness probe too: without one, a pod counts as ready before its program is up.";
    let fix = format!("{fix}{}", if is_slow && !workload.has_probe() { probe } else { "" });
    let had_room = state.workers().filter(|node| admits(node, &workload.sample())).count() > workload.working;
    (Cause::new("no-budget", format!("{course}, as {lack}."), fix), !is_slow && had_room)
}

pub fn of_workload(state: &State, workload: &Workload, trial: &Trial) -> (Cause, bool) {
    let pods: Vec<&Object> = workload.pods.iter().filter(|pod| pod.is_serving()).collect();
    let is_restart = trial.experiment.workload.is_some();
    match pods.len() {
        _ if !trial.experiment.reaches(workload) => {
            let fix = "Keep spare capacity, or give it a priority class as high as that of the pods which displace it.";
            (Cause::new("preempted", "Pods of a higher priority needed its room, and preempted it.", fix), true)
        }
        // With one disk for all, the old pod must go before the new one comes, so no strategy helps.
        count if is_restart && workload.disk.is_none() && (count > 1 || workload.is_a(&DEPLOYMENT)) => {
            (of_restart(workload), false)
        }
        1 if workload.desired() == 1 => (advice::single_replica(workload, trial.has_recovered(state, workload)), false),
        _ if let Some(claim) = &workload.disk => {
            let text = format!("Its pods share the PVC {claim}, which only one node can use.");
            (Cause::new("disk", text, DISK_EACH), false)
        }
        1 => {
            let fix = "See that its other replicas can run and become ready.";
            (Cause::new("single", "Only one of its replicas was working to begin with.", fix), false)
        }
        _ if trial.experiment.stage.is_of_pool() => of_pool(state, workload, trial),
        _ if trial.experiment.stage == Stage::Drain
            && pods.iter().any(|pod| !trial.experiment.has(pod.node_name())) =>
        {
            let fix = "Add a PodDisruptionBudget, and keep spare capacity.";
            (Cause::new("preempted", "The drain took some of its pods, and others were preempted.", fix), true)
        }
        _ => exposure(state, &pods, workload.pinned_to().is_some()),
    }
}

/// An outage's length, that in a sentence, and that in the table.
pub fn length(length: Duration, goes_on: bool) -> (Duration, String, String) {
    let whole_minutes = span(Duration::from_secs(length.as_secs() / 60 * 60).max(length.min(Duration::from_secs(59))));
    match goes_on {
        true => (length, format!("at least {whole_minutes}"), format!("{whole_minutes}+")),
        false => (length, span(length), span(length)),
    }
}

fn observation(
    about: &Named,
    outage: &Availability,
    also: &[&str],
    trial: &Trial,
    (cause, is_luck): (Cause, bool),
) -> Observation {
    let (length, shown, mark) = length(outage.downtime(trial.end), outage.is_down());
    let also = if also.is_empty() { String::new() } else { format!(" (also {})", some_of(also)) };
    let effect = format!("no working pod for {shown} {}{also}", trial.experiment.occasion());
    let mark = format!("down {mark}");
    Observation::new(Problem::Downtime, about, &trial.experiment, &mark, effect, cause).lasting(length).unlucky(is_luck)
}

/// For a Service that was down while none of its workloads was.
fn of_service(state: &State, service: &Service, outage: &Availability, trial: &Trial) -> Observation {
    let pods = service.backers.iter().flat_map(|index| &state.workloads[*index].pods);
    let pods: Vec<&Object> =
        pods.filter(|pod| pod.is_serving() && selector::selects(&service.is.object, pod)).collect();
    let is_for_one_pod = service.is.object["spec"]["selector"]
        .entries()
        .any(|(key, _)| key.ends_with("/pod-name") || key.ends_with("/pod-index"));
    let (cause, severity) = if is_for_one_pod {
        let fix = "None, if its clients can turn to another pod's Service. Otherwise select all the replicas.";
        ((Cause::new("single", "It selects one pod of a StatefulSet by name.", fix), false), Severity::Note)
    } else if pods.len() == 1 {
        let fix = "Have it select at least two pods, on different nodes.";
        ((Cause::new("single", "It selects a single pod.", fix), false), Severity::Error)
    } else if trial.experiment.stage.is_of_pool() {
        let fix = "Add a PodDisruptionBudget with the Service's selector, and keep one of those pods off spot nodes.";
        ((Cause::new("no-budget", "All the pods that it selects were taken at once.", fix), false), Severity::Warning)
    } else if trial.experiment.workload.is_some() {
        let fix = "Lower `maxUnavailable`, and select only labels that every revision has.";
        ((Cause::new("restart", "The restart took all the pods that it selects at once.", fix), false), Severity::Error)
    } else {
        (exposure(state, &pods, false), Severity::Warning)
    };
    observation(&service.is, outage, &[], trial, cause).severity(severity)
}

pub fn judge(state: &State, trial: &Trial) -> Vec<Observation> {
    let effects = &trial.measurement.effects;
    let services: Vec<_> = state
        .services
        .iter()
        .zip(&trial.measurement.services)
        .filter(|(_, availability)| availability.was_ever_down())
        .collect();
    let mut seen = vec![];
    for (index, (workload, effect)) in state.workloads.iter().zip(effects).enumerate() {
        // A bare pod is skipped: the finding that nothing replaces it already covers its downtime.
        if !workload.is_followed() || !effect.availability.was_ever_down() || effect.is_removed || workload.is_a(&POD) {
            continue;
        }
        if workload.majority.is_some() {
            continue;
        }
        let backed = services.iter().filter(|(service, _)| service.backers.contains(&index));
        let backed: Vec<&str> = backed.map(|(service, _)| &*service.is.name).collect();
        let cause @ (_, is_luck) = of_workload(state, workload, trial);
        let severity = if backed.is_empty() || is_luck { Severity::Warning } else { Severity::Error };
        seen.push(
            observation(&workload.is, &effect.availability, &backed, trial, cause).severity(severity).hitting(workload),
        );
    }
    let is_accounted_for = |index: &usize| {
        let workload = &state.workloads[*index];
        !workload.is_audited
            || effects[*index].is_removed
            || (workload.is_followed() && effects[*index].availability.was_ever_down())
    };
    let others = services.iter().filter(|(service, _)| !service.backers.iter().any(is_accounted_for));
    seen.extend(others.map(|(service, outage)| of_service(state, service, outage, trial)));
    seen
}

pub fn check(script: &Script) -> (&'static str, String) {
    let Observation { about, is_bystander, .. } = script.observation;
    let linger = if script.observation.experiment.cuts_off() { "7m" } else { "30s" };
    let body =
        format!("invariant(\"a pod keeps working\", || {WORKING} > 0);\n{}\nsleep(\"{linger}\");", script.cause());
    // One fault is enough to take down all the pods, and a second would see a placement skewed by the first.
    let statements = if script.has_host() && !is_bystander && about.target.kind != REPLICATION_CONTROLLER {
        format!("let host = {};\n{body}", Role::NodeOf(Role::WorkingPodOf(about.role().into()).into()).rhai())
    } else {
        script.for_each_host(&body)
    };
    ("always has a working pod", format!("{}\n{statements}", script.start()))
}
