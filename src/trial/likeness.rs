//! Which nodes and zones are interchangeable, so that a fault of one stands for the others.

use std::collections::BTreeMap;

use super::state::{State, Workload, zone_of};
use crate::{
    base::Order,
    k8s::{Json, Object, kind::STATEFUL_SET, metadata::HOSTNAME_LABEL, selector, taint::Taint},
};

/// A node or a zone. Two with the same `likeness` are interchangeable.
pub struct Place {
    pub name: String,
    pub nodes: Vec<String>,
    pub likeness: String,
}

/// All that can make the loss of this node differ from that of another in its zone.
fn traits(state: &State, node: &Object, with_pods: bool) -> String {
    let mut traits =
        vec![format!("{:?} {} {}", Taint::own_on(node), node["status"]["allocatable"], node.is_cordoned())];
    let is_address = |key: &str| key == HOSTNAME_LABEL || key.contains("zone");
    traits.extend(node.labels().entries().filter(|(key, _)| !is_address(key)).map(|label| format!("{label:?}")));
    for workload in state.workloads.iter().filter(|workload| workload.is_movable()) {
        for pod in workload.pods.iter().filter(|pod| with_pods && pod.node_name() == node.name()) {
            // A StatefulSet's pods each have a name, and perhaps a volume or a Service, of their own.
            let identity = if workload.is_a(&STATEFUL_SET) { pod.name() } else { "" };
            traits.push(format!("holds {} {identity} {}", workload.is.name, pod.is_serving()));
        }
        if workload.pods.first().is_some_and(|pod| !selector::unmet_node_choice(pod, node).is_empty()) {
            traits.push(format!("refuses {}", workload.is.name));
        }
    }
    traits.order();
    traits.join("\n")
}

/// The ready nodes that a fault may hit, and their zones.
pub struct Places {
    pub nodes: Vec<Place>,
    /// Nodes without a zone are in one whose name is empty.
    pub zones: Vec<Place>,
}

impl Places {
    /// Unless `with_pods`, they are compared as if they were empty.
    pub fn of(state: &State, with_pods: bool) -> Self {
        let holds_any = |node: &Object| {
            let holds = |workload: &Workload| workload.is_movable() && workload.is_on(&[node.name().into()]);
            state.audited().any(holds)
        };
        let nodes = state.nodes.iter().filter(|node| node.is_ready() && (!node.is_control_plane() || holds_any(node)));
        let nodes: Vec<(&Object, String)> = nodes.map(|node| (node, traits(state, node, with_pods))).collect();
        let mut zones = BTreeMap::<&str, (Vec<&str>, Vec<String>)>::new();
        for (node, traits) in &nodes {
            let (members, names) = zones.entry(zone_of(node)).or_default();
            members.insert(members.partition_point(|member| *member < traits.as_str()), traits);
            names.push(node.name().into());
        }
        let of_node = |(node, traits): &(&Object, String)| {
            // If the node has no pods to reschedule, the rest of its zone makes no difference.
            let around = (!with_pods || holds_any(node)).then(|| &zones[zone_of(node)].0);
            Place { name: node.name().into(), nodes: vec![node.name().into()], likeness: format!("{traits}{around:?}") }
        };
        let of_zone = |(zone, (members, names)): (&&str, &(Vec<&str>, Vec<String>))| Place {
            name: (*zone).into(),
            nodes: names.clone(),
            likeness: format!("{members:?}"),
        };
        Self { nodes: nodes.iter().map(of_node).collect(), zones: zones.iter().map(of_zone).collect() }
    }

    /// The loss of the only zone is the loss of the cluster, so it is not among them.
    pub fn losable_zones(&self) -> impl Iterator<Item = &Place> {
        self.zones.iter().filter(|zone| !zone.name.is_empty() && self.zones.len() > 1)
    }
}
