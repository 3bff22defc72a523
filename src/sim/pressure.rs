//! Which pods a kubelet under node pressure rejects and evicts.
//!
//! Simulated pods have no real usage: each is taken to use a little, and to stay within any request.

use std::{collections::BTreeSet, time::Duration};

use super::pod::Failure;
use crate::k8s::{Json, Object, node::Pressure, pod, taint::Taint};

/// How often the kubelet looks for a pod to evict, while it finds none.
pub const ROUND: Duration = Duration::from_secs(10);
/// After an eviction it looks again as soon as that pod has been cleaned up.
pub const CLEANUP: Duration = Duration::from_secs(2);
/// An evicted pod gets next to no grace period.
pub const GRACE: Duration = Duration::from_secs(1);
/// How long the condition outlasts the pressure.
pub const LINGER: Duration = Duration::from_secs(300);

pub fn keeps_out(pod: &Object, pressures: &BTreeSet<Pressure>) -> bool {
    if pressures.is_empty() || pod::is_critical(pod) {
        return false;
    }
    let taint = Taint::for_condition("memory-pressure");
    pressures.iter().any(|pressure| *pressure != Pressure::Memory)
        || (pod["status"]["qosClass"] == "BestEffort" && !taint.is_tolerated_by(pod))
}

/// The next pod to go: those over their request first, then by priority.
pub fn victim<'a>(pods: impl Iterator<Item = &'a Object>, pressure: Pressure) -> Option<(&'a Object, Failure)> {
    let resource = match pressure {
        Pressure::Memory => "memory",
        Pressure::Disk => "ephemeral-storage",
        Pressure::Pid => "pids",
    };
    let rank = |pod: &&'a Object| {
        (pod::requests(pod).contains_key(resource), pod["spec"]["priority"].int(), Object::name(pod))
    };
    let failure = Failure::disruption("Evicted", format!("The node was low on resource: {resource}. "));
    Some((pods.filter(|pod| !pod::is_critical(pod)).min_by_key(rank)?, failure))
}
