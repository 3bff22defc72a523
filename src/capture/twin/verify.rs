//! Comparing the twin with its capture.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use super::builder::Builder;
use crate::{
    base::Result,
    capture::notes::Notes,
    k8s::{
        Json, Object, Target,
        kind::{DAEMON_SET, DEPLOYMENT, ENDPOINT_SLICE, NODE, PDB, POD, PV, PVC, REPLICA_SET, SERVICE, STATEFUL_SET},
        pod, quantity,
        taint::{NO_EXECUTE, Taint},
    },
    spec::{
        behaviour::ContainerFate,
        capture::{self, UNSETTLED, address},
    },
};

/// A controller that means to replace a pod does so well within this.
const SETTLING: Duration = Duration::from_secs(2);

/// Fails unless the twin comes to match, and stays so. Returns the differences that the capture itself explains.
pub fn verify(builder: &Builder) -> Result<Vec<String>> {
    let mut excused = Notes::default();
    builder.settle(|| controllers(builder))?;
    builder.pause(SETTLING)?;
    builder.settle(|| {
        excused = Notes::default();
        Ok([nodes(builder)?, storage(builder)?, pods(builder, &mut excused)?].concat())
    })?;
    Ok(excused.lines())
}

pub fn readiness(node: &Object) -> &str {
    node.condition("Ready")["status"].as_str().unwrap_or("Unknown")
}

/// The taints that the node controller puts on a node in this state to keep pods away.
fn condition_taints(node: &Object) -> Vec<Taint> {
    let causes = [
        ("unschedulable", node.is_cordoned()),
        ("not-ready", readiness(node) == "False"),
        ("unreachable", readiness(node) == "Unknown"),
        ("memory-pressure", node.has_condition("MemoryPressure")),
        ("disk-pressure", node.has_condition("DiskPressure")),
        ("pid-pressure", node.has_condition("PIDPressure")),
        ("network-unavailable", node.has_condition("NetworkUnavailable")),
    ];
    causes.into_iter().filter(|(_, holds)| *holds).map(|(name, _)| Taint::for_condition(name)).collect()
}

pub fn nodes(builder: &Builder) -> Result<Vec<String>> {
    let current = builder.current(&NODE)?;
    let difference = |was: &Object| {
        let Some(now) = current.get(&address(was)) else { return Some("is missing".to_owned()) };
        // When an unready node starts to evict is the node controller's decision.
        let mut taints = Taint::all_on(now);
        taints.retain(|taint| !(taint.marks_unready() && taint.effect == NO_EXECUTE));
        let wanted: HashSet<String> =
            [capture::node_spec(was).taints, condition_taints(was)].iter().flatten().map(Taint::to_string).collect();
        let allocatable = |node: &Object| quantity::resources(&node["status"]["allocatable"]);
        let aspects = [
            ("labels", was.labels().entries().all(|(key, value)| now.labels()[key] == *value)),
            ("readiness", readiness(was) == readiness(now)),
            ("cordon", was.is_cordoned() == now.is_cordoned()),
            ("taints", wanted == taints.iter().map(Taint::to_string).collect()),
            ("allocatable resources", allocatable(was) == allocatable(now)),
        ];
        aspects.into_iter().find(|(_, same)| !same).map(|(aspect, _)| format!("differs in its {aspect}"))
    };
    Ok(builder.capture.all(&NODE).filter_map(|was| Some(format!("{} {}", address(was), difference(was)?))).collect())
}

pub fn storage(builder: &Builder) -> Result<Vec<String>> {
    let (claims, volumes) = (builder.current(&PVC)?, builder.current(&PV)?);
    let bound: HashSet<_> =
        builder.capture.all(&PVC).map(|claim| (address(claim), claim["spec"]["volumeName"].text())).collect();
    let complaint = |was: &Object| {
        let (target, reference) = (address(was), &was["spec"]["claimRef"]);
        if volumes.get(&target).is_none_or(|now| now["spec"]["nodeAffinity"] != was["spec"]["nodeAffinity"]) {
            return Some(format!("{target} is missing, or differs in its node affinity"));
        }
        let claim = PVC.named(reference["namespace"].text(), reference["name"].text());
        let is_bound = claims.get(&claim).is_some_and(|now| now.phase() == "Bound");
        (!is_bound && bound.contains(&(claim.clone(), was.name())))
            .then(|| format!("{} is not bound to {target}", claim.relative_to("")))
    };
    Ok(builder.capture.all(&PV).filter_map(complaint).collect())
}

/// What no controller has reported on yet.
fn controllers(builder: &Builder) -> Result<Vec<String>> {
    let mut unseen = vec![];
    for kind in [&DEPLOYMENT, &REPLICA_SET, &STATEFUL_SET, &DAEMON_SET, &PDB] {
        // A PDB over pods without a controller may never be observed, but it does get a DisruptionAllowed condition.
        let is_seen = |object: &Object| object.is_observed() || object.condition("DisruptionAllowed").is_object();
        unseen.extend(
            builder.current(kind)?.into_iter().filter(|(_, object)| !is_seen(object)).map(|(target, _)| target),
        );
    }
    let service_of =
        |slice: &Object| SERVICE.named(slice.namespace(), slice.labels()["kubernetes.io/service-name"].text());
    let served: HashSet<Target> = builder.current(&ENDPOINT_SLICE)?.values().map(service_of).collect();
    let selects =
        |service: &&Object| service["spec"]["selector"].is_object() && service["spec"]["type"] != "ExternalName";
    unseen
        .extend(builder.capture.all(&SERVICE).filter(selects).map(address).filter(|service| !served.contains(service)));
    Ok(unseen.iter().map(|target| format!("{} has no status", target.relative_to(""))).collect())
}

fn pods(builder: &Builder, excused: &mut Notes) -> Result<Vec<String>> {
    let (mut current, sets) = (builder.current(&POD)?, builder.current(&REPLICA_SET)?);
    let deployments: HashMap<&Target, Target> =
        sets.iter().filter_map(|(set, object)| Some((set, capture::owner(object)?))).collect();
    let marked = builder.capture.objects.iter().filter(|object| object.annotations()[UNSETTLED] == "true");
    let unsettled: HashSet<Target> = marked.map(address).collect();
    let mut differences = vec![];
    for was in builder.capture.all(&POD) {
        let target = address(was);
        let now = current.remove(&target);
        if was.node_name().is_empty() && now.as_ref().is_some_and(|now| !now.node_name().is_empty()) {
            excused.add("had no node when captured, but the twin's scheduler found one", &target);
        }
        differences.extend(difference(was, now.as_ref(), &builder.uid(&target)).map(|what| (was, what)));
    }
    differences.extend(current.values().map(|pod| (pod, "is not in the capture".to_owned())));
    let mut complaints = vec![];
    for (pod, what) in differences {
        let workload = capture::owner(pod).map(|owner| deployments.get(&owner).cloned().unwrap_or(owner));
        match workload.filter(|workload| unsettled.contains(workload)) {
            Some(workload) => excused.add("their pods have changed since the capture", &workload),
            None => complaints.push(format!("{} {what}", address(pod).relative_to(""))),
        }
    }
    Ok(complaints)
}

fn difference(was: &Object, now: Option<&Object>, uid: &str) -> Option<String> {
    let Some(now) = now.filter(|now| now.uid() == uid && now.is_terminating() == was.is_terminating()) else {
        return Some("was deleted".into());
    };
    if capture::owner(now) != capture::owner(was) {
        return Some("does not belong to its controller".into());
    }
    if was.node_name().is_empty() {
        let is_ours = now["spec"]["schedulerName"] == "default-scheduler";
        return (is_ours && now.condition("PodScheduled").is_null()).then(|| "waits for the scheduler".into());
    }
    let was_ready = capture::state(was).is_none_or(|state| state == ContainerFate::Running);
    // Compare ContainersReady, since the node controller clears Ready on an unready node's pods at an unknown time.
    let is_alike = now.has_condition("ContainersReady") == was_ready;
    (now.node_name() != was.node_name() || now.is_finished() || !is_alike)
        .then(|| format!("is {} on {}", pod::state(now), now.node_name()))
}
