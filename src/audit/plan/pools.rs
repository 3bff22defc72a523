//! The faults of whole pools: upgrades, in the order that is worst for the workloads, and spot interruptions.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use crate::{
    base::Order,
    event::finding::Problem,
    k8s::pod,
    spec::Provider,
    trial::{
        Experiment, LARGEST_UPGRADE, Observation, Trial,
        state::{State, Workload, zone_of},
        wording::some_of,
    },
};

/// One order cannot be the worst for every workload, and a blocked upgrade shows nothing of the later nodes.
const MOST_UPGRADES: usize = 4;
/// No strategy drains the next node sooner than this.
const BETWEEN_DRAINS: Duration = Duration::from_secs(45);
const LONGEST_DRAIN: Duration = Duration::from_secs(6 * 3600);

/// What the upgrades of one pool have left open.
#[derive(Default)]
struct Progress {
    tries: usize,
    is_blocked: bool,
    /// The workloads that another order might take down.
    spared: BTreeSet<String>,
    is_partial: bool,
}

#[derive(Default)]
pub struct Pools {
    upgrades: BTreeMap<String, Progress>,
    /// The workloads that have blocked a drain.
    blockers: BTreeSet<String>,
}

fn hosts(workload: &Workload) -> BTreeSet<&str> {
    workload.pods.iter().filter(|pod| pod.is_serving()).map(|pod| pod.node_name()).collect()
}

/// Whether drains in a row could take too many of its pods before the first replacement is ready.
fn is_exposed(workload: &Workload, nodes: &[String]) -> bool {
    let spare = hosts(workload).len().saturating_sub(workload.needs());
    workload.is_followed()
        && workload.is_on(nodes)
        && workload.guaranteed < Some(workload.needs())
        && spare > 0
        && workload.start_time() >= BETWEEN_DRAINS * spare as u32
}

fn are_adjacent(order: &[String], hosts: &BTreeSet<&str>) -> bool {
    let places: Vec<usize> = (0..order.len()).filter(|place| hosts.contains(&*order[*place])).collect();
    places.windows(2).all(|pair| pair[0] + 1 == pair[1])
}

/// The nodes of each of the `first` workloads in a row, as far as those of the earlier ones allow.
fn worst_order(state: &State, nodes: &[String], first: &[&Workload]) -> Vec<String> {
    let rank =
        |node: &String| first.iter().position(|workload| hosts(workload).contains(&**node)).unwrap_or(usize::MAX);
    let mut order = nodes.to_vec();
    order.order_by_key(rank);
    order.truncate(LARGEST_UPGRADE);
    // GKE finishes a zone before it begins the next, so the workload's node must be the last of the first zone.
    if state.provider == Some(Provider::Gke) {
        let zone = |node: &String| state.node(node).map(zone_of);
        let zones: Vec<_> = order.iter().map(zone).collect();
        order.order_by_key(|node| {
            let turn = zones.iter().position(|known| *known == zone(node));
            (turn, turn == Some(0) && rank(node) == 0)
        });
    }
    order
}

/// How much longer than usual a drain may take and still end: PDBs can let pods go only one after the other.
fn slowest_drain(state: &State) -> Duration {
    let one_by_one = |workload: &Workload| {
        let on_one_node = |node: &str| workload.pods.iter().filter(|pod| pod.node_name() == node).count();
        let most = hosts(workload).into_iter().map(on_one_node).max().unwrap_or_default();
        (workload.start_time() + pod::grace_period(&workload.sample()).min(LONGEST_DRAIN)) * (most as u32 + 1)
    };
    state
        .workloads
        .iter()
        .filter(|workload| workload.is_movable())
        .map(one_by_one)
        .max()
        .unwrap_or_default()
        .min(LONGEST_DRAIN)
}

impl Pools {
    /// Slowest first, after those that earlier orders have spared.
    fn by_urgency<'a>(&self, state: &'a State, pool: &str) -> Vec<&'a Workload> {
        let is_spared = |name| self.upgrades.get(pool).is_some_and(|progress| progress.spared.contains(name));
        let nodes = &state.pools[pool];
        let mut workloads: Vec<&Workload> = state.audited().filter(|it| it.is_followed() && it.is_on(nodes)).collect();
        workloads.order_by_key(|it| (!is_spared(&it.is.name), !is_exposed(it, nodes), Reverse(it.start_time())));
        workloads
    }

    fn upgrade(&self, state: &State, pool: &str) -> Option<Experiment> {
        let progress = self.upgrades.get(pool);
        if progress.is_some_and(|it| it.tries >= MOST_UPGRADES || (!it.is_blocked && it.spared.is_empty())) {
            return None;
        }
        let is_removed = |workload: &&Workload| progress.is_some() && self.blockers.contains(&workload.is.name);
        let mut first = self.by_urgency(state, pool);
        first.retain(|workload| !is_removed(workload));
        let removed = state.workloads.iter().filter(is_removed).map(|workload| workload.is.clone()).collect();
        let order = worst_order(state, &state.pools[pool], &first);
        // A provider gives up after its own time. An administrator waits.
        let patience = state.provider.is_none().then(|| slowest_drain(state));
        (progress.is_none() || !first.is_empty()).then(|| Experiment::upgrade(pool, order, patience, removed))
    }

    pub fn faults(&self, state: &State) -> Vec<Experiment> {
        let upgrades = state.pools.keys().filter_map(|pool| self.upgrade(state, pool));
        let spot = state.pools.iter().filter(|(pool, _)| state.is_spot_pool(pool));
        upgrades.chain(spot.map(|(pool, nodes)| Experiment::reclaim(pool, nodes.clone()))).collect()
    }

    pub fn note_blockers(&mut self, seen: &[Observation]) {
        let blocked = seen.iter().filter(|observation| observation.finding.kind == Problem::DrainBlocked);
        self.blockers.extend(blocked.map(|observation| observation.finding.object.clone()));
    }

    pub fn note_upgrade(&mut self, state: &State, trial: &Trial, seen: &[Observation]) {
        let (pool, order) = (&trial.experiment.subject, &trial.experiment.nodes);
        let mut exposed = self.by_urgency(state, pool);
        exposed
            .retain(|workload| is_exposed(workload, &state.pools[pool]) && !self.blockers.contains(&workload.is.name));
        let progress = self.upgrades.entry(pool.clone()).or_default();
        if progress.tries == 0 {
            progress.spared = exposed.iter().map(|workload| workload.is.name.clone()).collect();
        }
        let is_settled = |(index, workload): &(usize, &&Workload)| {
            (!trial.is_blocked && (*index == 0 || are_adjacent(order, &hosts(workload))))
                || seen.iter().any(|observation| observation.finding.object == workload.is.name)
        };
        for (_, workload) in exposed.iter().enumerate().filter(is_settled) {
            progress.spared.remove(&workload.is.name);
        }
        progress.spared.retain(|name| !self.blockers.contains(name));
        progress.tries += 1;
        (progress.is_blocked, progress.is_partial) = (trial.is_blocked, order.len() < state.pools[pool].len());
    }

    /// What the upgrades have not shown.
    pub fn remarks(&self) -> Vec<String> {
        let of_pool = |(pool, progress): (&String, &Progress)| {
            let spared = some_of(&progress.spared.iter().collect::<Vec<_>>());
            [
                progress.is_partial.then(|| format!("only {LARGEST_UPGRADE} nodes of the pool {pool} were upgraded")),
                (progress.is_blocked && progress.tries >= MOST_UPGRADES).then(|| {
                    format!("the last upgrade of the pool {pool} was blocked too, so its later nodes were not tried")
                }),
                (!spared.is_empty())
                    .then(|| format!("another order of upgrading the pool {pool} might take down {spared}")),
            ]
        };
        self.upgrades.iter().flat_map(of_pool).flatten().collect()
    }
}
