//! Waiting for a workload, a pod or a node to be ready.

use std::{collections::HashSet, time::Duration};

use crate::{
    base::{Error, Result, duration},
    cluster::View,
    drill::{Handle, activity::Activity, wait::Waited},
    k8s::{
        Json, Object,
        kind::{JOB, PDB, POD, SERVICE},
        pod,
        rollout::{self, Rollout},
        selector,
        taint::Taint,
    },
};

/// How long Services and PDBs get to count pods that are ready.
const DEPENDENTS_TIMEOUT: Duration = Duration::from_secs(10);

fn progress(view: &View, object: &Object) -> Rollout {
    let waiting = |what: &str| Rollout::Progressing(what.into());
    match object["kind"].text() {
        "Node" if !object.is_ready() => waiting("it is not Ready"),
        "Node" => match Taint::all_on(object).iter().find(|taint| taint.marks_unready()) {
            Some(taint) => waiting(&format!("it has the taint {taint}")),
            None => Rollout::Complete,
        },
        "Pod" if object.is_serving() => Rollout::Complete,
        "Pod" => {
            let state = format!(
                "it is {}{}",
                pod::state(object),
                pod::reason(object).map_or_else(String::new, |reason| format!(" ({reason})"))
            );
            if object.is_finished() { Rollout::Stalled(state) } else { Rollout::Progressing(state) }
        }
        kind => {
            // The status may be older than the pods.
            let (ready, desired) = (view.ready_replicas(object), rollout::desired_replicas(object));
            match view.rollout(object) {
                Rollout::Complete if kind != JOB.name && ready < desired => {
                    waiting(&format!("{ready} of {desired} replicas are ready"))
                }
                rollout => rollout,
            }
        }
    }
}

/// Whether every Service and PDB that selects these ready pods has counted them. Either may select other pods too, and
/// those must not stand in for these.
fn are_counted(view: &View, namespace: &str, pods: &[Object]) -> bool {
    let is_selected = |owner: &Object, pod: &Object| pod.is_serving() && selector::selects(owner, pod);
    let selecting = |kind| {
        let owners = view.in_namespace(kind, namespace).into_iter();
        owners.filter(|owner| pods.iter().any(|pod| is_selected(owner, pod)))
    };
    let lists_them = |service: Object| {
        let listed: HashSet<String> = view.ready_endpoints(&service).into_iter().flatten().collect();
        pods.iter().filter(|pod| is_selected(&service, pod)).all(|pod| listed.contains(pod.name()))
    };
    // A PDB names no pods, so it must count all that it selects.
    let counts_them = |budget: Object| {
        let ready = view.in_namespace(&POD, namespace).iter().filter(|pod| is_selected(&budget, pod)).count();
        budget.is_observed() && budget["status"]["currentHealthy"].int() >= ready as i64
    };
    selecting(&SERVICE).all(lists_them) && selecting(&PDB).all(counts_them)
}

/// Fails at once if the object can never become ready: it is past its progress deadline, or has ended.
pub fn wait_ready(handle: &Handle, timeout: Duration) -> Result<()> {
    let result = await_ready(handle, timeout);
    handle.drill.announce(Activity::Awaited { handle, timeout, is_ready: result.is_ok() });
    result
}

/// The same, as part of an action: a runbook does not show it as a step.
pub fn await_ready(handle: &Handle, timeout: Duration) -> Result<()> {
    let mut state = Rollout::Progressing("it does not exist".into());
    let waited = handle.drill.waiter().within(timeout, &mut || {
        let Some(slot) = handle.slot()? else { return Ok(false) };
        if rollout::updates_on_delete(&slot.object()) {
            return Err(Error::refused(format!(
                "rollout status is only available for RollingUpdate strategy type, and {handle} has OnDelete"
            ))
            .help("use eventually() on its ready_replicas"));
        }
        state = handle.look(|_, view, object| progress(view, object))?;
        // A finished Job may delete itself at once.
        if !slot.exists() && *handle.kind() != JOB {
            state = Rollout::Progressing("it has been deleted".into());
        }
        Ok(!matches!(state, Rollout::Progressing(_)))
    })?;
    if let (Waited::Late(words), Rollout::Complete) = (waited, &state) {
        state = Rollout::Progressing(words);
    }
    match state {
        Rollout::Complete => await_dependents(handle),
        Rollout::Stalled(cause) => Err(Error::assertion(format!("{handle} will not become ready: {cause}"))),
        Rollout::Progressing(_) if handle.slot()?.is_none() => Err(handle.missing()),
        Rollout::Progressing(cause) => {
            Err(Error::assertion(format!("{handle} was not ready within {}: {cause}", duration::format(timeout))))
        }
    }
}

/// Waits for Services and PDBs to catch up, or the script's next line would race their controllers.
fn await_dependents(handle: &Handle) -> Result<()> {
    let counted = |view: &View, object: &Object| {
        let pods = if handle.kind().is_workload() { view.pods_of(object) } else { vec![object.clone()] };
        are_counted(view, object.namespace(), &pods)
    };
    if !handle.drill.waiter().until(DEPENDENTS_TIMEOUT, &mut || handle.look(|_, view, object| counted(view, object)))? {
        handle
            .drill
            .warn(format!("{handle} is ready, but a Service or a PDB that selects it does not count all its pods"));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::fixtures::{object, pod};

    /// Whether `web-1` and `web-2` are counted, when `queue` has the same label.
    fn are_counted_by(dependents: &[Object]) -> bool {
        let pods = ["web-1", "web-2", "queue"].map(|name| pod(name, "a"));
        are_counted(&View::of(&[&pods, dependents].concat()), "shop", &pods[..2])
    }

    #[test]
    fn another_workloads_pod_does_not_stand_in_for_a_missing_endpoint() {
        let listing = |names: [&str; 2]| {
            let endpoints = names.map(|name| json!({ "targetRef": { "name": name }, "conditions": { "ready": true } }));
            let slice =
                json!({ "metadata": { "labels": { "kubernetes.io/service-name": "web" } }, "endpoints": endpoints });
            let service = json!({ "spec": { "selector": { "app": "web" } } });
            [object("Service", "web", service), object("EndpointSlice", "web-a", slice)]
        };
        assert!(!are_counted_by(&listing(["web-1", "queue"])));
        assert!(are_counted_by(&listing(["web-1", "web-2"])));
    }

    #[test]
    fn another_workloads_pod_does_not_stand_in_for_one_that_a_pdb_has_not_counted() {
        let counting = |healthy: u8| {
            let spec = json!({ "selector": { "matchLabels": { "app": "web" } } });
            [object("PodDisruptionBudget", "web", json!({ "spec": spec, "status": { "currentHealthy": healthy } }))]
        };
        assert!(!are_counted_by(&counting(2)));
        assert!(are_counted_by(&counting(3)));
    }
}
