//! `drain-blocked`: a PDB keeps a pod on its node indefinitely.

use super::{Scene, obstacle};
use crate::{
    base::text::count,
    event::finding::Problem,
    k8s::{Json, Object, selector},
    trial::{
        observation::{Cause, Observation},
        run::Trial,
        script::Script,
        state::{Named, State, Workload},
        wording::{some_of, span},
    },
};

/// The PDB's rule as text, such as `minAvailable: 2`.
fn rule(budget: &Named) -> String {
    let spec = &budget.object["spec"];
    let field = if spec["maxUnavailable"].is_null() { "minAvailable" } else { "maxUnavailable" };
    format!("{field}: {}", spec[field].as_str().map_or_else(|| spec[field].to_string(), Into::into))
}

/// `None` if no PDB selects the pod. Otherwise the cause, and whether it was down to placement.
fn why_held(scene: &Scene, state: &State, workload: &Workload, pod: &Object, trial: &Trial) -> Option<(Cause, bool)> {
    let budgets: Vec<&Named> = state.budgets.iter().filter(|budget| selector::selects(&budget.object, pod)).collect();
    let budget = match budgets[..] {
        [] => return None,
        [budget] => budget,
        _ => {
            let names = some_of(&budgets.iter().map(|budget| &budget.name).collect::<Vec<_>>());
            let text = format!(
                "Its pods are under overlapping PodDisruptionBudgets, {names}, and the Eviction API refuses any pod that has more than one."
            );
            return Some((
                Cause::new("overlap", text, "Narrow the selectors, so that each pod has one PDB at most."),
                false,
            ));
        }
    };
    // This is the PDB's status from before the drain.
    let (name, rule, status) = (&budget.name, rule(budget), &budget.object["status"]);
    let condition = budget.object.condition("DisruptionAllowed");
    let [needed, expected] =
        ["desiredHealthy", "expectedPods"].map(|field| status[field].int().unsigned_abs() as usize);
    if condition["reason"] == "SyncFailed" || expected == 0 {
        let text = format!(
            "The PodDisruptionBudget {name} (`{rule}`) cannot be worked out, as its pods have no controller with a number of replicas."
        );
        let fix = "Give `minAvailable` as a whole number, or select only the pods of Deployments and StatefulSets.";
        return Some((Cause::new("uncountable", text, fix), false));
    }
    if needed >= expected {
        let text = format!(
            "The PodDisruptionBudget {name} (`{rule}`) needs {needed} of {} available, so it never allows an eviction.",
            count(expected, "pod")
        );
        let fix = "Use `maxUnavailable: 1`, or run more replicas than the PDB needs.";
        return Some((Cause::new("never", text, fix), false));
    }
    let spent = format!("The PodDisruptionBudget {name} (`{rule}`) has no eviction left until more pods are ready.");
    let is_luck = status["disruptionsAllowed"].int() > 0;
    Some(match obstacle::shortage(scene, state, workload, &trial.experiment) {
        Some(cause) => (Cause { key: "spent".into(), text: format!("{spent} {}", cause.text), ..cause }, is_luck),
        None => {
            let fix = "Repair the pods that are not ready, or set `unhealthyPodEvictionPolicy: AlwaysAllow`.";
            (Cause::new("spent", spent, fix), is_luck)
        }
    })
}

/// Whoever owns a pod that blocks a drain is named, even if it is not audited.
pub fn judge(scene: &Scene, state: &State, trial: &Trial) -> Vec<Observation> {
    let mut seen = vec![];
    for workload in state.workloads.iter().filter(|_| !trial.held.is_empty()) {
        let mut held = workload.pods_in(scene.view);
        held.retain(|pod| trial.held.iter().any(|kept| kept.uid() == pod.uid()));
        let Some(pod) = held.first() else { continue };
        let Some((cause, is_luck)) = why_held(scene, state, workload, pod, trial) else { continue };
        let (node, waited) = (&trial.experiment.subject, span(trial.effort));
        let effect = format!(
            "the drain of {node} could not evict {}, and after {waited} nothing was left that could change that",
            count(held.len(), "pod")
        );
        let observation =
            Observation::new(Problem::DrainBlocked, &workload.is, &trial.experiment, "blocked", effect, cause);
        seen.push(observation.lasting(trial.effort).unlucky(is_luck));
    }
    seen
}

pub fn check(script: &Script) -> (&'static str, String) {
    let body = format!(
        "let before = own_pods().filter(|p| p.node == host);\n{}\nassert(before.all(|p| !p.exists));",
        script.cause()
    );
    ("lets its nodes be drained", format!("{}\n{}", script.start(), script.for_each_host(&body)))
}
