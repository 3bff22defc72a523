//! Which pods a kubelet under node pressure rejects and evicts.
//!
//! Simulated pods have no real usage: each is taken to use a little, and to stay within any request.

use std::{collections::BTreeSet, time::Duration};

use super::admission::Failure;
use crate::k8s::{Json, Object, node::Pressure, pod, taint::Taint};

/// The kubelet evicts one pod in each round.
pub const ROUND: Duration = Duration::from_secs(10);
/// How long the condition outlasts the pressure.
pub const LINGER: Duration = Duration::from_secs(300);
const CRITICAL_PRIORITY: i64 = 2_000_000_000;

fn is_critical(pod: &Object) -> bool {
    pod["spec"]["priority"].int() >= CRITICAL_PRIORITY
}

pub fn keeps_out(pod: &Object, pressures: &BTreeSet<Pressure>) -> bool {
    if pressures.is_empty() || is_critical(pod) {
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
    let failure = Failure { reason: "Evicted".into(), message: format!("The node was low on resource: {resource}. ") };
    Some((pods.filter(|pod| !is_critical(pod)).min_by_key(rank)?, failure))
}
