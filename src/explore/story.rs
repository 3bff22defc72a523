//! The words for an action, and for its line of a story.

use super::step::{Moment, Step, Subject, Verb};
use crate::{
    base::text::count,
    trial::wording::{some_of, span},
};

/// `target` is the name of the node, zone, pool, pod or workload.
pub fn action(step: &Step, target: &str) -> String {
    match (step.verb, &step.subject) {
        (_, Subject::Zone(_)) => format!("cut off zone {target}"),
        (_, Subject::Pool(_)) => format!("upgrade pool {target}"),
        (_, Subject::Replicas(_, replicas)) => format!("scale {target} to {replicas}"),
        (Verb::Partition, _) => format!("cut off {target}"),
        (Verb::Kill, Subject::Workload(who)) => format!("kill a pod of {}", who.name),
        (Verb::Apply, _) => format!("apply {target} again"),
        (verb, _) => format!("{verb} {target}"),
    }
}

/// A clause that ends a sentence about an effect. `None` if the audit's own is right.
pub fn occasion(step: &Step, target: &str) -> Option<String> {
    let verb = match step.verb {
        Verb::Kill => return Some("when a pod was killed".into()),
        Verb::Reboot => "rebooted",
        Verb::Reclaim => "reclaimed",
        Verb::Restart => "restarted",
        Verb::Scale => "scaled",
        Verb::Apply => "applied again",
        Verb::Drain | Verb::Partition | Verb::Upgrade => return None,
    };
    Some(format!("when {target} was {verb}"))
}

/// Such as `, which has both working pods of deployment/web`.
pub fn share(workload: &str, there: usize, all: usize) -> String {
    let pods = match (there, all) {
        (1, 1) => "the only working pod".into(),
        (2, 2) => "both working pods".into(),
        _ if there == all => format!("all {}", count(all, "working pod")),
        _ => format!("{there} of the {all} working pods"),
    };
    format!(", which has {pods} of {workload}")
}

/// What happens between two actions, as the start of a sentence. `out` names what the earlier actions took out.
pub fn lead(moment: Moment, out: &[String], is_pdb_at_zero: bool) -> String {
    let (names, are) = (some_of(out), if out.len() == 1 { "is" } else { "are" });
    let lead = match moment {
        Moment::AtRest if out.is_empty() => return "Once the cluster is at rest again, ".into(),
        Moment::AtRest => return format!("Once {names} {are} back and the cluster is at rest, "),
        Moment::PdbAtZero => return "With a PDB at zero, ".into(),
        Moment::StillOut => format!("While {names} {are} still out, "),
        Moment::MidRollout => "In mid-rollout, ".into(),
        Moment::AtOnce => "At once, ".into(),
        Moment::BeforeEviction => format!("Just before the pods of {names} are evicted, "),
        Moment::After(time) => format!("{} later, ", span(time)),
    };
    if is_pdb_at_zero { format!("{lead}with a PDB at zero, ") } else { lead }
}

pub fn sentence(lead: &str, action: &str, detail: &str) -> String {
    match lead {
        "" => format!("{}{}{detail}.", action[..1].to_uppercase(), &action[1..]),
        _ => format!("{lead}{action}{detail}."),
    }
}
