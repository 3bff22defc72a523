//! The kubelet's own checks on a pod that was bound to it. NoSchedule and cordons are not among them.

use super::{node::Health, pressure};
use crate::k8s::{
    Object, pod, selector,
    taint::{self, Taint},
};

/// Why the kubelet failed a pod.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Failure {
    pub reason: String,
    pub message: String,
}

pub fn refusal(pod: &Object, node: &Object, neighbours: &[&Object], health: &Health) -> Option<Failure> {
    let pressures = &health.pressures;
    let refuse =
        |reason: &str, why: &str| Some(Failure { reason: reason.into(), message: format!("Pod was rejected: {why}") });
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
    let order =
        |resource: &str| ["pods", "cpu", "memory"].iter().position(|known| *known == resource).unwrap_or(usize::MAX);
    if let Some(need) = pod::shortages(pod, node, neighbours).into_iter().min_by_key(|need| order(&need.resource)) {
        let unit = if need.resource == "cpu" { 1 } else { 1000 };
        let [requested, used, capacity] = [need.requested, need.used, need.capacity].map(|amount| amount / unit);
        let why = format!(
            "Node didn't have enough resource: {}, requested: {requested}, used: {used}, capacity: {capacity}",
            need.resource
        );
        return refuse(&format!("OutOf{}", need.resource), &why);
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
