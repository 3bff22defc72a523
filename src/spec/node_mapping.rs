//! Which nodes of an existing cluster stand for those that a scenario asks for.

use std::collections::{BTreeMap, BTreeSet};

use super::{CONTROL_PLANE, ClusterSpec, NodeSpec, Pool};
use crate::{
    base::{Error, Order, Result, text::count},
    k8s::{Object, metadata::ZONE_LABEL, quantity, taint::Taint},
};

/// The pool of a worker that fits none of the scenario's.
const OTHER: &str = "other";

#[derive(Clone, Debug, Default)]
pub struct NodeMapping {
    /// The pool of every node.
    pub pools: BTreeMap<String, String>,
    /// The real node for each of the script's names.
    pub nodes: BTreeMap<String, String>,
    /// The real zone for each of the script's.
    pub zones: BTreeMap<String, String>,
}

impl NodeMapping {
    /// Skips the scenario if the cluster has too few. With `allowed`, only those nodes count.
    /// A spec without pools asks for nothing, and names whatever workers there are.
    pub fn choose(spec: &ClusterSpec, nodes: &[Object], allowed: Option<&BTreeSet<String>>) -> Result<Self> {
        let (control_plane, mut workers): (Vec<_>, Vec<_>) = nodes.iter().partition(|node| node.is_control_plane());
        if !spec.control_plane && !control_plane.is_empty() {
            return Err(Error::skipped("it needs a cluster without a control-plane node"));
        }
        // Prefer Ready nodes with the fewest taints.
        workers.order_by_key(|node| (!node.is_ready(), Taint::all_on(node).len(), node.name()));
        let is_allowed = |node: &&Object| allowed.is_none_or(|allowed| allowed.contains(node.name()));
        let candidates: Vec<&Object> = workers.iter().copied().filter(is_allowed).collect();
        let mut spec = spec.clone();
        if spec.pools.is_empty() {
            spec.pools.insert("worker".into(), Pool::of(candidates.len()));
        }
        let among = if allowed.is_some() { "that --allow-nodes matches" } else { "of the cluster" };
        let mut mapping = Self { zones: zones(&spec, &candidates, among)?, ..Self::default() };
        let slots: Vec<NodeSpec> = spec.nodes().into_iter().filter(|slot| slot.pool != CONTROL_PLANE).collect();
        let assigned = mapping.assign(&slots, &candidates).map_err(|slot| {
            let needs: Vec<String> = (slot.labels.iter().map(|(key, value)| format!("{key}={value}")))
                .chain(slot.taints.iter().map(|taint| format!("the taint {taint}")))
                .chain(special_resources(slot).map(|(name, amount)| format!("{amount} {name}")))
                .collect();
            let needs = if needs.is_empty() { String::new() } else { format!(" with {}", needs.join(", ")) };
            Error::skipped(format!(
                "it needs {}, and among the {} {among} there is none{needs} left for {}",
                count(slots.len(), "worker"),
                candidates.len(),
                slot.name
            ))
        })?;
        for node in &workers {
            let fitting = slots.iter().filter(|slot| mapping.fits(slot, node));
            let closest = fitting.max_by_key(|slot| slot.labels.len() + slot.taints.len());
            let fallback = if slots.is_empty() { "worker" } else { OTHER };
            mapping.pools.insert(node.name().into(), closest.map_or(fallback, |slot| &slot.pool).into());
        }
        for (node, slot) in assigned {
            mapping.pools.insert(candidates[node].name().into(), slots[slot].pool.clone());
            mapping.nodes.insert(slots[slot].name.clone(), candidates[node].name().into());
        }
        mapping.pools.extend(control_plane.iter().map(|node| (node.name().into(), CONTROL_PLANE.into())));
        mapping.nodes.extend(control_plane.first().map(|node| (CONTROL_PLANE.into(), node.name().into())));
        Ok(mapping)
    }

    fn fits(&self, slot: &NodeSpec, node: &Object) -> bool {
        let has_label = |(key, value): (&String, &String)| {
            node.labels()[key] == **self.zones.get(value).filter(|_| key == ZONE_LABEL).unwrap_or(value)
        };
        let has_enough = |(name, amount): (&String, &String)| {
            node["status"]["allocatable"][name].as_str().and_then(quantity::parse) >= quantity::parse(amount)
        };
        slot.labels.iter().all(has_label)
            && slot.taints.iter().all(|taint| Taint::all_on(node).contains(taint))
            && special_resources(slot).all(has_enough)
    }

    /// The slot of each chosen node, as indices. The error is a slot that stays empty.
    fn assign<'a>(&self, slots: &'a [NodeSpec], nodes: &[&Object]) -> Result<BTreeMap<usize, usize>, &'a NodeSpec> {
        let is_namesake = |node: &Object| slots.iter().any(|slot| slot.name == node.name());
        let reserved: Vec<bool> = nodes.iter().map(|node| is_namesake(node)).collect();
        let options_for = |slot: &NodeSpec| {
            let mut options: Vec<usize> = (0..nodes.len()).filter(|node| self.fits(slot, nodes[*node])).collect();
            options.order_by_key(|node| (nodes[*node].name() != slot.name, reserved[*node]));
            options
        };
        let options: Vec<Vec<usize>> = slots.iter().map(options_for).collect();
        let mut assigned = BTreeMap::new();
        match (0..slots.len()).find(|slot| !fill(*slot, &options, &mut assigned, &mut BTreeSet::new())) {
            Some(empty) => Err(&slots[empty]),
            None => Ok(assigned),
        }
    }
}

/// Finds a node for `slot`, reassigning other slots if necessary (an augmenting path in bipartite matching).
fn fill(
    slot: usize,
    options: &[Vec<usize>],
    assigned: &mut BTreeMap<usize, usize>,
    tried: &mut BTreeSet<usize>,
) -> bool {
    let free = options[slot].iter().find(|node| !assigned.contains_key(node));
    let found = free.or_else(|| {
        options[slot].iter().find(|node| tried.insert(**node) && fill(assigned[*node], options, assigned, tried))
    });
    found.map(|node| assigned.insert(*node, slot)).is_some()
}

/// Extended resources, such as GPUs. CPU and memory are not matched.
fn special_resources(slot: &NodeSpec) -> impl Iterator<Item = (&String, &String)> {
    slot.capacity.iter().filter(|(name, _)| name.contains('/'))
}

/// Maps the script's zones to real ones: by name if it exists, otherwise to the unused zone with the most nodes.
fn zones(spec: &ClusterSpec, nodes: &[&Object], among: &str) -> Result<BTreeMap<String, String>> {
    let wanted: BTreeSet<&str> = spec.pools.values().flat_map(|pool| &pool.zones).map(String::as_str).collect();
    let mut sizes = BTreeMap::<&str, usize>::new();
    nodes
        .iter()
        .filter_map(|node| node.labels()[ZONE_LABEL].as_str())
        .for_each(|zone| *sizes.entry(zone).or_default() += 1);
    let mut spare: Vec<&str> = sizes.keys().copied().filter(|zone| !wanted.contains(zone)).collect();
    spare.order_by_key(|zone| std::cmp::Reverse(sizes[zone]));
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
        let mapping = NodeMapping::choose(&spec([("any", Pool::of(1)), ("fast", fast)]), &nodes, None).unwrap();
        assert_eq!(json!(mapping.nodes), json!({ "any-1": "b", "fast-1": "a" }));
        assert_eq!(json!(mapping.pools), json!({ "a": "fast", "b": "any", "c": "any" }));
    }

    #[test]
    fn only_allowed_nodes_count_and_a_namesake_keeps_its_name() {
        let nodes = ["a", "b", "worker-2"].map(|name| node(name, json!({})));
        let allowed = ["b", "worker-2"].map(String::from).into();
        let cast = |count| NodeMapping::choose(&spec([("worker", Pool::of(count))]), &nodes, Some(&allowed));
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
        let mapping = NodeMapping::choose(&zoned(&["a", "b"]), &nodes, None).unwrap();
        assert_eq!(json!(mapping.zones), json!({ "a": "eu-1", "b": "eu-2" }));
        assert_eq!(json!(mapping.nodes), json!({ "worker-1": "x", "worker-2": "y", "worker-3": "z" }));
        assert!(NodeMapping::choose(&zoned(&["a", "b", "c"]), &nodes, None).unwrap_err().message.contains("3 zones"));
    }
}
