//! What never finishes: `no-recovery` and `rollout-stalled`.

use super::obstacle::{self, VOLUME_FIX};
use crate::{
    audit::{
        sighting::{Cause, Sighting},
        state::{State, Workload, is_live},
        trial::{HORIZON, Trial},
        wording::span,
    },
    base::{Result, text::count},
    drill::Drill,
    event::finding::{Problem, Severity, Stage},
    k8s::{
        Json, Object,
        kind::{DEPLOYMENT, POD, STATEFUL_SET},
        taint::{NO_EXECUTE, Taint},
    },
};

/// Why a pod is still on a node that stopped answering long ago.
fn never_evicted(pod: &Object, trial: &Trial) -> Cause {
    if !trial.watch.tainted_at.contains_key(pod.node_name()) {
        return Cause::new(
            "evictions-stopped",
            "So many nodes were lost that the node controller stopped evicting pods.",
            "Spread the nodes over more zones, so that no single fault takes most of them.",
        );
    }
    let taint = Taint { effect: NO_EXECUTE.into(), ..Taint::for_condition("unreachable") };
    let how_long = if taint.evicts(pod) { "for longer than that" } else { "without a time limit" };
    Cause::new(
        "tolerates",
        format!("Its pods tolerate {taint} {how_long}, so they are not evicted from the lost node."),
        "Give that toleration a `tolerationSeconds` of a few minutes at most. In place of a blanket `operator: Exists`, name the taints that it needs.",
    )
}

fn stuck_terminating(drill: &Drill, pod: &Object, trial: &Trial) -> Result<Cause> {
    let stuck = "stays Terminating on the lost node, and a StatefulSet makes no new pod until the old one is gone";
    Ok(match obstacle::stranded_volume(drill, pod, &trial.fault)? {
        Some(need) => Cause::new(
            "volume",
            format!("No available node can reach its volume ({need}). Besides, the pod {stuck}."),
            VOLUME_FIX,
        ),
        None => Cause::new(
            "terminating",
            format!("Its pod {stuck}."),
            "Once the node is known to be off, have something delete the Node or taint it node.kubernetes.io/out-of-service. If the pods need no stable identity, use a Deployment.",
        ),
    })
}

fn why_missing(drill: &Drill, state: &State, workload: &Workload, trial: &Trial) -> Result<Cause> {
    if workload.is_a(&POD) {
        let fix = "Run it from a Deployment or a StatefulSet.";
        return Ok(Cause::new("bare", "It is a bare pod: no controller replaces it.", fix));
    }
    if let Some(node) = workload.pinned_to().filter(|node| trial.fault.has(node)) {
        let fix = "Remove `nodeName`, and choose nodes with a selector that several match.";
        return Ok(Cause::new(
            "pinned",
            format!("Its template has `nodeName: {node}`, so no pod can go elsewhere."),
            fix,
        ));
    }
    let mut lost = drill.inspect(|view| workload.pods_in(view))?;
    lost.retain(|pod| trial.fault.cuts_off() && trial.fault.has(pod.node_name()));
    if let Some(pod) = lost.iter().find(|pod| is_live(pod)) {
        if workload.pods.iter().any(|former| former.uid() == pod.uid()) {
            return Ok(never_evicted(pod, trial));
        }
        let text =
            "Its pods tolerate node.kubernetes.io/unreachable:NoSchedule, so a replacement went to the lost node.";
        return Ok(Cause::new("returns", text, "Tolerate that taint only with `effect: NoExecute`."));
    }
    if let Some(pod) = lost.first().filter(|_| workload.is_a(&STATEFUL_SET)) {
        return stuck_terminating(drill, pod, trial);
    }
    let slow =
        || Cause::new("slow", "Its new pods were not ready by then.", "Shorten the initial delays of its probes.");
    Ok(obstacle::shortage(drill, state, workload, &trial.fault)?.unwrap_or_else(slow))
}

pub fn missing_replicas(drill: &Drill, state: &State, trial: &Trial) -> Result<Vec<Sighting>> {
    let mut seen = vec![];
    for (workload, effect) in state.workloads.iter().zip(&trial.watch.effects) {
        // What a stalled rollout lacks is part of that finding.
        let is_restarted = trial.fault.stage == Stage::Restart && trial.fault.reaches(workload);
        let is_short = workload.is_followed() && effect.working < workload.working;
        if !is_short || effect.is_removed || is_restarted || trial.length() < HORIZON {
            continue;
        }
        let (before, missing) = (workload.working, workload.working - effect.working);
        let waited = span(HORIZON);
        let text =
            format!("{missing} of {} still missing {waited} on, {}", count(before, "replica"), trial.fault.occasion());
        let mark = format!("{} of {before} left", effect.working);
        let cause = why_missing(drill, state, workload, trial)?;
        let severity = if effect.working == 0 { Severity::Error } else { Severity::Warning };
        let sighting = Sighting::new(Problem::NoRecovery, &workload.is, &trial.fault, &mark, text, cause);
        seen.push(sighting.severity(severity).lasting(trial.length()).hitting(workload));
    }
    Ok(seen)
}

pub fn stalled_rollout(drill: &Drill, state: &State, trial: &Trial) -> Result<Option<Sighting>> {
    let restarted = state.audited().find(|workload| trial.fault.reaches(workload));
    let (Some(workload), Some(waiting)) = (restarted, &trial.stall) else { return Ok(None) };
    let unknown = || Cause::new("unknown", format!("The rollout waits, because {waiting}."), "Look at its events.");
    let mut cause = obstacle::shortage(drill, state, workload, &trial.fault)?.unwrap_or_else(unknown);
    let now = drill.inspect(|view| view.get(&workload.is.target))?.unwrap_or_else(|| workload.is.object.clone());
    let is_deadlock = cause.key != "unknown" && now["status"]["replicas"].int() > workload.desired() as i64;
    if (is_deadlock || cause.key == "refused") && workload.is_a(&DEPLOYMENT) {
        let limit = &workload.spec()["strategy"]["rollingUpdate"]["maxUnavailable"];
        let limit = limit.as_str().map_or_else(|| limit.to_string(), Into::into);
        let replicas = count(workload.desired(), "replica");
        cause.text +=
            &format!(" With `maxUnavailable: {limit}` of {replicas}, no old pod may go until a new one is ready.");
        cause.fix = format!(
            "Set `maxUnavailable: 1` and `maxSurge: 0`, so that an old pod makes way first. Or {}{}",
            cause.fix[..1].to_lowercase(),
            &cause.fix[1..]
        );
    }
    let desired = workload.desired();
    let ready = drill.inspect(|view| workload.pods_in(view))?;
    let ready =
        ready.iter().filter(|pod| pod.is_serving() && workload.pods.iter().all(|old| old.uid() != pod.uid())).count();

    let effect = format!("a restart had replaced {ready} of {} after {}", count(desired, "pod"), span(trial.length()));
    let sighting = Sighting::new(Problem::RolloutStalled, &workload.is, &trial.fault, "stalled", effect, cause);
    Ok(Some(sighting.lasting(trial.length())))
}
