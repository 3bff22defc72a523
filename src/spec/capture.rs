//! A copy of a cluster's shape. docs/capture.md describes the format.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::{CONTROL_PLANE, NodeSpec, Pool, behaviour::ContainerFate};
use crate::{
    base::{CollectMap, Error, Result},
    k8s::{
        Json, Kind, Object, Target,
        kind::*,
        metadata::{HOSTNAME_LABEL, ZONE_LABEL},
        taint::Taint,
    },
};

/// On a pod that was on a node: what its containers were doing, in the words of `simulate()`.
pub const STATE: &str = "kubedrill/captured-state";
/// On a workload that was short of pods or in the middle of a rollout, so its pods may change in the twin.
pub const UNSETTLED: &str = "kubedrill/unsettled";

/// Dependents are listed before what they refer to, so an object created during the capture has no dangling reference.
pub static KINDS: [&Kind; 17] = [
    &POD,
    &REPLICA_SET,
    &DEPLOYMENT,
    &STATEFUL_SET,
    &DAEMON_SET,
    &REPLICATION_CONTROLLER,
    &JOB,
    &CRON_JOB,
    &PDB,
    &SERVICE,
    &PVC,
    &PV,
    &STORAGE_CLASS,
    &PRIORITY_CLASS,
    &RUNTIME_CLASS,
    &NODE,
    &NAMESPACE,
];

/// The kinds that control pods directly.
pub static POD_OWNERS: [&Kind; 5] = [&REPLICA_SET, &STATEFUL_SET, &DAEMON_SET, &JOB, &REPLICATION_CONTROLLER];

/// The first of these that a node has names its pool.
const POOL_LABELS: [&str; 10] = [
    "cloud.google.com/gke-nodepool",
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "karpenter.sh/nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
    "k8s.scaleway.com/pool-name",
];

#[derive(Debug, PartialEq)]
pub struct Capture {
    /// The server's `gitVersion`.
    pub kubernetes: String,
    pub taken: String,
    /// Where a twin will differ from the original.
    pub notes: Vec<String>,
    pub objects: Vec<Object>,
}

impl Eq for Capture {}

fn kind_named(name: &Value) -> Option<&'static Kind> {
    KINDS.into_iter().find(|kind| *name == *kind.name)
}

/// The address of an object of one of [`KINDS`].
pub fn address(object: &Object) -> Target {
    kind_named(&object["kind"]).unwrap_or(&POD).target(object)
}

/// The address of an object's controller, if that is of one of [`KINDS`].
pub fn owner(object: &Object) -> Option<Target> {
    let reference = object.controller();
    Some(kind_named(&reference["kind"])?.named(object.namespace(), reference["name"].text()))
}

/// The container state recorded on a captured pod. `None` for any other pod.
pub fn state(pod: &Object) -> Option<ContainerFate> {
    ContainerFate::parse(pod.annotations()[STATE].as_str()?).ok()
}

/// Whether the control plane had lost contact with a node.
pub fn is_silent(node: &Object) -> bool {
    !matches!(node.condition("Ready")["status"].text(), "True" | "False")
}

fn strings(map: &Value) -> BTreeMap<String, String> {
    map.entries().map(|(key, value)| (key.clone(), value.text().into())).collect_map()
}

/// The node as it would register: without the taints that follow from its condition.
pub fn node_spec(node: &Object) -> NodeSpec {
    let labels = node.labels();
    let pool = POOL_LABELS.iter().map(|label| labels[label].text()).find(|pool| !pool.is_empty());
    NodeSpec {
        name: node.name().into(),
        pool: if node.is_control_plane() { CONTROL_PLANE } else { pool.unwrap_or("worker") }.into(),
        labels: strings(labels),
        taints: Taint::own_on(node),
        capacity: strings(&node["status"]["allocatable"]),
    }
}

impl Capture {
    pub fn all(&self, kind: &Kind) -> impl Iterator<Item = &Object> {
        self.objects.iter().filter(|object| object["kind"] == *kind.name)
    }

    /// The namespaces that a scenario on the twin sees from the start.
    pub fn user_namespaces(&self) -> impl Iterator<Item = String> {
        self.all(&NAMESPACE).map(|namespace| namespace.name().to_owned()).filter(|name| !name.starts_with("kube-"))
    }

    /// Each pool, with the labels and taints that all its nodes share, and the size of its first.
    pub fn pools(&self) -> BTreeMap<String, Pool> {
        let mut pools = BTreeMap::<String, Pool>::new();
        for mut node in self.all(&NODE).map(node_spec).filter(|node| node.pool != CONTROL_PLANE) {
            node.labels.remove(HOSTNAME_LABEL);
            let (labels, taints) = (node.labels.clone(), node.taints.clone());
            let first = Pool { labels, taints, capacity: node.capacity, ..Pool::of(0) };
            let pool = pools.entry(node.pool).or_insert(first);
            pool.count += 1;
            pool.labels.retain(|key, value| node.labels.get(key) == Some(value));
            pool.taints.retain(|taint| node.taints.contains(taint));
            pool.zones.extend(node.labels.remove(ZONE_LABEL).filter(|zone| !pool.zones.contains(zone)));
        }
        pools
    }

    /// Checks that the objects are well formed and that what they refer to is there.
    pub fn validate(&self) -> Result<()> {
        let mut present = HashSet::new();
        for (index, object) in self.objects.iter().enumerate() {
            let is_map = |part: &Value| part.is_object() || part.is_null();
            let parts = [&object["spec"], object.labels(), object.annotations()];
            if kind_named(&object["kind"]).is_none() || object.name().is_empty() || !parts.into_iter().all(is_map) {
                return Err(Error::usage(format!("object {} is malformed, or of an unknown kind", index + 1)));
            }
            if !present.insert(address(object)) {
                return Err(Error::usage(format!("{} stands twice", address(object).relative_to(""))));
            }
        }
        for object in &self.objects {
            let target = address(object);
            let namespace = target.kind.namespaced.then(|| NAMESPACE.named("", object.namespace()));
            let node = (!object.node_name().is_empty()).then(|| NODE.named("", object.node_name()));
            if let Some(lost) = [namespace, node, owner(object)].iter().flatten().find(|it| !present.contains(it)) {
                return Err(Error::usage(format!("{} needs {lost}, which is missing", target.relative_to(""))));
            }
        }
        Ok(())
    }
}
