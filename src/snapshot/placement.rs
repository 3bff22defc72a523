//! Pod placement by class of node and not by node name, since the scheduler breaks ties at random.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use crate::{
    base::CollectMap,
    cluster::View,
    k8s::{
        Json, Object, Target,
        kind::{NODE, POD, SERVICE, WORKLOADS},
        pod, rollout,
        taint::Taint,
    },
    spec::CONTROL_PLANE,
};

/// How a scenario sees the cluster.
pub struct Lens<'a> {
    /// The scenario's own namespace, whose name varies and so is never written.
    pub home: &'a str,
    pub covers: &'a dyn Fn(&Object) -> bool,
    pub class_of: &'a dyn Fn(&str) -> String,
    /// Whether a node counts only while it holds one of the scenario's pods.
    pub is_bystander: &'a dyn Fn(&str) -> bool,
}

#[derive(Serialize)]
pub struct Placement {
    nodes: BTreeMap<String, Class>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    autoscaler: BTreeMap<String, PoolSize>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    workloads: BTreeMap<String, Workload>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    services: BTreeMap<String, Service>,
}

impl Placement {
    pub fn with_pools(self, autoscaler: BTreeMap<String, PoolSize>) -> Self {
        Self { autoscaler, ..self }
    }
}

/// A pool that the autoscaler manages, and how many nodes it has added and removed there.
#[derive(Serialize)]
pub struct PoolSize {
    pub nodes: usize,
    pub booting: usize,
    pub added: usize,
    pub removed: usize,
}

/// Whether something holds for all nodes of a class.
#[derive(Serialize)]
#[serde(untagged)]
enum Share {
    Uniform(bool),
    Mixed(&'static str),
}

#[derive(Serialize)]
struct Class {
    ready: Share,
    cordoned: Share,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    taints: Vec<String>,
}

#[derive(Default, Serialize)]
struct Workload {
    ready: usize,
    desired: i64,
    pending: usize,
    /// Node classes by pod state.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pods: BTreeMap<&'static str, BTreeSet<String>>,
}

#[derive(Serialize)]
struct Service {
    ready_endpoints: usize,
}

pub fn placement(view: &View, lens: &Lens) -> Placement {
    let workloads = workloads(view, lens);
    let mut members = BTreeMap::<String, Vec<Object>>::new();
    let matters =
        |node: &Object| !(lens.is_bystander)(node.name()) || view.on_node(&POD, node.name()).iter().any(lens.covers);
    for node in view.all(&NODE).into_iter().filter(matters) {
        members.entry((lens.class_of)(node.name())).or_default().push(node);
    }
    // A managed cluster shows no control-plane node, so it appears only when it matters.
    if !workloads.values().flat_map(|workload| workload.pods.values()).any(|classes| classes.contains(CONTROL_PLANE)) {
        members.remove(CONTROL_PLANE);
    }
    let services = view.all(&SERVICE).into_iter().filter(lens.covers).map(|service| {
        let name = SERVICE.target(&service).relative_to(lens.home);
        (name, Service { ready_endpoints: view.ready_endpoints(&service).len() })
    });
    let nodes = members.into_iter().map(|(name, nodes)| (name, class(&nodes))).collect_map();
    Placement { nodes, autoscaler: BTreeMap::new(), workloads, services: services.collect_map() }
}

/// The autoscaler's own taints have the time of day as their value.
fn stable_taints(node: &Object) -> Vec<Taint> {
    let mut taints = Taint::all_on(node);
    let is_stamped =
        |key: &str| ["DeletionCandidateOfClusterAutoscaler", "ToBeDeletedByClusterAutoscaler"].contains(&key);
    taints.iter_mut().filter(|taint| is_stamped(&taint.key)).for_each(|taint| taint.value.clear());
    taints
}

fn class(nodes: &[Object]) -> Class {
    let share = |holds: &dyn Fn(&Object) -> bool| match nodes.iter().filter(|node| holds(node)).count() {
        0 => Share::Uniform(false),
        count if count == nodes.len() => Share::Uniform(true),
        _ => Share::Mixed("some"),
    };
    let taints: BTreeSet<Taint> = nodes.iter().flat_map(stable_taints).collect();
    let describe = |taint: &Taint| match share(&|node| stable_taints(node).contains(taint)) {
        Share::Mixed(some) => format!("{taint} (on {some})"),
        Share::Uniform(_) => taint.to_string(),
    };
    Class {
        ready: share(&|node| node.is_ready()),
        cordoned: share(&Object::is_cordoned),
        taints: taints.iter().map(describe).collect(),
    }
}

/// The Jobs of a CronJob come and go with the time of day.
fn is_periodic(workload: &Object) -> bool {
    workload.controller()["kind"] == "CronJob"
}

/// Those that a snapshot names: neither part of another workload, nor periodic.
pub fn lasting_workloads(view: &View) -> impl Iterator<Item = (Target, Object)> {
    let all =
        WORKLOADS.iter().flat_map(|kind| view.all(kind).into_iter().map(|workload| (kind.target(&workload), workload)));
    all.filter(|(_, workload)| view.workload_of(workload).is_none() && !is_periodic(workload))
}

fn workloads(view: &View, lens: &Lens) -> BTreeMap<String, Workload> {
    let mut workloads = BTreeMap::<String, Workload>::new();
    for (target, workload) in lasting_workloads(view).filter(|(_, workload)| (lens.covers)(workload)) {
        let desired = rollout::desired_replicas(&workload);
        workloads.insert(target.relative_to(lens.home), Workload { desired, ..Workload::default() });
    }
    for pod in view.all(&POD).into_iter().filter(lens.covers) {
        let (name, desired) = match view.workload_of(&pod) {
            Some((_, workload)) if is_periodic(&workload) => continue,
            Some((target, _)) => (target.relative_to(lens.home), 0),
            None => (stable_name(&pod).relative_to(lens.home), 1),
        };
        let workload = workloads.entry(name).or_default();
        workload.desired += desired;
        workload.ready += usize::from(pod.is_serving());
        workload.pending += usize::from(pod.is_pending());
        if !pod.node_name().is_empty() {
            workload.pods.entry(pod::state(&pod)).or_default().insert((lens.class_of)(pod.node_name()));
        }
    }
    workloads
}

/// The name of a pod without a workload, with `*` for whatever was generated.
fn stable_name(pod: &Object) -> Target {
    let hash = format!("{}-", pod.labels()["pod-template-hash"].text());
    let name = match pod["metadata"]["generateName"].as_str() {
        Some(prefix) if hash != "-" => format!("{}*", prefix.strip_suffix(&hash).unwrap_or(prefix)),
        Some(prefix) => format!("{prefix}*"),
        None => pod.name().to_owned(),
    };
    POD.named(pod.namespace(), &name)
}
