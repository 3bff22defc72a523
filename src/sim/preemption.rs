//! Which pods a kubelet ends to make room for a critical pod that was bound to a full node.

use super::admission;
use crate::k8s::{Json, Object, pod};

/// As few as it can, and from the lowest QoS class that is enough. `None` if no choice would make room.
pub fn victims(critical: &Object, node: &Object, neighbours: &[Object]) -> Option<Vec<Object>> {
    let without = |gone: &[Object]| {
        pod::Occupancy::of(neighbours.iter().filter(|other| !gone.iter().any(|pod| pod.uid() == other.uid())))
    };
    let lacks = |gone: &[Object]| admission::shortage(critical, node, &without(gone));
    let may_go = |other: &&Object| !pod::is_critical(other) || other.priority() < critical.priority();
    let class_of = |other: &Object| {
        ["BestEffort", "Burstable"].iter().position(|class| other["status"]["qosClass"].text() == *class).unwrap_or(2)
    };
    let mut chosen: Vec<Object> = vec![];
    // A pod of a higher class goes only if all those of the lower ones would not be enough.
    for class in (0..=2).rev() {
        let lower: Vec<Object> =
            neighbours.iter().filter(may_go).filter(|other| class_of(other) < class).cloned().collect();
        let mut candidates: Vec<&Object> =
            neighbours.iter().filter(may_go).filter(|other| class_of(other) == class).collect();
        while let Some(need) = lacks(&[&chosen[..], &lower].concat()) {
            let missing = need.requested - (need.capacity - need.used);
            // The smallest that is enough, or else the largest.
            let rank = |other: &Object| {
                let frees = pod::requests(other).get(&need.resource).copied().unwrap_or_default();
                ((missing - frees).max(0), frees)
            };
            let best = (0..candidates.len()).min_by_key(|place| rank(candidates[*place]))?;
            chosen.push(candidates.swap_remove(best).clone());
        }
    }
    Some(chosen)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_lowest_class_that_is_enough_gives_its_smallest_pod() {
        let pod = |name: &str, class: &str, cpu: u32, priority: i64| {
            let spec = json!({ "priority": priority, "containers": [{ "resources": { "requests": { "cpu": cpu.to_string() } } }] });
            Object::new(
                json!({ "metadata": { "name": name, "uid": name }, "spec": spec, "status": { "qosClass": class } }),
            )
        };
        let node = Object::new(json!({ "status": { "allocatable": { "cpu": "10", "pods": "110" } } }));
        let neighbours = [
            pod("small", "Burstable", 1, 0),
            pod("large", "Burstable", 3, 0),
            pod("guaranteed", "Guaranteed", 4, 0),
            pod("system", "Burstable", 2, 2_000_001_000),
        ];
        let names = |cpu| {
            let chosen = victims(&pod("new", "Burstable", cpu, 2_000_000_000), &node, &neighbours);
            chosen.map(|pods| pods.iter().map(Object::name).collect::<Vec<_>>().join(" "))
        };
        let expected = [Some("small"), Some("large"), Some("large small"), Some("guaranteed small"), None];
        assert_eq!([1, 2, 4, 5, 9].map(names), expected.map(|text| text.map(String::from)));
    }
}
