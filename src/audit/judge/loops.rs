//! `eviction-loop`: pods keep returning to a node that throws them out.

use crate::{
    audit::{
        plan::Fault,
        settle::{Returns, evicting_taint, rejection},
        sighting::{Cause, Sighting},
        state::{State, Workload, admits},
        trial::Trial,
    },
    event::finding::{Problem, Severity},
};

fn pinned(node: &str, then: &str) -> Cause {
    let text = format!("Its template has `nodeName: {node}`, which bypasses the scheduler, and {then}.");
    Cause::new("pinned", text, "Remove `nodeName`, and choose nodes with a selector that several match.")
}

fn sighting(workload: &Workload, returns: &Returns, node: &str, fault: &Fault, cause: Cause) -> Sighting {
    let effect = format!("{} new pods in turn went back to {node} {}", returns.count, fault.occasion());
    Sighting::new(Problem::EvictionLoop, &workload.is, fault, "loop", effect, cause)
}

pub fn at_rest(state: &State, workload: &Workload, returns: &Returns) -> Option<Sighting> {
    let pod = returns.example.as_ref().filter(|_| workload.is_audited)?;
    let node = pod.node_name();
    let taint = state.node(node).and_then(|node| evicting_taint(pod, node));
    let (cause, is_luck) = match (taint, rejection(pod)) {
        (Some(taint), None) if taint.is_tolerated_by(pod) => {
            let text = format!(
                "Its pods tolerate {taint} only for a time. The scheduler ignores `tolerationSeconds`, so replacements go back to be evicted in their turn."
            );
            let fix = "Remove `tolerationSeconds` if the pods belong there. If not, remove the toleration, or give the nodes the same taint with NoSchedule too.";
            let is_refuge = |own: &_| admits(own, pod) && evicting_taint(pod, own).is_none();
            (
                Cause::new("timed-toleration", text, fix),
                workload.pinned_to().is_none() && state.workers().any(is_refuge),
            )
        }
        (_, Some(reason)) => (pinned(node, &format!("the kubelet there refuses each pod ({reason})")), false),
        (taint, None) => (pinned(node, &format!("the taint {} evicts each pod", taint?)), false),
    };
    Some(sighting(workload, returns, node, &Fault::none(), cause).unlucky(is_luck))
}

pub fn under_fault(state: &State, trial: &Trial) -> Vec<Sighting> {
    let fault = &trial.fault;
    let pairs = state.workloads.iter().zip(&trial.watch.effects);
    let looping = pairs.filter(|(workload, effect)| workload.is_audited && effect.returns.is_loop());
    let judge = |workload: &Workload, returns: &Returns| {
        let node = returns.example.as_ref()?.node_name();
        let (taint, why) = if fault.cuts_off() { ("unreachable", "is lost") } else { ("unschedulable", "is cordoned") };
        let cause = match workload.pinned_to() {
            Some(node) => pinned(node, "so every replacement goes to that node whatever its state"),
            None => Cause::new(
                taint,
                format!(
                    "Its pods tolerate node.kubernetes.io/{taint}:NoSchedule, so the scheduler sends replacements to a node that {why}."
                ),
                "Tolerate only the taints that it needs, each by its key and effect.",
            ),
        };
        let has_choice = |own: &_| admits(own, &workload.sample()) && !fault.has(own.name());
        let is_luck = workload.pinned_to().is_none() && state.workers().any(has_choice);
        Some(
            sighting(workload, returns, node, fault, cause)
                .severity(Severity::Warning)
                .lasting(trial.length())
                .unlucky(is_luck),
        )
    };
    looping.filter_map(|(workload, effect)| judge(workload, &effect.returns)).collect()
}
