//! Back to the healthy state after a fault, with each pod on the node that it had.
//!
//! Kubernetes never moves a pod back. Without this, pods would pile up on the nodes that recent faults spared, and
//! later faults would cause outages that are only an artifact of the audit.

use std::time::Duration;

use serde_json::json;

use super::{
    experiment::Experiment,
    quiescence::is_kept_by_finalizer,
    run::{HORIZON, LONGEST_PROGRESS, Trial},
    sandbox::Sandbox,
    state::{Named, State, Workload, admits, is_live},
};
use crate::{
    action::{
        Action, Role,
        cluster::apply,
        fault::heal,
        workload::{rollout_undo, scale},
    },
    base::{Order, Result},
    cluster::View,
    drill::Precision,
    event::finding::Stage,
    k8s::{
        Object,
        kind::{JOB, NODE, POD, STATEFUL_SET},
        pod, rollout,
        taint::Taint,
    },
};

const NODE_TIMEOUT: Duration = Duration::from_secs(120);

/// How a workload's pods differ from what they were.
#[derive(Default)]
struct Drift {
    /// Pods on a node that had none of them before, or in excess of what it had.
    strays: Vec<Object>,
    /// The original pods that have no replacement on their node yet.
    vacancies: Vec<Object>,
    unbound: Vec<Object>,
}

fn succeeds(workload: &Workload, pod: &Object, former: &Object) -> bool {
    !workload.is_a(&STATEFUL_SET) || pod.name() == former.name()
}

impl Drift {
    fn of(workload: &Workload, view: &View) -> Self {
        let is_reachable = |pod: &Object| view.get(&NODE.named("", pod.node_name())).is_none_or(|node| node.is_ready());
        let mut drift = Self { vacancies: workload.pods.clone(), ..Self::default() };
        drift.vacancies.retain(|pod| !pod.node_name().is_empty());
        let mut pods = workload.pods_in(view);
        // Of several on one node, the one that was there before stays.
        pods.order_by_key(|pod| workload.pods.iter().all(|former| former.uid() != pod.uid()));
        for pod in pods {
            let fills = |former: &Object| {
                is_live(&pod) && former.node_name() == pod.node_name() && succeeds(workload, &pod, former)
            };
            match drift.vacancies.iter().position(fills) {
                Some(index) => drop(drift.vacancies.remove(index)),
                None if pod.node_name().is_empty() && is_live(&pod) => drift.unbound.push(pod),
                None if is_reachable(&pod) => drift.strays.push(pod),
                None => {}
            }
        }
        drift
    }

    /// An unbound pod, and the node to bind it to.
    fn next_move(&self, workload: &Workload) -> Option<(Object, String)> {
        self.unbound.iter().find_map(|pod| {
            let former = self.vacancies.iter().find(|former| succeeds(workload, pod, former))?;
            Some((pod.clone(), former.node_name().into()))
        })
    }
}

/// A pod that tolerates the cordon taint cannot be kept Pending, so it stays wherever the scheduler puts it.
fn ignores_cordons(workload: &Workload) -> bool {
    !workload.is_a(&POD) && Taint::for_condition("unschedulable").is_tolerated_by(&workload.sample())
}

/// Returns whether the cluster is as healthy as it was. If not, it cannot be used for further trials.
pub fn reset(sandbox: &Sandbox, state: &State, trial: &Trial) -> Result<bool> {
    sandbox.set_precision(Precision::Loose)?;
    as_in(sandbox, state, || restore(sandbox, state, trial))
}

/// Does `work` with only the nodes of `state` and those that an upgrade has brought, and with nothing in its way.
fn as_in(sandbox: &Sandbox, state: &State, work: impl FnOnce() -> Result<bool>) -> Result<bool> {
    // Putting a webhook's pod back takes it away for a moment.
    sandbox.without_webhooks(|| super::scaling::undone_during(sandbox, state, work))
}

fn restore(sandbox: &Sandbox, state: &State, trial: &Trial) -> Result<bool> {
    let pairs = state.workloads.iter().zip(&trial.measurement.effects);
    let workloads: Vec<&Workload> =
        pairs.filter(|(_, effect)| !effect.is_removed).map(|(workload, _)| workload).collect();
    let experiment = &trial.experiment;
    if let Some(Named { target, object, .. }) = &experiment.workload {
        experiment.closed.iter().try_for_each(|node| sandbox.set_cordon(node, false))?;
        if trial.stall.is_some() {
            sandbox.act_on(&rollout_undo::ACTION, target)?;
        }
        if experiment.replicas.is_some() {
            Action::new(&scale::ACTION, Role::named(target))
                .with(object["spec"]["replicas"].clone())
                .perform(sandbox)?;
        }
    } else if experiment.stage.is_of_pool() {
        // Machines that are gone, and workloads that were deleted, cannot be put back.
        if experiment.stage == Stage::Reclaim || !trial.has_ended_well() || !experiment.without.is_empty() {
            return Ok(false);
        }
    } else if !put_back(sandbox, state, experiment, &workloads)? {
        return Ok(false);
    }
    await_health(sandbox, state, &workloads)
}

/// Gives a cluster whose nodes are all well the replicas and the placement of `state`, which it had before.
/// Returns whether that worked.
pub fn arrange(sandbox: &Sandbox, state: &State) -> Result<bool> {
    sandbox.set_precision(Precision::Loose)?;
    let workloads: Vec<&Workload> = state.workloads.iter().collect();
    as_in(sandbox, state, || {
        for workload in workloads.iter().filter(|workload| workload.is_movable() && workload.has_replicas()) {
            let (target, replicas) = (&workload.is.target, workload.desired());
            let Some(now) = sandbox.inspect(|view| view.get(target))? else { return Ok(false) };
            if rollout::desired_replicas(&now) != replicas as i64 {
                Action::new(&scale::ACTION, Role::named(target)).with(replicas.into()).perform(sandbox)?;
                // The controller chooses which pods go, so ours can be moved only afterwards.
                sandbox.await_view(HORIZON, |view| {
                    workload.pods_in(view).iter().filter(|pod| is_live(pod)).count() <= replicas
                })?;
            }
        }
        Ok(put_back(sandbox, state, &Experiment::none(), &workloads)? && await_health(sandbox, state, &workloads)?)
    })
}

fn await_health(sandbox: &Sandbox, state: &State, workloads: &[&Workload]) -> Result<bool> {
    let longest_stop = workloads.iter().map(|workload| pod::grace_period(&workload.sample())).max();
    let timeout = HORIZON + longest_stop.unwrap_or_default().min(LONGEST_PROGRESS);
    // Nothing else here removes a finalizer.
    loop {
        let mut kept = None;
        let is_over = sandbox.await_view(timeout, |view| {
            kept = view.all(&POD).into_iter().find(is_kept_by_finalizer);
            kept.is_some() || is_healthy(view, state, workloads)
        })?;
        let Some(pod) = kept else { return Ok(is_over) };
        sandbox.release(&pod)?;
        if !sandbox
            .await_view(NODE_TIMEOUT, |view| view.get(&POD.target(&pod)).is_none_or(|now| now.uid() != pod.uid()))?
        {
            return Ok(false);
        }
    }
}

fn is_healthy(view: &View, state: &State, workloads: &[&Workload]) -> bool {
    let is_whole = |workload: &&Workload| {
        let pods = workload.pods_in(view);
        let is_ending =
            |pod: &Object| pod.is_terminating() && state.node(pod.node_name()).is_none_or(|node| node.is_ready());
        pods.iter().filter(|pod| pod.is_serving()).count() >= workload.working
            && pods.iter().filter(|pod| is_live(pod)).count() <= workload.pods.len()
            && !pods.iter().any(is_ending)
    };
    workloads.iter().filter(|workload| !workload.is_a(&JOB)).all(is_whole)
}

fn put_back(sandbox: &Sandbox, state: &State, experiment: &Experiment, workloads: &[&Workload]) -> Result<bool> {
    let mut workloads = workloads.to_vec();
    workloads.retain(|workload| workload.is_movable() && !ignores_cordons(workload));
    let mut drifted = workloads.clone();
    sandbox.inspect(|view| drifted.retain(|workload| !Drift::of(workload, view).vacancies.is_empty()))?;
    // Cordon every node that the new pods could go to, so that they stay Pending until we bind them.
    let is_closed =
        |node: &&Object| experiment.has(node.name()) || drifted.iter().any(|workload| admits(node, &workload.sample()));
    let closed: Vec<&Object> = state.nodes.iter().filter(|node| !node.is_cordoned()).filter(is_closed).collect();
    closed.iter().try_for_each(|node| sandbox.set_cordon(node.name(), true))?;
    let shows = |view: &View, node: &Object| view.get(&NODE.target(node)).is_some_and(|now| now.is_cordoned());
    sandbox.await_view(NODE_TIMEOUT, |view| closed.iter().all(|node| shows(view, node)))?;
    if experiment.cuts_off() {
        experiment.nodes.iter().try_for_each(|node| sandbox.act_on(&heal::ACTION, &NODE.named("", node)))?;
    }
    let are_nodes_back = |with_cordons: bool| {
        let marks = |node: &Object| {
            let counts = |taint: &Taint| {
                taint.marks_unready() || (with_cordons && *taint == Taint::for_condition("unschedulable"))
            };
            (
                node.is_ready(),
                with_cordons && node.is_cordoned(),
                Taint::all_on(node).into_iter().filter(counts).count(),
            )
        };
        let is_back =
            |view: &View, node: &Object| view.get(&NODE.target(node)).is_some_and(|now| marks(&now) == marks(node));
        sandbox.await_view(NODE_TIMEOUT, |view| state.nodes.iter().all(|node| is_back(view, node)))
    };
    if !are_nodes_back(false)? || !move_pods(sandbox, &workloads)? {
        return Ok(false);
    }
    closed.iter().try_for_each(|node| sandbox.set_cordon(node.name(), false))?;
    are_nodes_back(true)
}

fn move_pods(sandbox: &Sandbox, workloads: &[&Workload]) -> Result<bool> {
    let drifts =
        |view: &View| workloads.iter().map(|workload| (*workload, Drift::of(workload, view))).collect::<Vec<_>>();
    // Delete all misplaced pods before binding any, since one may be using the capacity that another needs.
    for pod in sandbox.inspect(drifts)?.iter().flat_map(|(_, drift)| &drift.strays) {
        sandbox.remove(pod)?;
    }
    for (_, drift) in sandbox.inspect(drifts)?.iter().filter(|(workload, _)| workload.is_a(&POD)) {
        drift.vacancies.iter().try_for_each(|former| make_again(sandbox, former))?;
    }
    let mut pending = sandbox.inspect(drifts)?;
    pending.retain(|(_, drift)| !drift.vacancies.is_empty());
    // A pod that its kubelet refuses leaves its place empty again, so the tries are counted.
    let mut tries = 2 * pending.iter().map(|(_, drift)| drift.vacancies.len()).sum::<usize>();
    loop {
        let mut next = None;
        let is_decided = sandbox.await_view(HORIZON, |view| {
            pending.iter_mut().for_each(|(workload, drift)| *drift = Drift::of(workload, view));
            next = pending.iter().find_map(|(workload, drift)| drift.next_move(workload));
            next.is_some() || pending.iter().all(|(_, drift)| drift.vacancies.is_empty())
        })?;
        let Some((pod, node)) = next.filter(|_| tries > 0) else {
            return Ok(is_decided && pending.iter().all(|(_, drift)| drift.vacancies.is_empty()));
        };
        tries -= 1;
        sandbox.bind(&pod, &node)?;
        let is_unbound = |now: Object| now.uid() == pod.uid() && now.node_name().is_empty();
        sandbox.await_view(NODE_TIMEOUT, |view| !view.get(&POD.target(&pod)).is_some_and(is_unbound))?;
    }
}

/// Recreates a bare pod, since no controller will.
fn make_again(sandbox: &Sandbox, pod: &Object) -> Result<()> {
    let metadata = json!({ "name": pod.name(), "namespace": pod.namespace(), "labels": pod.labels(), "annotations": pod.annotations() });
    let copy = json!({ "apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod["spec"] });
    Action::new(&apply::ACTION, Role::Cluster).with(copy).perform(sandbox).map(drop)
}
