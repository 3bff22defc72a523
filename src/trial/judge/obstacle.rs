//! Why a workload cannot get another pod.

use super::{
    Scene, admission,
    advice::{self, DISK_EACH, FENCE},
};
use crate::{
    base::{Order, text::shorten},
    event::finding::Problem,
    k8s::{
        Json, Object,
        explain::{Filter, Obstacle, Verdict},
        kind::{DEPLOYMENT, NODE, REPLICA_SET, STATEFUL_SET},
        pod::{self, Occupancy},
        selector,
    },
    spec::capture,
    trial::{
        disks,
        experiment::Experiment,
        observation::Cause,
        quiescence::{HOPELESS_RESTARTS, is_kept_by_finalizer},
        settle::rejection,
        state::{State, Workload},
        wording::some_of,
    },
};

const MOST_EVIDENCE: usize = 8;

/// One of the scheduler's filters: the key of its cause, what it means when no node gets past it, and the usual fix.
struct Rule(&'static str, Filter, &'static str, &'static str);

pub const VOLUME_FIX: &str =
    "Use storage that every zone can reach: a zone-redundant or regional disk, or a file share.";

const RULES: [Rule; 6] = [
    Rule(
        "selector",
        Filter::NodeChoice,
        "no available node matches it",
        "Correct or widen the node selector or affinity, or provide more nodes that match. An audit's own nodes get their labels from `audit.pools` in kubedrill.yaml.",
    ),
    Rule(
        "taint",
        Filter::Taint,
        "every available node that it could use keeps it out",
        "Add a toleration for the taint, or provide more nodes that it may use.",
    ),
    Rule("volume", Filter::Volume, "no available node can reach its volume", VOLUME_FIX),
    Rule(
        "anti-affinity",
        Filter::AntiAffinity,
        "required anti-affinity rules out every available node",
        "Make the anti-affinity preferred, or keep a spare node or zone beyond the number of replicas.",
    ),
    Rule(
        "host-port",
        Filter::HostPort,
        "its host port is in use on every available node",
        "Use a Service in place of the host port, or keep a spare node.",
    ),
    Rule(
        "room",
        Filter::Room,
        "there is no room on any available node",
        "Lower the requests, or keep enough spare capacity. An audit's own nodes get their sizes and resources from `audit.pools` in kubedrill.yaml.",
    ),
];

/// A line for each distinct scheduling verdict, naming the nodes that it applies to.
fn evidence(pod: &Object, verdicts: &[&Verdict]) -> Vec<String> {
    let mut answers: Vec<(String, Vec<&str>)> = vec![];
    for verdict in verdicts {
        match answers.iter_mut().find(|(answer, _)| *answer == verdict.summary()) {
            Some((_, nodes)) => nodes.push(&verdict.node),
            None => answers.push((verdict.summary(), vec![&verdict.node])),
        }
    }
    let lines = answers.iter().take(MOST_EVIDENCE).map(|(answer, nodes)| format!("{}: {answer}", some_of(nodes)));
    lines.chain(scheduler_says(pod).map(|message| format!("scheduler: {message}"))).collect()
}

/// The scheduler's message, without its boilerplate about preemption and ResourceClaims.
fn scheduler_says(pod: &Object) -> Option<&str> {
    let message = pod.condition("PodScheduled")["message"].as_str()?;
    [" no new claims", " preemption:"].iter().try_fold(message, |text, tail| text.split(tail).next())
}

/// The cause according to the scheduler's message, for filters that we do not evaluate ourselves.
fn by_scheduler(pod: &Object) -> Cause {
    let said = scheduler_says(pod).unwrap_or_default();
    if said.contains("topology spread") {
        let mut hard = advice::hard_spread_rules(pod);
        let fix = if said.contains("missing required label")
            && !said.contains("spread constraints,")
            && !said.contains("spread constraints.")
        {
            "Give the nodes the rule's label, or set `whenUnsatisfiable: ScheduleAnyway`."
        } else if hard.any(|rule| rule["nodeTaintsPolicy"] != "Honor" && rule["minDomains"].is_null()) {
            "Set `nodeTaintsPolicy: Honor`, so that lost, cordoned and tainted nodes stop counting, or `whenUnsatisfiable: ScheduleAnyway`."
        } else {
            "Set `whenUnsatisfiable: ScheduleAnyway`, without `minDomains`."
        };
        return Cause::new("spread", "a hard topology spread rule allows it on no available node", fix);
    }
    if said.to_lowercase().contains("persistentvolume") {
        let fix = "Define the PVC in the input, with a storage class or a volume that can serve it.";
        return Cause::new("claim", format!("its PVC has no volume ({said})"), fix);
    }
    if said.contains("pod affinity") {
        let fix = "Make the pod affinity preferred, or see that the pods it names can run too.";
        return Cause::new("affinity", "required pod affinity allows it on no available node", fix);
    }
    let scheduler = pod["spec"]["schedulerName"].text();
    if said.is_empty() {
        let fix = "Use the default scheduler. If the real cluster runs that one, run it here too, under `audit.controllers` in kubedrill.yaml.";
        return Cause::new(
            "scheduler",
            format!("it waits for the scheduler {scheduler}, which does not run here"),
            fix,
        );
    }
    Cause::new("scheduler", format!("the scheduler says: {said}"), "Relax the rule that the scheduler names.")
}

/// The text is a clause, such as `there is no room on any available node (…)`.
pub fn keeping_out(scene: &Scene, state: &State, pod: &Object, experiment: &Experiment) -> Cause {
    let mut cause = by_filters(scene, state, pod, experiment);
    let about_pod = scene.not_scaled.iter().filter(|event| event["involvedObject"]["uid"] == pod.uid());
    let needs_node = ["room", "no-node"].contains(&&*cause.key);
    if let Some(said) = about_pod.max_by_key(|event| event.version()).map(|event| event["message"].text()) {
        cause.text += ", and the autoscaler adds no node for it";
        cause.evidence.push(format!("autoscaler: {said}"));
        if said.contains("max node group size reached") && needs_node {
            cause.fix = "Raise the `max` of a pool that suits it, or lower the requests.".into();
        }
    } else if scene.awaits_machine && needs_node {
        cause.text += ", and the new machine is still booting";
        cause.fix = "Keep a spare node, by raising the `min` of a pool that suits it.".into();
    }
    cause
}

fn by_filters(scene: &Scene, state: &State, pod: &Object, experiment: &Experiment) -> Cause {
    let mut verdicts = scene.view.verdicts(pod);
    verdicts.retain(|verdict| !experiment.takes_away(scene.view, &verdict.node));
    let is_worker = |verdict: &Verdict| state.node(&verdict.node).is_none_or(|node| !node.is_control_plane());
    let is_for_workers = || state.workers().any(|node| selector::unmet_node_choice(pod, node).is_empty());
    if !verdicts.iter().any(is_worker) && is_for_workers() {
        return Cause::new(
            "no-node",
            "no other worker is left",
            "Add workers. An audit takes their number from `--workers`.",
        );
    }
    // A node that would be too small even if it were empty says nothing, while another could hold the pod.
    let could_hold = |verdict: &Verdict| {
        let node = scene.view.get(&NODE.named("", &verdict.node));
        node.is_some_and(|node| {
            !node.is_control_plane() && pod::shortages(pod, &node, &Occupancy::default()).is_empty()
        })
    };
    if verdicts.iter().any(could_hold) {
        verdicts.retain(could_hold);
    }
    // A worker makes the better example.
    verdicts.order_by_key(|verdict| state.node(&verdict.node).is_some_and(Object::is_control_plane));
    let mut left: Vec<&Verdict> = verdicts.iter().collect();
    let blocking = RULES.iter().find_map(|Rule(key, filter, meaning, fix)| {
        let objection =
            |verdict: &Verdict| verdict.obstacles.iter().find(|obstacle| obstacle.filter == *filter).cloned();
        let example = left.first().and_then(|verdict| objection(verdict));
        // If no node passes this filter, the nodes that passed the earlier ones are the evidence.
        if left.iter().any(|verdict| objection(verdict).is_none()) {
            left.retain(|verdict| objection(verdict).is_none());
            return None;
        }
        Some(Cause::new(*key, format!("{meaning} ({})", example?.rule), *fix))
    });
    left.retain(|_| blocking.is_some());
    Cause { evidence: evidence(pod, &left), ..blocking.unwrap_or_else(|| by_scheduler(pod)) }
}

/// What a pod's volume needs, if no node outside the fault has it.
pub fn stranded_volume(scene: &Scene, pod: &Object, experiment: &Experiment) -> Option<String> {
    let verdicts = scene.view.verdicts(pod);
    let others = verdicts.iter().filter(|verdict| !experiment.takes_away(scene.view, &verdict.node));
    let needs: Option<Vec<&Obstacle>> =
        others.map(|verdict| verdict.obstacles.iter().find(|obstacle| obstacle.filter == Filter::Volume)).collect();
    needs.and_then(|needs| needs.first().map(|need| need.text.clone()))
}

pub fn finalizer(pod: &Object) -> Option<Cause> {
    let name = pod.finalizers().next().filter(|_| is_kept_by_finalizer(pod))?;
    let text = format!("The finalizer {name} keeps its pod Terminating, and nothing in the audit removes it.");
    let fix = "Take the finalizer out of the pod template. If a controller in the real cluster removes it, accept this finding.";
    Some(Cause::new("finalizer", text, fix))
}

/// If one of `pods` waits for a disk that another pod holds.
fn held_disk(scene: &Scene, workload: &Workload, pods: &[Object], experiment: &Experiment) -> Option<Cause> {
    let (claim, holder) = pods.iter().find_map(|pod| disks::holder(scene.view, pod))?;
    let waits = format!("A pod waits for the PVC {claim}, which only one node at a time can use");
    let cause = if experiment.cuts_off() && experiment.has(holder.node_name()) {
        let text =
            format!("{waits}. The old pod stays Terminating on the lost node, and keeps the disk attached there.");
        Cause::new("lost-node", text, format!("{FENCE} Or use a ReadWriteMany volume."))
    } else if experiment.workload.is_some()
        && workload.is_a(&DEPLOYMENT)
        && workload.desired() == 1
        && experiment.replicas.is_none()
    {
        let text = format!("{waits}. The old pod holds it, and goes only once the new one is ready.");
        Cause::new("rollout", text, "Set `strategy: { type: Recreate }`, so that the old pod goes first.")
    } else {
        Cause::new("shared", format!("{waits}, and a pod on another node holds it."), DISK_EACH)
    };
    Some(Cause { kind: Some(Problem::VolumeBlocked), ..cause })
}

/// Why a workload is short of pods, whether they are Pending, refused or never made. The text is a sentence.
pub fn shortage(scene: &Scene, state: &State, workload: &Workload, experiment: &Experiment) -> Option<Cause> {
    let pods = workload.pods_in(scene.view);
    if let Some(cause) = held_disk(scene, workload, &pods, experiment) {
        return Some(cause);
    }
    if let Some(node) =
        workload.sample()["spec"]["nodeName"].as_str().filter(|node| !node.is_empty() && state.node(node).is_none())
    {
        let fix = "Remove `nodeName`, and choose nodes with a selector that several match.";
        return Some(Cause::new(
            "pinned",
            format!("It has `nodeName: {node}`, and the cluster has no such node."),
            fix,
        ));
    }
    if pods
        .iter()
        .any(|pod| !pod.is_ready() && pod::restarts(pod) >= HOPELESS_RESTARTS && capture::state(pod).is_none())
    {
        let text = "A probe restarts its container again and again before the program is up.";
        return Some(Cause::new("probe", text, "Give it a startup probe that allows for the whole start."));
    }
    if let Some(pod) = pods.iter().find(|pod| pod.is_pending() && pod.node_name().is_empty()) {
        let cause = keeping_out(scene, state, pod, experiment);
        return Some(Cause { text: format!("A pod stays Pending: {}.", cause.text), ..cause });
    }
    if let Some((pod, reason)) = pods.iter().find_map(|pod| Some((pod, rejection(pod)?))) {
        let text = format!("The kubelet of {} refuses the pod ({reason}).", pod.node_name());
        return Some(Cause::new("rejected", text, "Remove `nodeName`, and let the scheduler choose a node."));
    }
    if let Some(cause) = pods.iter().find_map(finalizer).filter(|_| workload.is_a(&STATEFUL_SET)) {
        return Some(cause);
    }
    let mut makers = scene.view.owned_by(&REPLICA_SET, &workload.is.object);
    makers.push(workload.is.object.clone());
    let is_refusal = |event: &&Object| makers.iter().any(|maker| event["involvedObject"]["uid"] == maker.uid());
    scene.refusals.iter().filter(is_refusal).max_by_key(|event| event.version()).map(|event| {
        let message = event["message"].text();
        let reason = message.split_once("is forbidden: ").map_or(message, |(_, reason)| reason);
        let fix = "Change the pod, or the quota, limit or policy that refuses it. A quota needs room for a rollout's extra pods.";
        let refused = || Cause::new("refused", format!("The API server refuses its pods: {}.", shorten(reason, 400)), fix);
admission::behind_refusal(scene, state, message).unwrap_or_else(refused)
    })
}
