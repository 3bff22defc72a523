//! Fixes that depend on what a workload already has, so that none is advised twice, or where it cannot help.

use serde_json::Value;

use crate::{
    k8s::{
        Json, Object,
        kind::STATEFUL_SET,
        metadata::{HOSTNAME_LABEL, ZONE_LABEL},
    },
    trial::{
        observation::Cause,
        state::{State, Workload, admits, zone_of},
    },
};

pub const FENCE: &str =
    "Once a node is known to be off, have something delete the Node or taint it node.kubernetes.io/out-of-service.";
pub const DISK_EACH: &str = "To run more than one pod, use a ReadWriteMany volume, or give each pod its own with a StatefulSet's `volumeClaimTemplates`.";
/// A toleration that is no longer than this is not worth shortening.
const SHORT_TOLERATION: i64 = 60;

/// Whether `pod` could have been scheduled on some node for which `is_elsewhere` is true.
pub fn had_a_choice(state: &State, pod: &Object, is_elsewhere: impl Fn(&Object) -> bool) -> bool {
    let is_tied = !pod["spec"]["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"].is_null();
    !is_tied && state.nodes.iter().any(|node| is_elsewhere(node) && !node.is_cordoned() && admits(node, pod))
}

fn spread_rules(pod: &Object) -> impl Iterator<Item = &Value> {
    pod["spec"]["topologySpreadConstraints"].items().iter()
}

fn is_hard(rule: &Value) -> bool {
    rule["whenUnsatisfiable"] == "DoNotSchedule"
}

pub fn hard_spread_rules(pod: &Object) -> impl Iterator<Item = &Value> {
    spread_rules(pod).filter(|rule| is_hard(rule))
}

/// How to make the scheduler keep the pods apart, which were `on_one_node` or else in one zone.
pub fn spread(state: &State, pod: &Object, on_one_node: bool) -> String {
    let zone = state.node(pod.node_name()).map(zone_of);
    let is_strict = |rule: &Value| is_hard(rule) && rule["maxSkew"] == 1;
    let is_spread_over_zones = spread_rules(pod).any(|rule| rule["topologyKey"] == ZONE_LABEL && is_strict(rule));
    // Different zones are also different nodes, so that comes first.
    let would_zones_help =
        had_a_choice(state, pod, |node| Some(zone_of(node)) != zone) && !(on_one_node && is_spread_over_zones);
    let label = if would_zones_help { ZONE_LABEL } else { HOSTNAME_LABEL };
    let hard = "`maxSkew: 1`, `whenUnsatisfiable: DoNotSchedule` and `nodeTaintsPolicy: Honor`";
    match spread_rules(pod).find(|rule| rule["topologyKey"] == label) {
        None => format!("Add a topology spread constraint over {label}, with {hard}."),
        Some(rule) if !is_strict(rule) => {
            format!("Its spread constraint over {label} allows this. Give it {hard}.")
        }
        Some(_) => format!(
            "Its spread constraint over {label} counts only when a pod is scheduled. See that its `labelSelector` matches the pods, and restart the workload."
        ),
    }
}

/// For a workload that goes down with its only pod. An earlier eviction helps only one that `comes_back`.
pub fn single_replica(workload: &Workload, comes_back: bool) -> Cause {
    let budget = if workload.guaranteed.is_none() { ", with a PodDisruptionBudget" } else { "" };
    let replicas = if workload.max_replicas.is_some() {
        "Set its HPA's `minReplicas` to two or more"
    } else {
        "Run at least two replicas"
    };
    let replicate = format!("{replicas}, spread over zones and hosts{budget}.");
    let is_long = |toleration: &Value| {
        toleration["key"] == "node.kubernetes.io/unreachable"
            && toleration["tolerationSeconds"].int() > SHORT_TOLERATION
    };
    let fix = match &workload.disk {
        Some(_) => {
            let is_recreated = workload.spec()["strategy"]["type"] == "Recreate";
            let strategy = if is_recreated { " Only then can it do without the Recreate strategy." } else { "" };
            format!("{DISK_EACH} Then run at least two replicas, spread over zones{budget}.{strategy}")
        }
        // Its pod is not replaced while its node is silent, however soon it is evicted.
        None if workload.is_a(&STATEFUL_SET) => format!("{replicate} Each must be able to serve without the other."),
        None if comes_back && workload.sample()["spec"]["tolerations"].items().iter().any(is_long) => format!(
            "{replicate} If only one may run, a lower `tolerationSeconds` for node.kubernetes.io/unreachable shortens the outage."
        ),
        None => replicate,
    };
    Cause::new("single", "It has a single replica.", fix)
}
