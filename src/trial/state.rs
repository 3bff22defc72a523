//! The cluster at rest: its workloads, and where their pods are.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::{disks, sandbox::Sandbox, webhooks::Gate};
use crate::{
    action::Role,
    base::{Order, Result},
    cluster::View,
    k8s::{
        Json, Kind, Object, Target,
        kind::*,
        metadata::ZONE_LABEL,
        rollout, selector,
        taint::{PREFER_NO_SCHEDULE, Taint},
    },
    spec::{Provider, capture},
};

static WORKLOAD_KINDS: [&Kind; 7] =
    [&DEPLOYMENT, &STATEFUL_SET, &DAEMON_SET, &REPLICA_SET, &REPLICATION_CONTROLLER, &JOB, &POD];

/// What a finding can be about.
#[derive(Clone)]
pub struct Named {
    pub target: Target,
    pub object: Object,
    /// As reports show it.
    pub name: String,
    /// As a script's `deployment()` and the like take it.
    pub reference: String,
    /// Its place among the input's manifests.
    pub manifest: Option<usize>,
}

/// An outermost owner of pods, or a pod that has none.
#[derive(Clone)]
pub struct Workload {
    pub is: Named,
    /// False for a capture's system workloads and its operators' pods, which only take up room.
    pub is_audited: bool,
    /// Its pods that are neither terminating nor finished.
    pub pods: Vec<Object>,
    pub working: usize,
    /// How many of them its PDB keeps through drains, if it has one.
    pub guaranteed: Option<usize>,
    /// How many it needs, if it is judged by its majority.
    pub majority: Option<usize>,
    /// A PVC that all its pods share, though only one node can use it.
    pub disk: Option<String>,
    /// Whether a new pod could be scheduled on another node than the one that has that disk.
    pub may_leave_disk: bool,
    /// That of its HPA.
    pub max_replicas: Option<usize>,
}

#[derive(Clone)]
pub struct Service {
    pub is: Named,
    /// The workloads whose pods it selects, by their places in [`State::workloads`].
    pub backers: Vec<usize>,
}

/// Which objects are audited, and what reports call them.
pub trait Subjects {
    fn is_audited(&self, object: &Object) -> bool;
    /// Whether the user has said so of the workload of this name.
    fn needs_majority(&self, workload: &str) -> bool;
    /// Whether a real cluster would have more pods, made by operators.
    fn has_operators(&self) -> bool;
    /// The name in reports, and the manifest's index. `home` is the namespace used for manifests that name none.
    fn identify(&self, target: &Target, home: &str) -> (String, Option<usize>);
}

#[derive(Clone)]
pub struct State {
    /// The namespace of the objects that name none.
    pub home: String,
    pub nodes: Vec<Object>,
    pub workloads: Vec<Workload>,
    /// Those that have a selector.
    pub services: Vec<Service>,
    pub budgets: Vec<Named>,
    pub gates: Vec<Gate>,
    /// The workers of each pool that are ready.
    pub pools: BTreeMap<String, Vec<String>>,
    pub provider: Option<Provider>,
    pub has_operators: bool,
}

pub fn is_live(pod: &Object) -> bool {
    !pod.is_terminating() && !pod.is_finished()
}

pub fn zone_of(node: &Object) -> &str {
    node.labels()[ZONE_LABEL].text()
}

/// Whether the node's labels and its own taints allow `pod`.
pub fn admits(node: &Object, pod: &Object) -> bool {
    let lets_in = |taint: &Taint| taint.effect == PREFER_NO_SCHEDULE || taint.is_tolerated_by(pod);
    selector::unmet_node_choice(pod, node).is_empty() && Taint::own_on(node).iter().all(lets_in)
}

/// A pod as `owner` would make it from `template`, as far as selectors and scheduling go.
pub fn pod_from(owner: &Object, template: &serde_json::Value) -> Object {
    let metadata = json!({ "namespace": owner.namespace(), "labels": template["metadata"]["labels"] });
    Object::new(json!({ "metadata": metadata, "spec": template["spec"] }))
}

impl Named {
    pub fn role(&self) -> Role {
        Role::Object { kind: self.target.kind.clone(), name: self.reference.clone() }
    }

    pub fn node(node: &Object) -> Self {
        let target = NODE.target(node);
        Self { name: target.to_string(), reference: target.name.clone(), target, object: node.clone(), manifest: None }
    }
}

impl Workload {
    fn of(view: &View, is: Named, subjects: &dyn Subjects) -> Self {
        let pods = if is.target.kind == POD { vec![is.object.clone()] } else { view.pods_of(&is.object) };
        let pods: Vec<Object> = pods.into_iter().filter(is_live).collect();
        let working = pods.iter().filter(|pod| pod.is_serving()).count();
        let replicas =
            if is.target.kind.is_custom() { pods.len() as i64 } else { rollout::desired_replicas(&is.object) };
        let budgets = view.in_namespace(&PDB, &is.target.namespace);
        let budget = budgets.iter().find(|budget| pods.first().is_some_and(|pod| selector::selects(budget, pod)));
        // What a PDB allows may all be taken from one of the workloads that it selects.
        let allowed =
            budget.map(|it| (it["status"]["expectedPods"].int() - it["status"]["desiredHealthy"].int()).max(0));
        let guaranteed = allowed.map(|allowed| (replicas - allowed).max(0) as usize);
        let majority = replicas.unsigned_abs() as usize / 2 + 1;
        let is_quorum = (is.target.kind == STATEFUL_SET && replicas >= 3 && guaranteed >= Some(majority))
            || (subjects.needs_majority(&is.name) && ![&DAEMON_SET, &JOB].contains(&&is.target.kind));
        let disk = disks::exclusive_claim(view, &pod_from(&is.object, &is.object["spec"]["template"]));
        let scales_it = |autoscaler: &Object| {
            let target = &autoscaler["spec"]["scaleTargetRef"];
            target["kind"] == *is.target.kind.name && target["name"] == *is.target.name
        };
        let autoscaler = view.in_namespace(&HPA, &is.target.namespace).into_iter().find(scales_it);
        Self {
            is_audited: subjects.is_audited(&is.object),
            working,
            guaranteed,
            majority: (is_quorum && working >= majority).then_some(majority),
            may_leave_disk: disk.is_some() && pods.first().is_some_and(|pod| disks::has_other_node(view, pod)),
            disk,
            max_replicas: autoscaler.map(|it| it["spec"]["maxReplicas"].int().unsigned_abs() as usize),
            pods,
            is,
        }
    }

    /// The fewest working pods with which it is up.
    pub fn needs(&self) -> usize {
        self.majority.unwrap_or(1)
    }

    /// How long a pod takes from being scheduled to being ready.
    pub fn start_time(&self) -> Duration {
        let of_pod = |pod: &Object| {
            let [from, to] = ["PodScheduled", "Ready"]
                .map(|name| pod.condition(name)["lastTransitionTime"].text().parse::<Timestamp>());
            Duration::try_from(to.ok()?.duration_since(from.ok()?)).ok()
        };
        // A pod that has been unready since would seem slower.
        self.pods.iter().filter(|pod| pod.is_serving()).filter_map(of_pod).min().unwrap_or_default()
    }

    /// Whether anything tells Kubernetes when its program is up.
    pub fn has_probe(&self) -> bool {
        let has_one = |container: &serde_json::Value| {
            container["readinessProbe"].is_object() || container["startupProbe"].is_object()
        };
        self.sample()["spec"]["containers"].items().iter().any(has_one)
    }

    /// Also for a pod that is gone.
    pub fn owns(&self, view: &View, pod: &Object) -> bool {
        view.workload_of(pod).map_or_else(|| POD.target(pod), |(target, _)| target) == self.is.target
            || pod.controller()["uid"] == self.is.object.uid()
    }

    pub fn is_a(&self, kind: &Kind) -> bool {
        self.is.target.kind == *kind
    }

    pub fn spec(&self) -> &serde_json::Value {
        &self.is.object["spec"]
    }

    /// Whether a Deployment's rollout may start a new pod before it takes an old one away.
    pub fn surges(&self) -> bool {
        let surge = &self.spec()["strategy"]["rollingUpdate"]["maxSurge"];
        !(surge.is_null() || *surge == 0 || *surge == "0%")
    }

    /// Whether its pods are long-running and not tied to a node: it is neither a DaemonSet nor a Job.
    pub fn is_movable(&self) -> bool {
        !self.is_a(&DAEMON_SET) && !self.is_a(&JOB)
    }

    /// Whether the audit follows its pods through a node's fault.
    pub fn is_followed(&self) -> bool {
        self.is_audited && self.is_movable() && self.working > 0
    }

    pub fn can_restart(&self) -> bool {
        self.is.target.kind.rolls_out()
            && !rollout::updates_on_delete(&self.is.object)
            && !self.spec()["paused"].is_true()
            && (1..=self.working).contains(&self.desired())
    }

    pub fn desired(&self) -> usize {
        match &self.is.target.kind {
            kind if *kind == POD => 1,
            kind if kind.is_custom() => self.pods.len(),
            _ => rollout::desired_replicas(&self.is.object).unsigned_abs() as usize,
        }
    }

    /// Whether `spec.replicas` says how many pods it wants.
    pub fn has_replicas(&self) -> bool {
        !self.is_a(&POD) && !self.is.target.kind.is_custom()
    }

    /// One of its pods, or else what one would be like.
    pub fn sample(&self) -> Object {
        let from_template = || {
            if self.is_a(&POD) { self.is.object.clone() } else { pod_from(&self.is.object, &self.spec()["template"]) }
        };
        self.pods.first().cloned().unwrap_or_else(from_template)
    }

    /// The node that its template names, if any.
    pub fn pinned_to(&self) -> Option<&str> {
        self.spec()["template"]["spec"]["nodeName"].as_str().filter(|node| !node.is_empty())
    }

    /// Its current pods.
    pub fn pods_in(&self, view: &View) -> Vec<Object> {
        if self.is_a(&POD) { view.get(&self.is.target).into_iter().collect() } else { view.pods_of(&self.is.object) }
    }

    pub fn is_on(&self, nodes: &[String]) -> bool {
        self.pods.iter().any(|pod| nodes.iter().any(|node| node == pod.node_name()))
    }
}

/// The API versions and kinds of the custom resources that own pods themselves.
fn other_owners(view: &View) -> BTreeSet<(String, String)> {
    let pods = view.all(&POD);
    let owners = pods.iter().map(Object::controller).filter(|owner| owner["apiVersion"].text().contains('.'));
    owners.map(|owner| (owner["apiVersion"].text().into(), owner["kind"].text().into())).collect()
}

impl State {
    pub fn take(sandbox: &Sandbox, subjects: &dyn Subjects) -> Result<Self> {
        let session = sandbox.session()?;
        let kinds = [&REPLICATION_CONTROLLER, &PVC, &PV, &HPA, &MUTATING_WEBHOOKS, &VALIDATING_WEBHOOKS];
        kinds.into_iter().try_for_each(|kind| session.watch(kind))?;
        for (api_version, name) in sandbox.inspect(other_owners)? {
            session.watch(&session.discovery.exact(&api_version, &name)?)?;
        }
        let state = sandbox.inspect(|view| Self::of(view, subjects, session.namespace.clone()))?;
        let mut pools = BTreeMap::<String, Vec<String>>::new();
        for node in state.workers().filter(|node| node.is_ready()) {
            if let Some(pool) = session.names().pool(node.name()) {
                pools.entry(pool.into()).or_default().push(node.name().into());
            }
        }
        Ok(Self { pools, provider: session.spec.provider, ..state })
    }

    pub fn of(view: &View, subjects: &dyn Subjects, home: String) -> Self {
        let all = |kind: &Kind| -> Vec<Named> {
            let name = |object: Object| {
                let target = kind.target(&object);
                let (name, manifest) = subjects.identify(&target, &home);
                let reference = if target.namespace == home {
                    target.name.clone()
                } else {
                    format!("{}/{}", target.namespace, target.name)
                };
                Named { target, object, name, reference, manifest }
            };
            let stands_alone = |object: &Object| {
                !object.is_terminating() && !object.belongs_to_its_node() && capture::owner(object).is_none()
            };
            view.all(kind).into_iter().filter(stands_alone).map(name).collect()
        };
        let workload = |is: Named| Workload::of(view, is, subjects);
        let mut custom: Vec<Named> = view.kinds().iter().filter(|kind| kind.is_custom()).flat_map(all).collect();
        custom.retain(|owner| !view.pods_of(&owner.object).is_empty());
        custom.order_by(|a, b| a.name.cmp(&b.name));
        let mut owners: Vec<Named> = WORKLOAD_KINDS.into_iter().flat_map(all).collect();
        owners.retain(|it| {
            it.target.kind != POD || custom.iter().all(|owner| it.object.controller()["uid"] != owner.object.uid())
        });
        let workloads: Vec<Workload> = owners.into_iter().chain(custom).map(workload).collect();
        let has_selector = |service: &Named| {
            let spec = &service.object["spec"];
            subjects.is_audited(&service.object)
                && spec["type"] != "ExternalName"
                && spec["selector"].entries().next().is_some()
        };
        let service = |is: Named| {
            let backs = |index: &usize| workloads[*index].pods.iter().any(|pod| selector::selects(&is.object, pod));
            Service { backers: (0..workloads.len()).filter(backs).collect(), is }
        };
        let services = all(&SERVICE).into_iter().filter(has_selector).map(service).collect();
        Self {
            nodes: view.all(&NODE),
            budgets: all(&PDB),
            gates: Gate::all(view),
            pools: BTreeMap::new(),
            provider: None,
            has_operators: subjects.has_operators(),
            services,
            workloads,
            home,
        }
    }

    pub fn audited(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.iter().filter(|workload| workload.is_audited)
    }

    pub fn workers(&self) -> impl Iterator<Item = &Object> {
        self.nodes.iter().filter(|node| !node.is_control_plane())
    }

    pub fn followed(&self) -> impl Iterator<Item = &Workload> {
        self.workloads.iter().filter(|workload| workload.is_followed())
    }

    /// By its name in reports.
    pub fn workload(&self, name: &str) -> Option<&Workload> {
        self.workloads.iter().find(|workload| workload.is.name == name)
    }

    pub fn is_spot_pool(&self, pool: &str) -> bool {
        let has_label =
            |node: &String| self.node(node).is_some_and(|node| Provider::of_spot_node(node.labels()).is_some());
        pool.split('-').any(|word| word == "spot") || self.pools[pool].iter().all(has_label)
    }

    pub fn node(&self, name: &str) -> Option<&Object> {
        self.nodes.iter().find(|node| node.name() == name)
    }
}
