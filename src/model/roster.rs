//! Which nodes of an existing cluster stand for those that a scenario asks for.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Error, Object, Result,
    metadata::ZONE_LABEL,
    quantity,
    spec::{CONTROL_PLANE, ClusterSpec, NodeSpec, Pool},
    taint::Taint,
    text::count,
};

/// The pool of a worker that fits none of the scenario's.
const OTHER: &str = "other";

#[derive(Clone, Debug, Default)]
pub struct Roster {
    /// The pool of every node.
    pub pools: BTreeMap<String, String>,
    /// The real node for each of the script's names.
    pub nodes: BTreeMap<String, String>,
    /// The real zone for each of the script's.
    pub zones: BTreeMap<String, String>,
}

impl Roster {
    /// Skips the scenario if the cluster has too few. With `allowed`, only those nodes count.
    /// A spec without pools asks for nothing, and names whatever workers there are.
    pub fn cast(spec: &ClusterSpec, nodes: &[Object], allowed: Option<&BTreeSet<String>>) -> Result<Self> {
        let (control_plane, mut workers): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| node.is_control_plane());
        if !spec.control_plane && !control_plane.is_empty() {
            return Err(Error::skipped("it needs a cluster without a control-plane node"));
        }
        // Plain, healthy nodes are the best stand-ins.
        workers.sort_by_key(|node| (!node.is_ready(), Taint::all_on(node).len(), node.name()));
        let is_allowed = |node: &&Object| allowed.is_none_or(|allowed| allowed.contains(node.name()));
        let candidates: Vec<&Object> = workers.iter().copied().filter(is_allowed).collect();
        let mut spec = spec.clone();
        if spec.pools.is_empty() {
            spec.pools.insert("worker".into(), Pool::of(candidates.len()));
        }
        let among = if allowed.is_some() { "that --allow-nodes matches" } else { "of the cluster" };
        let mut roster = Self { zones: zones(&spec, &candidates, among)?, ..Self::default() };
        let seats: Vec<NodeSpec> = spec.nodes().into_iter().filter(|seat| seat.pool != CONTROL_PLANE).collect();
        let seated = roster.seat(&seats, &candidates).map_err(|seat| {
            let needs: Vec<String> = (seat.labels.iter().map(|(key, value)| format!("{key}={value}")))
                .chain(seat.taints.iter().map(|taint| format!("the taint {taint}")))
                .chain(special_resources(seat).map(|(name, amount)| format!("{amount} {name}")))
                .collect();
            let needs = if needs.is_empty() { String::new() } else { format!(" with {}", needs.join(", ")) };
            Error::skipped(format!(
                "it needs {}, and among the {} {among} there is none{needs} left for {}",
                count(seats.len(), "worker"),
                candidates.len(),
                seat.name
            ))
        })?;
        for node in &workers {
            let fitting = seats.iter().filter(|seat| roster.fits(seat, node));
            let closest = fitting.max_by_key(|seat| seat.labels.len() + seat.taints.len());
            let fallback = if seats.is_empty() { "worker" } else { OTHER };
            roster.pools.insert(node.name().into(), closest.map_or(fallback, |seat| &seat.pool).into());
        }
        for (node, seat) in seated {
            roster.pools.insert(candidates[node].name().into(), seats[seat].pool.clone());
            roster.nodes.insert(seats[seat].name.clone(), candidates[node].name().into());
        }
        roster.pools.extend(control_plane.iter().map(|node| (node.name().into(), CONTROL_PLANE.into())));
        roster.nodes.extend(control_plane.first().map(|node| (CONTROL_PLANE.into(), node.name().into())));
        Ok(roster)
    }

    fn fits(&self, seat: &NodeSpec, node: &Object) -> bool {
        let has_label = |(key, value): (&String, &String)| {
            node.labels()[key] == **self.zones.get(value).filter(|_| key == ZONE_LABEL).unwrap_or(value)
        };
        let has_enough = |(name, amount): (&String, &String)| {
            node["status"]["allocatable"][name].as_str().and_then(quantity::parse) >= quantity::parse(amount)
        };
        seat.labels.iter().all(has_label)
            && seat.taints.iter().all(|taint| Taint::all_on(node).contains(taint))
            && special_resources(seat).all(has_enough)
    }

    /// The seat of each chosen node, as indices. The error is a seat that stays empty.
    fn seat<'a>(&self, seats: &'a [NodeSpec], nodes: &[&Object]) -> Result<BTreeMap<usize, usize>, &'a NodeSpec> {
        let is_namesake = |node: &Object| seats.iter().any(|seat| seat.name == node.name());
        let reserved: Vec<bool> = nodes.iter().map(|node| is_namesake(node)).collect();
        let options_for = |seat: &NodeSpec| {
            let mut options: Vec<usize> = (0..nodes.len()).filter(|node| self.fits(seat, nodes[*node])).collect();
            options.sort_by_key(|node| (nodes[*node].name() != seat.name, reserved[*node]));
            options
        };
        let options: Vec<Vec<usize>> = seats.iter().map(options_for).collect();
        let mut seated = BTreeMap::new();
        match (0..seats.len()).find(|seat| !fill(*seat, &options, &mut seated, &mut BTreeSet::new())) {
            Some(empty) => Err(&seats[empty]),
            None => Ok(seated),
        }
    }
}

/// Finds a node for `seat`, moving others aside if they have somewhere else to go.
fn fill(seat: usize, options: &[Vec<usize>], seated: &mut BTreeMap<usize, usize>, tried: &mut BTreeSet<usize>) -> bool {
    let free = options[seat].iter().find(|node| !seated.contains_key(node));
    let found = free.or_else(|| {
        options[seat].iter().find(|node| tried.insert(**node) && fill(seated[*node], options, seated, tried))
    });
    found.map(|node| seated.insert(*node, seat)).is_some()
}

/// Such as GPUs. CPU and memory are whatever the machines have.
fn special_resources(seat: &NodeSpec) -> impl Iterator<Item = (&String, &String)> {
    seat.capacity.iter().filter(|(name, _)| name.contains('/'))
}

/// A zone that the cluster has is itself. The others take the zones that have the most nodes.
fn zones(spec: &ClusterSpec, nodes: &[&Object], among: &str) -> Result<BTreeMap<String, String>> {
    let wanted: BTreeSet<&str> = spec.pools.values().flat_map(|pool| &pool.zones).map(String::as_str).collect();
    let mut sizes = BTreeMap::<&str, usize>::new();
    nodes
        .iter()
        .filter_map(|node| node.labels()[ZONE_LABEL].as_str())
        .for_each(|zone| *sizes.entry(zone).or_default() += 1);
    let mut spare: Vec<&str> = sizes.keys().copied().filter(|zone| !wanted.contains(zone)).collect();
    spare.sort_by_key(|zone| std::cmp::Reverse(sizes[zone]));
    let mut spare = spare.into_iter();
    let real = |zone: &&str| {
        let real = if sizes.contains_key(zone) { Some(*zone) } else { spare.next() };
        let lacking =
            || format!("it needs {}, and the nodes {among} are in {}", count(wanted.len(), "zone"), sizes.len());
        Ok(((*zone).to_owned(), real.ok_or_else(|| Error::skipped(lacking()))?.to_owned()))
    };
    wanted.iter().map(real).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(name: &str, labels: Value) -> Object {
        Object::new(json!({ "metadata": { "name": name, "labels": labels } }))
    }

    fn spec<const N: usize>(pools: [(&str, Pool); N]) -> ClusterSpec {
        ClusterSpec { pools: pools.map(|(name, pool)| (name.into(), pool)).into(), ..ClusterSpec::default() }
    }

    #[test]
    fn a_plain_pool_leaves_the_only_labelled_node_to_the_pool_that_needs_it() {
        let fast = Pool { labels: [("disk".into(), "ssd".into())].into(), ..Pool::of(1) };
        let nodes = [node("a", json!({ "disk": "ssd" })), node("b", json!({})), node("c", json!({}))];
        let roster = Roster::cast(&spec([("any", Pool::of(1)), ("fast", fast)]), &nodes, None).unwrap();
        assert_eq!(json!(roster.nodes), json!({ "any-1": "b", "fast-1": "a" }));
        assert_eq!(json!(roster.pools), json!({ "a": "fast", "b": "any", "c": "any" }));
    }

    #[test]
    fn only_allowed_nodes_count_and_a_namesake_keeps_its_name() {
        let nodes = ["a", "b", "worker-2"].map(|name| node(name, json!({})));
        let allowed = ["b", "worker-2"].map(String::from).into();
        let cast = |count| Roster::cast(&spec([("worker", Pool::of(count))]), &nodes, Some(&allowed));
        assert_eq!(json!(cast(2).unwrap().nodes), json!({ "worker-1": "b", "worker-2": "worker-2" }));
        assert_eq!(
            cast(3).unwrap_err().message,
            "it needs 3 workers, and among the 2 that --allow-nodes matches there is none left for worker-3"
        );
    }

    #[test]
    fn the_scripts_zones_stand_for_real_ones() {
        let nodes =
            [("x", "eu-1"), ("y", "eu-2"), ("z", "eu-1")].map(|(name, zone)| node(name, json!({ ZONE_LABEL: zone })));
        let zoned = |zones: &[&str]| {
            spec([("worker", Pool { zones: zones.iter().map(|zone| (*zone).into()).collect(), ..Pool::of(3) })])
        };
        let roster = Roster::cast(&zoned(&["a", "b"]), &nodes, None).unwrap();
        assert_eq!(json!(roster.zones), json!({ "a": "eu-1", "b": "eu-2" }));
        assert_eq!(json!(roster.nodes), json!({ "worker-1": "x", "worker-2": "y", "worker-3": "z" }));
        assert!(Roster::cast(&zoned(&["a", "b", "c"]), &nodes, None).unwrap_err().message.contains("3 zones"));
    }
}
