//! Why a workload cannot get another pod.

use crate::{
    audit::{
        plan::Fault,
        settle::rejection,
        sighting::Cause,
        state::{State, Workload},
        wording::some_of,
    },
    base::{Result, text::shorten},
    drill::Drill,
    k8s::{
        Json, Object,
        explain::Verdict,
        kind::{EVENT, REPLICA_SET},
    },
};

const MOST_EVIDENCE: usize = 8;

/// One of the scheduler's filters: its name, how the explanations begin that belong to it, what it means when no node
/// gets past it, and the usual fix.
struct Filter(&'static str, &'static [&'static str], &'static str, &'static str);

const VOLUME: &str = "the volume of";
pub const VOLUME_FIX: &str =
    "Use storage that is replicated across zones, or keep a replica with a volume of its own in each zone.";

const FILTERS: [Filter; 6] = [
    Filter(
        "selector",
        &["node selector", "node affinity"],
        "no available node matches it",
        "Correct or widen the node selector or affinity, or provide more nodes that match. An audit's own nodes get their labels from `audit.pools` in kubedrill.yaml.",
    ),
    Filter(
        "taint",
        &["untolerated taint", "cordoned"],
        "every available node that it could use keeps it out",
        "Add a toleration for the taint, or provide more nodes that it may use.",
    ),
    Filter("volume", &[VOLUME], "no available node can reach its volume", VOLUME_FIX),
    Filter(
        "anti-affinity",
        &["anti-affinity"],
        "required anti-affinity rules out every available node",
        "Make the anti-affinity preferred, or keep a spare node or zone beyond the number of replicas.",
    ),
    Filter(
        "host-port",
        &["host port"],
        "its host port is in use on every available node",
        "Use a Service in place of the host port, or keep a spare node.",
    ),
    Filter(
        "room",
        &["insufficient"],
        "there is no room on any available node",
        "Lower the requests, or keep enough spare capacity.",
    ),
];

/// A line for each answer, naming the nodes that gave it.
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

/// Without the part about preemption, and the one about claims that every message has.
fn scheduler_says(pod: &Object) -> Option<&str> {
    let message = pod.condition("PodScheduled")["message"].as_str()?;
    [" no new claims", " preemption:"].iter().try_fold(message, |text, tail| text.split(tail).next())
}

/// What only the scheduler can tell.
fn by_scheduler(pod: &Object) -> Cause {
    let said = scheduler_says(pod).unwrap_or_default();
    if said.contains("topology spread") {
        return Cause::new(
            "spread",
            "a hard topology spread rule allows it on no available node",
            "Set `whenUnsatisfiable: ScheduleAnyway`, or `nodeTaintsPolicy: Honor` so that lost, cordoned and tainted nodes stop counting. Every node needs the rule's label.",
        );
    }
    if said.to_lowercase().contains("persistentvolume") {
        let fix = "Define the claim in the input, with a storage class or a volume that can serve it.";
        return Cause::new("claim", format!("its claim has no volume ({said})"), fix);
    }
    if said.contains("pod affinity") {
        let fix = "Make the pod affinity preferred, or see that the pods it names can run too.";
        return Cause::new("affinity", "required pod affinity allows it on no available node", fix);
    }
    let scheduler = pod["spec"]["schedulerName"].text();
    if said.is_empty() {
        let fix = "Use the default scheduler, or accept this finding if the real cluster runs that one.";
        return Cause::new(
            "scheduler",
            format!("it waits for the scheduler {scheduler}, which does not run here"),
            fix,
        );
    }
    Cause::new("scheduler", format!("the scheduler says: {said}"), "Relax the rule that the scheduler names.")
}

/// The text is a clause, such as `there is no room on any available node (…)`.
pub fn keeping_out(drill: &Drill, state: &State, pod: &Object, fault: &Fault) -> Result<Cause> {
    let mut verdicts = drill.verdicts(pod)?;
    verdicts.retain(|verdict| !fault.has(&verdict.node));
    // A worker makes the better example.
    verdicts.sort_by_key(|verdict| state.node(&verdict.node).is_some_and(Object::is_control_plane));
    let mut left: Vec<&Verdict> = verdicts.iter().collect();
    let last_straw = FILTERS.iter().find_map(|Filter(key, starts, meaning, fix)| {
        let objection = |verdict: &Verdict| {
            verdict.obstacles.iter().find(|text| starts.iter().any(|start| text.starts_with(start))).cloned()
        };
        let example = left.first().and_then(|verdict| objection(verdict));
        // If none gets past this filter, those that came so far are the evidence.
        if left.iter().any(|verdict| objection(verdict).is_none()) {
            left.retain(|verdict| objection(verdict).is_none());
            return None;
        }
        let example = example?;
        // The other pod's name would differ with every run.
        let example = example
            .rsplit_once(" on ")
            .filter(|_| *key == "anti-affinity")
            .map_or(example.clone(), |(_, label)| format!("one pod for each {label}"));
        Some(Cause::new(*key, format!("{meaning} ({example})"), *fix))
    });
    left.retain(|_| last_straw.is_some());
    Ok(Cause { evidence: evidence(pod, &left), ..last_straw.unwrap_or_else(|| by_scheduler(pod)) })
}

/// What a pod's volume needs, if no node outside the fault has it.
pub fn stranded_volume(drill: &Drill, pod: &Object, fault: &Fault) -> Result<Option<String>> {
    let verdicts = drill.verdicts(pod)?;
    let others = verdicts.iter().filter(|verdict| !fault.has(&verdict.node));
    let needs: Option<Vec<&String>> =
        others.map(|own| own.obstacles.iter().find(|text| text.starts_with(VOLUME))).collect();
    Ok(needs.and_then(|needs| needs.first().map(|need| (*need).clone())))
}

/// Why a workload is short of pods, whether they are Pending, refused or never made. The text is a sentence.
pub fn shortage(drill: &Drill, state: &State, workload: &Workload, fault: &Fault) -> Result<Option<Cause>> {
    let pods = drill.inspect(|view| workload.pods_in(view))?;
    if let Some(pod) = pods.iter().find(|pod| pod.is_pending() && pod.node_name().is_empty()) {
        let cause = keeping_out(drill, state, pod, fault)?;
        return Ok(Some(Cause { text: format!("A pod stays Pending: {}.", cause.text), ..cause }));
    }
    if let Some((pod, reason)) = pods.iter().find_map(|pod| Some((pod, rejection(pod)?))) {
        let text = format!("The kubelet of {} refuses the pod ({reason}).", pod.node_name());
        return Ok(Some(Cause::new("rejected", text, "Remove `nodeName`, and let the scheduler choose a node.")));
    }
    // Only now, since events are most of what an API server sends.
    let events = drill.list_once(&EVENT, &workload.is.target.namespace)?;
    let mut makers = drill.inspect(|view| view.owned_by(&REPLICA_SET, &workload.is.object))?;
    makers.push(workload.is.object.clone());
    let is_refusal = |event: &&Object| {
        event["reason"] == "FailedCreate" && makers.iter().any(|maker| event["involvedObject"]["uid"] == maker.uid())
    };
    Ok(events.iter().filter(is_refusal).max_by_key(|event| event.version()).map(|event| {
        let message = event["message"].text();
        let reason = message.split_once("is forbidden: ").map_or(message, |(_, reason)| reason);
        let fix = "Change the pod, or the quota, limit or policy that refuses it. A quota needs room for a rollout's extra pods.";
        Cause::new("refused", format!("The API server refuses its pods: {}.", shorten(reason, 400)), fix)
    }))
}
