//! Upgrading nodes, as a provider or an administrator would.

mod in_place;
mod options;
mod replacing;

use std::time::Duration;

use indoc::indoc;
use serde_json::json;

use options::{Plan, Strategy, UpgradeOptions};

use super::{cloud, holds};
use crate::{
    action::{Call, Definition, On, Returned, form},
    base::{Error, Order, Result, duration, text::count},
    drill::{Handle, autoscaler},
    event::Reach,
    k8s::kind::NODE,
};

pub static ACTION: Definition = Definition {
    name: "upgrade",
    on: On::All(|kind| *kind == NODE),
    reach: Reach::Drain,
    forms: &[form!(|call, options: Option<UpgradeOptions>| {
        autoscaler::without_scale_down(call.drill, || upgrade(call, &options.unwrap_or_default()))
    })],
    faults: &[],
    gives: "Map",
    text: indoc! {r#"
        [Upgrades](upgrades.md) the nodes, one pool after another, and returns when that is over. It gives
        `#{ seconds, replaced, forced }`: its length, how many nodes it replaced, and the names of the pods that it deleted
        against their PDBs. If a drain does not end in time, it fails and names each pod and what holds it.

        | option | meaning |
        |---|---|
        | `strategy` | `"eks"`, `"gke"`, `"aks"`, `"karpenter"` or `"in-place"`; by default the cluster's provider, else `"in-place"`. Real nodes skip the scenario for all but the last |
        | `surge` | how many machines are added before the first drain |
        | `unavailable` | how many nodes are drained at once, besides those that `surge` makes up for |
        | `drain_timeout` | for each drain |
        | `force` | `true` deletes the pods that are left after that time |
        | `boot` | how long a machine takes to come up (default: the pool's `boot`) |
        | `order` | an array of the nodes that go first. The others follow in an order chosen by the seed |
    "#},
    example: indoc! {r#"
        let result = pool("gpu").upgrade(#{ strategy: "in-place", boot: "30s" });
        assert_eq([result.replaced, result.forced], [1, []]);
    "#},
};

/// What an upgrade has done so far.
#[derive(Default)]
struct Tally {
    replaced: usize,
    forced: Vec<String>,
}

fn upgrade(call: &Call, options: &UpgradeOptions) -> Result<Returned> {
    call.drill.changes().check_allowed()?;
    let provider = call.drill.session()?.spec.provider;
    let strategy = options.strategy.or(provider.map(Strategy::from)).unwrap_or(Strategy::InPlace);
    if strategy != Strategy::InPlace {
        cloud::require_simulated(call, &format!("an upgrade by {strategy}"))?;
    }
    let mut pools: Vec<(String, Vec<Handle>)> = vec![];
    for node in in_order(call, &options.order)? {
        let pool = cloud::pool_of(&node)?;
        match pools.iter_mut().find(|(name, _)| *name == pool) {
            Some((_, nodes)) => nodes.push(node),
            None => pools.push((pool, vec![node])),
        }
    }
    let plans = pools
        .iter()
        .map(|(_, nodes)| options.plan(strategy, nodes, cloud::boot_of(call, nodes)?))
        .collect::<Result<Vec<_>>>()?;
    if strategy == Strategy::InPlace {
        in_place::check(call)?;
    }
    for (node, pod, hold) in lasting_holds(call.targets, strategy)? {
        call.drill.warn(format!("the upgrade will be held up on {}: {pod}: {hold}", node.name()));
    }
    let (start, mut tally) = (call.drill.now(), Tally::default());
    for ((pool, nodes), plan) in pools.iter().zip(plans) {
        let call = &call.on_all(nodes);
        match strategy {
            Strategy::InPlace => in_place::run(call, &plan, &mut tally),
            _ => replacing::run(call, pool, &plan, &mut tally),
        }?;
    }
    let seconds = (call.drill.now() - start).as_millis() as f64 / 1000.0;
    Ok(Returned::Data(json!({ "seconds": seconds, "replaced": tally.replaced, "forced": tally.forced })))
}

/// Each of the call's nodes once: those named in `first`, and then the others by the seed.
fn in_order(call: &Call, first: &[String]) -> Result<Vec<Handle>> {
    let session = call.drill.session()?;
    let first: Vec<String> = first.iter().map(|name| session.names().look_up(name)).collect();
    if let Some(stranger) = first.iter().find(|name| call.targets.iter().all(|node| node.name() != *name)) {
        return Err(Error::usage(format!("order: node/{stranger} is not among the nodes to upgrade")));
    }
    let mut nodes = call.targets.to_vec();
    nodes.retain(|node| !autoscaler::has_no_machine(session, node.name()));
    nodes.order_by(|a, b| a.name().cmp(b.name()));
    nodes.dedup_by(|a, b| a.name() == b.name());
    let mut nodes = call.drill.pick(nodes.clone(), nodes.len())?;
    nodes.order_by_key(|node| first.iter().position(|name| name == node.name()).unwrap_or(usize::MAX));
    Ok(nodes)
}

/// The pods that no drain will ever evict, each with its node and the reason.
fn lasting_holds(nodes: &[Handle], strategy: Strategy) -> Result<Vec<(&Handle, Handle, String)>> {
    let mut found = vec![];
    for node in nodes {
        for pod in node.all_pods()? {
            let hold = pod.look(|_, view, pod| {
                let by_annotation = holds::on_disruption(pod).filter(|_| strategy == Strategy::Karpenter);
                by_annotation.or_else(|| holds::by_budget(view, pod).filter(|_| !pod.belongs_to_its_node()))
            })?;
            found.extend(hold.filter(|hold| hold.is_lasting).map(|hold| (node, pod, hold.text)));
        }
    }
    Ok(found)
}

impl Tally {
    /// The failure of a drain that took `length` and has left these pods, each with the API server's reason.
    fn blocked<'a>(
        &self,
        plan: &Plan,
        length: Duration,
        held: impl Iterator<Item = (&'a Handle, &'a str)>,
    ) -> Result<Error> {
        let describe = |(pod, answer): (&Handle, &str)| {
            let (node, hold) = pod.look(|_, view, pod| (pod.node_name().to_owned(), holds::on_eviction(view, pod)))?;
            Ok(format!("{pod} on {node}: {}", hold.map_or(answer.into(), |hold| hold.text)))
        };
        let code = if plan.strategy == Strategy::Eks { " (PodEvictionFailure)" } else { "" };
        let reason = if length < plan.drain_timeout {
            "a drain failed".into()
        } else {
            format!("a drain did not end within {}{code}", duration::format(plan.drain_timeout))
        };
        Ok(self.failure(&reason, held.map(describe).collect::<Result<_>>()?))
    }

    fn failure(&self, reason: &str, lines: Vec<String>) -> Error {
        let done = count(self.replaced, "node");
        Error::refused(format!("the upgrade stopped after {done}, as {reason}:\n  {}", lines.join("\n  ")))
    }
}
