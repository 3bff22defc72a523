//! What a pod's fields mean.

use std::time::Duration;

use serde_json::Value;

use super::{
    Json, Object,
    metadata::CAPTURED_CONTROLLER,
    quantity::{self, Resources},
};

impl Object {
    /// Empty while the pod is unbound.
    pub fn node_name(&self) -> &str {
        &self.gist().node_name
    }

    pub fn phase(&self) -> &str {
        &self.gist().phase
    }

    pub fn priority(&self) -> i64 {
        self.gist().priority
    }

    /// Whether no controller would replace it. In a twin, an annotation marks a pod whose original had a controller,
    /// and a Namespace as owner is only a placeholder.
    pub fn is_bare(&self) -> bool {
        let is_owned = !self.controller().is_null() && self.controller()["kind"] != "Namespace";
        !is_owned && self.annotations()[CAPTURED_CONTROLLER].is_null() && !self.belongs_to_its_node()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.phase(), "Succeeded" | "Failed")
    }

    /// Ready and not terminating: what counts as a ready replica.
    pub fn is_serving(&self) -> bool {
        self.is_ready() && !self.is_terminating()
    }

    pub fn is_pending(&self) -> bool {
        self.phase() == "Pending" && !self.is_terminating()
    }

    /// A static pod or a DaemonSet's: part of its node, and never moved to another.
    pub fn belongs_to_its_node(&self) -> bool {
        self.controller()["kind"] == "DaemonSet" || !self.annotations()["kubernetes.io/config.mirror"].is_null()
    }

    pub fn is_unschedulable(&self) -> bool {
        self.node_name().is_empty() && self.condition("PodScheduled")["reason"] == "Unschedulable"
    }
}

/// The one word for a pod in snapshots and timelines.
pub fn state(pod: &Object) -> &'static str {
    match pod.phase() {
        _ if pod.is_terminating() => "terminating",
        "Succeeded" => "succeeded",
        "Failed" => "failed",
        "Running" if pod.is_ready() => "ready",
        "Running" => "unready",
        _ => "pending",
    }
}

/// Why the pod is not simply running: its own reason, else a container's, else the scheduler's.
pub fn reason(pod: &Object) -> Option<&str> {
    let status = &pod["status"];
    let containers = || status["containerStatuses"].items().iter();
    let waiting = status["initContainerStatuses"].items().iter().chain(containers());
    let mut waiting = waiting.filter_map(|container| container["state"]["waiting"]["reason"].as_str());
    let mut ended = containers().filter_map(|container| container["state"]["terminated"]["reason"].as_str());
    let scheduling = || pod.condition("PodScheduled")["reason"].as_str();
    status["reason"].as_str().or_else(|| waiting.next()).or_else(|| ended.next()).or_else(scheduling)
}

/// Of a pod's spec: the init containers, then the others.
pub fn containers(spec: &Value) -> impl Iterator<Item = &Value> {
    spec["initContainers"].items().iter().chain(spec["containers"].items())
}

/// The names of the PersistentVolumeClaims that it mounts.
pub fn claims(pod: &Object) -> impl Iterator<Item = &str> {
    pod["spec"]["volumes"].items().iter().filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

/// The volumes that one of its containers uses. The kubelet sets up no others.
pub fn mounted_volumes(pod: &Object) -> impl Iterator<Item = &Value> {
    let uses = || {
        containers(&pod["spec"])
            .flat_map(|spec| spec["volumeMounts"].items().iter().chain(spec["volumeDevices"].items()))
    };
    pod["spec"]["volumes"].items().iter().filter(move |volume| uses().any(|mount| mount["name"] == volume["name"]))
}

/// A field of the container's security context, or else of the pod's.
pub fn security_setting<'a>(spec: &'a Value, container: &'a Value, name: &str) -> &'a Value {
    container["securityContext"].get(name).unwrap_or(&spec["securityContext"][name])
}

pub fn grace_period(pod: &Object) -> Duration {
    Duration::from_secs(pod["spec"]["terminationGracePeriodSeconds"].int().unsigned_abs())
}

/// Whether its priority is that of the system's own classes, which a kubelet never evicts and always makes room for.
pub fn is_critical(pod: &Object) -> bool {
    pod.priority() >= 2_000_000_000
}

/// Of all its containers, init containers included.
pub fn restarts(pod: &Object) -> i64 {
    let statuses = ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].items());
    statuses.into_iter().flatten().map(|status| status["restartCount"].int()).sum()
}

pub fn is_sidecar(init_container: &Value) -> bool {
    init_container["restartPolicy"] == "Always"
}

/// The pod's effective resource requests, including 1 of the node's `pods` resource.
pub fn requests(pod: &Object) -> Resources {
    let spec = &pod["spec"];
    let asked = |container: &Value| quantity::resources(&container["resources"]["requests"]);
    let (mut total, mut peak) = (Resources::new(), Resources::new());
    for container in spec["initContainers"].items() {
        // An init container runs beside the sidecars that started before it.
        let mut meanwhile = total.clone();
        add(&mut meanwhile, asked(container));
        if is_sidecar(container) {
            total.clone_from(&meanwhile);
        }
        raise(&mut peak, meanwhile);
    }
    for container in spec["containers"].items() {
        add(&mut total, asked(container));
    }
    raise(&mut total, peak);
    total.extend(asked(spec));
    add(&mut total, quantity::resources(&spec["overhead"]));
    total.insert("pods".into(), 1000);
    total
}

fn add(total: &mut Resources, more: Resources) {
    for (name, amount) in more {
        *total.entry(name).or_default() += amount;
    }
}

fn raise(total: &mut Resources, floor: Resources) {
    for (name, amount) in floor {
        let held = total.entry(name).or_default();
        *held = amount.max(*held);
    }
}

/// What pods hold of their node.
#[derive(Default)]
pub struct Occupancy {
    pub requests: Resources,
    host_ports: Vec<Value>,
}

fn host_ports(pod: &Object) -> impl Iterator<Item = &Value> {
    let sidecars = pod["spec"]["initContainers"].items().iter().filter(|init| is_sidecar(init));
    let containers = sidecars.chain(pod["spec"]["containers"].items());
    containers.flat_map(|container| container["ports"].items()).filter(|port| port["hostPort"].int() > 0)
}

impl Occupancy {
    /// Pods that have finished hold nothing.
    pub fn of<'a>(pods: impl IntoIterator<Item = &'a Object>) -> Self {
        let mut total = Self::default();
        for pod in pods.into_iter().filter(|pod| !pod.is_finished()) {
            add(&mut total.requests, requests(pod));
            total.host_ports.extend(host_ports(pod).cloned());
        }
        total
    }

    pub fn add(&mut self, other: &Self) {
        add(&mut self.requests, other.requests.clone());
        self.host_ports.extend_from_slice(&other.host_ports);
    }
}

/// A resource of which a node has too little left, in thousandths.
pub struct Shortage {
    pub resource: String,
    pub requested: i128,
    pub used: i128,
    pub capacity: i128,
}

pub fn shortages(pod: &Object, node: &Object, neighbours: &Occupancy) -> Vec<Shortage> {
    let allocatable = quantity::resources(&node["status"]["allocatable"]);
    let amount = |list: &Resources, name: &str| list.get(name).copied().unwrap_or_default();
    requests(pod)
        .into_iter()
        .map(|(resource, requested)| {
            let (used, capacity) = (amount(&neighbours.requests, &resource), amount(&allocatable, &resource));
            Shortage { resource, requested, used, capacity }
        })
        .filter(|need| need.requested > 0 && need.requested > need.capacity - need.used)
        .collect()
}

/// A host port that `pod` wants and one of `neighbours` holds.
pub fn host_port_conflict(pod: &Object, neighbours: &Occupancy) -> Option<i64> {
    let anywhere = |port: &Value| matches!(port["hostIP"].text(), "" | "0.0.0.0");
    let clash = |a: &Value, b: &Value| {
        a["hostPort"] == b["hostPort"]
            && a["protocol"] == b["protocol"]
            && (anywhere(a) || anywhere(b) || a["hostIP"] == b["hostIP"])
    };
    host_ports(pod)
        .find(|wanted| neighbours.host_ports.iter().any(|port| clash(wanted, port)))
        .map(|port| port["hostPort"].int())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_init_container_counts_beside_earlier_sidecars() {
        let cpu = |amount| json!({ "resources": { "requests": { "cpu": amount } } });
        let mut sidecar = cpu("1");
        sidecar["restartPolicy"] = json!("Always");
        let pod = |init| Object::new(json!({ "spec": { "initContainers": init, "containers": [cpu("500m")] } }));
        assert_eq!(requests(&pod(json!([sidecar, cpu("2")])))["cpu"], 3000);
        assert_eq!(requests(&pod(json!([cpu("2"), sidecar])))["cpu"], 2000);
        assert_eq!(requests(&pod(json!([cpu("1"), sidecar])))["cpu"], 1500);
    }
}
