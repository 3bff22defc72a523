//! The kubelet's own checks on a pod that was bound to it. NoSchedule and cordons are not among them.

use super::{node::Health, pod::Failure, pressure};
use crate::k8s::{
    Object,
    pod::{self, Occupancy, Shortage},
    selector,
    taint::{self, Taint},
};

/// The first resource that the node lacks for the pod. An extended resource that the node does not know is not
/// counted: it may belong to the whole cluster.
pub fn shortage(pod: &Object, node: &Object, neighbours: &Occupancy) -> Option<Shortage> {
    let is_extended = |name: &str| name.contains('/') && !name.contains("kubernetes.io/");
    let counts =
        |need: &Shortage| !is_extended(&need.resource) || !node["status"]["allocatable"][&need.resource].is_null();
    let order = |need: &Shortage| {
        ["pods", "cpu", "memory"].iter().position(|known| *known == need.resource).unwrap_or(usize::MAX)
    };
    pod::shortages(pod, node, neighbours).into_iter().filter(counts).min_by_key(order)
}

/// What is requested, what is used and the capacity, in the units of the kubelet's messages.
pub fn amounts(need: &Shortage) -> [i128; 3] {
    let unit = if need.resource == "cpu" { 1 } else { 1000 };
    [need.requested, need.used, need.capacity].map(|amount| amount / unit)
}

pub fn complaint(need: &Shortage) -> String {
    let [requested, used, capacity] = amounts(need);
    format!(
        "Node didn't have enough resource: {}, requested: {requested}, used: {used}, capacity: {capacity}",
        need.resource
    )
}

pub fn refusal(pod: &Object, node: &Object, neighbours: &Occupancy, health: &Health) -> Option<Failure> {
    let pressures = &health.pressures;
    let refuse = |reason: &str, why: &str| Some(Failure::new(reason, format!("Pod was rejected: {why}")));
    if health.is_shutting_down {
        return refuse("NodeShutdown", "Pod was rejected as the node is shutting down.");
    }
    if pressure::keeps_out(pod, pressures) {
        let conditions: Vec<_> = pressures.iter().map(|pressure| pressure.condition()).collect();
        return refuse("Evicted", &format!("The node had condition: [{}]. ", conditions.join(" ")));
    }
    let own_os = node.labels()["kubernetes.io/os"].as_str().unwrap_or("linux");
    if pod.labels()["kubernetes.io/os"].as_str().is_some_and(|os| os != own_os) {
        let why = "Failed to admit pod as the `kubernetes.io/os` label doesn't match node label";
        return refuse("PodOSSelectorNodeLabelDoesNotMatch", why);
    }
    if pod["spec"]["os"]["name"].as_str().is_some_and(|os| os != own_os) {
        return refuse("PodOSNotSupported", "Failed to admit pod as the OS field doesn't match node OS");
    }
    if let Some(need) = shortage(pod, node, neighbours) {
        return refuse(&format!("OutOf{}", need.resource), &complaint(&need));
    }
    let failed = |reason, why| refuse(reason, &format!("Predicate {reason} failed: {why}"));
    if !selector::unmet_node_choice(pod, node).is_empty() {
        return failed("NodeAffinity", "node(s) didn't match Pod's node affinity/selector");
    }
    if pod::host_port_conflict(pod, neighbours).is_some() {
        return failed("NodePorts", "node(s) didn't have free ports for the requested pod ports");
    }
    if Taint::all_on(node).iter().any(|taint| taint.effect == taint::NO_EXECUTE && !taint.is_tolerated_by(pod)) {
        return failed("TaintToleration", "node(s) had taints that the pod didn't tolerate");
    }
    None
}
