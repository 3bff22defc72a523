//! What never finishes: `no-recovery` and `rollout-stalled`.

use super::{
    Scene,
    advice::FENCE,
    obstacle::{self, VOLUME_FIX},
};
use crate::{
    base::{duration, text::count},
    event::finding::{Problem, Severity, Stage},
    k8s::{
        Json, Object,
        kind::{DEPLOYMENT, POD, STATEFUL_SET},
        pod,
        taint::{NO_EXECUTE, Taint},
    },
    trial::{
        observation::{Cause, Observation},
        run::{HORIZON, Trial},
        script::{SETTLE, Script, WORKING},
        state::{State, Workload, is_live},
        wording::span,
    },
};

/// Why a pod is still on a node that stopped answering long ago.
fn never_evicted(pod: &Object, trial: &Trial) -> Cause {
    if !trial.measurement.tainted_at.contains_key(pod.node_name()) {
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

fn stuck_terminating(scene: &Scene, workload: &Workload, pod: &Object, trial: &Trial) -> Cause {
    let stuck = "stays Terminating on the lost node, and a StatefulSet makes no new pod until the old one is gone";
    let is_stateful = workload.majority.is_some() || pod::claims(pod).next().is_some();
    match obstacle::stranded_volume(scene, pod, &trial.experiment) {
        Some(need) => Cause::new(
            "volume",
            format!("No available node can reach its volume ({need}). Besides, the pod {stuck}."),
            format!("{VOLUME_FIX} {FENCE}"),
        ),
        None => Cause::new(
            "terminating",
            format!("Its pod {stuck}."),
            if is_stateful {
                FENCE.into()
            } else {
                format!("{FENCE} If the pods need no stable identity, use a Deployment.")
            },
        ),
    }
}

fn why_missing(scene: &Scene, state: &State, workload: &Workload, trial: &Trial) -> Cause {
    if workload.is_a(&POD) {
        let fix = "Run it from a Deployment or a StatefulSet.";
        return Cause::new("bare", "It is a bare pod: no controller replaces it.", fix);
    }
    if let Some(node) = workload.pinned_to().filter(|node| trial.experiment.has(node)) {
        let fix = "Remove `nodeName`, and choose nodes with a selector that several match.";
        return Cause::new("pinned", format!("Its template has `nodeName: {node}`, so no pod can go elsewhere."), fix);
    }
    let mut lost = workload.pods_in(scene.view);
    lost.retain(|pod| trial.experiment.cuts_off() && trial.experiment.has(pod.node_name()));
    if let Some(pod) = lost.iter().find(|pod| is_live(pod)) {
        if workload.pods.iter().any(|former| former.uid() == pod.uid()) {
            return never_evicted(pod, trial);
        }
        let text =
            "Its pods tolerate node.kubernetes.io/unreachable:NoSchedule, so a replacement went to the lost node.";
        return Cause::new("returns", text, "Tolerate that taint only with `effect: NoExecute`.");
    }
    if let Some(pod) = lost.first().filter(|_| workload.is_a(&STATEFUL_SET)) {
        return stuck_terminating(scene, workload, pod, trial);
    }
    if workload.is.target.kind.is_custom()
        && workload.pods_in(scene.view).iter().filter(|pod| is_live(pod)).count() < workload.desired()
    {
        let fix = "Have the operator replace a pod as soon as it is Terminating, since one on a lost node stays so.";
        return Cause::new("operator", "Its operator has made no new pod.", fix);
    }
    let slow =
        || Cause::new("slow", "Its new pods were not ready by then.", "Shorten the initial delays of its probes.");
    let cause = obstacle::shortage(scene, state, workload, &trial.experiment).unwrap_or_else(slow);
    if trial.experiment.stage == Stage::Reclaim && cause.kind.is_none() && cause.key != "slow" {
        let text = format!("{} The audit assumes that no spot machine can be had for that long.", cause.text);
        return Cause {
            key: "spot".into(),
            text,
            fix: "Let it run on nodes that are not spot nodes too.".into(),
            ..cause
        };
    }
    cause
}

pub fn missing_replicas(scene: &Scene, state: &State, trial: &Trial) -> Vec<Observation> {
    let mut seen = vec![];
    for (workload, effect) in state.workloads.iter().zip(&trial.measurement.effects) {
        // Pods missing after a restart are reported under `rollout-stalled` instead.
        let is_restarted = trial.experiment.workload.is_some() && trial.experiment.reaches(workload);
        let is_short = workload.is_followed() && effect.working() < workload.working;
        // A lost majority is reported as such.
        let has_lost_majority = workload.majority.is_some_and(|majority| effect.working() < majority);
        if !is_short
            || has_lost_majority
            || trial.is_blocked
            || effect.is_removed
            || is_restarted
            || trial.length() < HORIZON
        {
            continue;
        }
        let (before, missing) = (workload.working, workload.working - effect.working());
        let waited = span(HORIZON);
        let text = format!(
            "{missing} of {} still missing {waited} on, {}",
            count(before, "replica"),
            trial.experiment.occasion()
        );
        let mark = format!("{} of {before} left", effect.working());
        let cause = why_missing(scene, state, workload, trial);
        let severity = match effect.working() {
            0 => Severity::Error,
            _ if workload.majority.is_some() => Severity::Note,
            _ => Severity::Warning,
        };
        let observation = Observation::new(Problem::NoRecovery, &workload.is, &trial.experiment, &mark, text, cause);
        seen.push(observation.severity(severity).lasting(trial.length()).hitting(workload));
    }
    seen
}

pub fn stalled_rollout(scene: &Scene, state: &State, trial: &Trial) -> Option<Observation> {
    let restarted = state.audited().find(|workload| trial.experiment.reaches(workload));
    let (Some(workload), Some(waiting)) = (restarted, &trial.stall) else { return None };
    let unknown = || Cause::new("unknown", format!("The rollout waits, because {waiting}."), "Look at its events.");
    let mut cause = obstacle::shortage(scene, state, workload, &trial.experiment).unwrap_or_else(unknown);
    let now = scene.view.get(&workload.is.target).unwrap_or_else(|| workload.is.object.clone());
    let desired = trial.experiment.replicas.unwrap_or(workload.desired());
    let is_deadlock = cause.key != "unknown" && now["status"]["replicas"].int() > desired as i64;
    if (is_deadlock || cause.key == "refused")
        && cause.kind.is_none()
        && workload.surges()
        && workload.is_a(&DEPLOYMENT)
    {
        let limit = &workload.spec()["strategy"]["rollingUpdate"]["maxUnavailable"];
        let limit = limit.as_str().map_or_else(|| limit.to_string(), Into::into);
        let replicas = count(desired, "replica");
        cause.text +=
            &format!(" With `maxUnavailable: {limit}` of {replicas}, no old pod may go until a new one is ready.");
        cause.fix = format!(
            "Set `maxUnavailable: 1` and `maxSurge: 0`, so that an old pod makes way first. Or {}{}",
            cause.fix[..1].to_lowercase(),
            &cause.fix[1..]
        );
    }
    let ready = workload.pods_in(scene.view);
    let ready =
        ready.iter().filter(|pod| pod.is_serving() && workload.pods.iter().all(|old| old.uid() != pod.uid())).count();

    let effect = format!("a restart had replaced {ready} of {} after {}", count(desired, "pod"), span(trial.length()));
    let observation =
        Observation::new(Problem::RolloutStalled, &workload.is, &trial.experiment, "stalled", effect, cause);
    let severity = if trial.experiment.replicas.is_some() { Severity::Warning } else { Severity::Error };
    Some(observation.severity(severity).lasting(trial.length()).unlucky(trial.experiment.closed.is_some()))
}

pub fn check_recovery(script: &Script) -> (&'static str, String) {
    let body = format!("{}\neventually(\"{}\", || {WORKING} >= wanted);", script.cause(), duration::format(HORIZON));
    (
        "gets all its replicas back",
        format!("{}let wanted = {WORKING};\n\n{}", script.start(), script.for_each_host(&body)),
    )
}

pub fn check_rollout(script: &Script) -> (&'static str, String) {
    let completes = format!("assert_eq({}.rollout_state, \"complete\");", script.observation.about.role().rhai());
    ("can be restarted", format!("{}\n{SETTLE}\n\n{}\n{completes}", script.ready, script.cause()))
}
