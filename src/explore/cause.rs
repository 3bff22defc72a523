//! The causes that only a sequence shows. The audit's judges see the last fault, and these rules what led up to it.

use std::collections::BTreeSet;

use super::step::{Step, Subject, Verb, bursts};
use crate::{
    event::finding::{Problem, Severity},
    k8s::{Json, kind::DEPLOYMENT, metadata::ZONE_LABEL},
    trial::{
        Cause, Observation,
        judge::hard_spread_rules,
        state::{State, Workload},
    },
};

/// A spread constraint over hosts would not do: pods gather while a node is out, and in a rollout.
const KEEP_HOSTS_APART: &str = "Give it required pod anti-affinity over kubernetes.io/hostname, and keep two nodes more than it has replicas: one to be out, and one for a rollout's extra pod.";

fn hard_rules(workload: &Workload) -> Vec<serde_json::Value> {
    hard_spread_rules(&workload.sample()).cloned().collect()
}

/// Whether its rolling update takes an old pod away before a new one is ready.
fn rolls_without_surge(workload: &Workload) -> bool {
    let limit = &workload.spec()["strategy"]["rollingUpdate"]["maxUnavailable"];
    let percent = limit.text().trim_end_matches('%').parse::<usize>().unwrap_or_default();
    !workload.is_a(&DEPLOYMENT) || limit.int() > 0 || percent * workload.desired() >= 100 || !workload.surges()
}

fn of_rollout(workload: &Workload, is_zone: bool) -> Cause {
    if !rolls_without_surge(workload) {
        let text = "During a rollout its old and new pods end up together, where one fault takes too many of them.";
        let fix = if is_zone || workload.majority.is_some() {
            "Run more replicas, or spread it over more zones."
        } else {
            KEEP_HOSTS_APART
        };
        return Cause::new("rollout-overlap", text, fix);
    }
    let text =
        "Its rolling update takes old pods away before new ones are ready, and leaves none to spare for a fault.";
    let always = "A StatefulSet always takes the old pod away first, so run";
    let fix = match workload.majority {
        _ if workload.is_a(&DEPLOYMENT) => "Set `maxUnavailable: 0` and `maxSurge: 1`, or run more replicas.".into(),
        Some(_) => {
            let members = ((workload.desired() + 1) | 1).max(5);
            format!(
                "{always} {members} members, spread out: a majority must be left with one in its rollout and one lost."
            )
        }
        None => format!("{always} at least three replicas on different nodes, or five if they need a majority."),
    };
    Cause::new("mid-rollout", text, fix)
}

/// For an outage while actions overlapped.
fn of_overlap(workload: &Workload, burst: &[Step]) -> Option<Cause> {
    let has = |verb| burst.iter().any(|step| step.is(verb, &workload.is.name));
    if has(Verb::Apply) && workload.max_replicas.is_some() {
        let text = "Its manifest sets `replicas`, so applying it again undoes the scaling of its HPA. It is short of pods until the HPA has scaled it up again and the new ones are ready.";
        return Some(Cause::new(
            "replicas-in-manifest",
            text,
            "Remove `replicas` from the manifest, and leave that to the HPA.",
        ));
    }
    (burst.len() > 1 && has(Verb::Restart)).then(|| of_rollout(workload, burst.iter().any(Step::is_on_zone)))
}

/// For pods that were together at the last fault, and had been apart before the `earlier` steps.
fn of_crowding(workload: &Workload, earlier: &[Step], seen: &str, is_zone: bool) -> Cause {
    let (name, rules) = (&workload.is.name, hard_rules(workload));
    let counts_old_pods = rules.iter().any(|rule| rule["matchLabelKeys"].items().is_empty());
    if workload.is_a(&DEPLOYMENT) && counts_old_pods && earlier.iter().any(|step| step.is(Verb::Restart, name)) {
        let text = format!(
            "{seen} During the rollout its spread constraint counted the old pods too, so the new ones ended up skewed."
        );
        return Cause::new("rollout-skew", text, "Add `matchLabelKeys: [pod-template-hash]` to the constraint.");
    }
    let is_scaled_down = |step: &Step| {
        step.is(Verb::Apply, name)
            || matches!(&step.subject, Subject::Replicas(who, to) if who.name == *name && *to == workload.desired())
    };
    if earlier.last().is_some_and(is_scaled_down) {
        let text = format!("{seen} A scale-down chooses its pods without regard to spread constraints.");
        return Cause::new("scale-down-skew", text, "Run one more replica, or have the descheduler spread them again.");
    }
    let is_over_zones = |rule: &&serde_json::Value| rule["topologyKey"] == ZONE_LABEL;
    let fix = match rules.iter().find(is_over_zones) {
        _ if !is_zone && workload.majority.is_none() => KEEP_HOSTS_APART,
        Some(rule) if rule["nodeTaintsPolicy"] == "Honor" => {
            "With `nodeTaintsPolicy: Honor`, its spread constraint lets pods gather while a zone is out. Restart it after such an outage, or run the descheduler. Or remove that policy, so that a replacement waits for its zone."
        }
        _ => {
            "Give it a topology spread constraint over topology.kubernetes.io/zone with `maxSkew: 1` and `whenUnsatisfiable: DoNotSchedule`, and a spare zone to move to. Or restart it after maintenance."
        }
    };
    Cause::new("piled-up", format!("{seen} They had moved there before, and Kubernetes never moves a pod back."), fix)
}

/// For a pod that two hard spread constraints leave no place for, though every node is well.
fn of_conflict(workload: &Workload) -> Option<Cause> {
    let rules = hard_rules(workload);
    let keys: Vec<&str> =
        rules.iter().map(|rule| rule["topologyKey"].text()).collect::<BTreeSet<_>>().into_iter().collect();
    let text = format!(
        "Its hard spread constraints over {} leave no node for its next pod: where one allows it, the other does not.",
        keys.join(" and ")
    );
    let fix = "Set `whenUnsatisfiable: ScheduleAnyway` on one of them, usually the one over hosts.";
    (keys.len() > 1).then(|| Cause::new("conflicting-spreads", text, fix))
}

/// `rest` is the cluster before the last burst of `steps`, and `first` before any of them.
pub fn refine(mut observation: Observation, steps: &[Step], rest: &State, first: &State) -> Observation {
    let name = &observation.about.name;
    let (Some(workload), Some(burst)) = (rest.workload(name).and(first.workload(name)), bursts(steps).next_back())
    else {
        return observation;
    };
    let (earlier, finding) = (&steps[..steps.len() - burst.len()], &observation.finding);
    let cause = match (observation.symptom, &*finding.cause_id) {
        (Problem::Downtime | Problem::QuorumLost, "single" | "recreate" | "disk" | "too-few") => None,
        (Problem::Downtime | Problem::QuorumLost, key) => of_overlap(workload, burst).or_else(|| {
            let is_crowded = ["one-node", "one-zone"].contains(&key) && !earlier.is_empty();
            is_crowded
                .then(|| of_crowding(workload, earlier, observation.plain_cause(), burst.iter().any(Step::is_on_zone)))
        }),
        (Problem::Unschedulable | Problem::RolloutStalled, "spread") => of_conflict(workload),
        _ => None,
    };
    // The replays, and not a guess, say how much luck there is in it.
    let is_served =
        rest.services.iter().flat_map(|it| &it.backers).any(|index| rest.workloads[*index].is.name == *name);
    if observation.finding.kind == Problem::Downtime && is_served {
        observation.finding.severity = Severity::Error;
    }
    if let Some(Cause { key, text, fix, .. }) = cause {
        let finding = &mut observation.finding;
        (finding.cause_id, finding.cause, finding.fix) = (key, text, fix);
    } else {
        observation.finding.cause = observation.plain_cause().into();
    }
    observation
}
