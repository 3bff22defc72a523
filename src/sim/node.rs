//! What a kubelet writes about its own machine: the Node, its conditions and its Lease.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::Ipv4Addr,
};

use serde_json::{Value, json};

use super::stamp;
use crate::{
    base::CollectMap,
    clock::Clock,
    k8s::{Object, metadata::HOSTNAME_LABEL, node::Pressure, taint::Taint, version::Version},
    spec::NodeSpec,
};

pub const LEASE_NAMESPACE: &str = "kube-node-lease";

pub struct Machine {
    pub spec: NodeSpec,
    /// The captured node that it stands for.
    pub original: Option<Object>,
    /// Unique in the cluster, from 1.
    pub number: u32,
    pub version: Version,
    /// Only in a pool that the autoscaler manages.
    pub provider_id: Option<String>,
}

/// Sorted, as the API server demands. A real kubelet also declares WebSocket streams and the resizing of pod-level
/// resources, which simulated nodes lack.
const DECLARED_FEATURES: [&str; 2] =
    ["InPlacePodVerticalScalingInitContainers", "RestartAllContainersOnContainerExits"];

/// What the kubelet would report just now.
#[derive(Default)]
pub struct Health {
    pub not_ready: bool,
    pub is_shutting_down: bool,
    pub pressures: BTreeSet<Pressure>,
}

/// Its own, and those that every kubelet adds.
pub fn labels(spec: &NodeSpec) -> BTreeMap<String, String> {
    let of_kubelet = [
        (HOSTNAME_LABEL, &*spec.name),
        ("kubernetes.io/os", "linux"),
        ("kubernetes.io/arch", "amd64"),
        ("beta.kubernetes.io/os", "linux"),
        ("beta.kubernetes.io/arch", "amd64"),
    ];
    of_kubelet.into_iter().map(|(key, value)| (key.into(), value.into())).chain(spec.labels.clone()).collect_map()
}

impl Machine {
    /// From the range set aside for benchmarks, which is nobody's real address.
    pub fn address(&self) -> String {
        Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + self.number).to_string()
    }

    /// Each machine has a block of 1,024 addresses, clear of the Service range.
    pub fn pod_address(&self, taken: &BTreeSet<&str>) -> String {
        let block = Ipv4Addr::new(10, 128, 0, 0).to_bits() + (self.number << 10);
        let mut candidates = (block + 2..).map(|bits| Ipv4Addr::from_bits(bits).to_string());
        candidates.find(|address| !taken.contains(address.as_str())).unwrap_or_default()
    }

    pub fn registration(&self, clock: &Clock) -> Value {
        let mut node = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {
                "name": self.spec.name,
                "labels": labels(&self.spec),
                "annotations": { "volumes.kubernetes.io/controller-managed-attach-detach": "true" },
            },
            "spec": { "taints": self.spec.taints.iter().map(Taint::to_json).collect::<Vec<_>>() },
            "status": {
                "capacity": self.spec.capacity,
                "allocatable": self.spec.capacity,
                "conditions": conditions(&Health::default(), &Object::new(Value::Null), clock),
                "addresses": [
                    { "type": "InternalIP", "address": self.address() },
                    { "type": "Hostname", "address": self.spec.name },
                ],
                "daemonEndpoints": { "kubeletEndpoint": { "Port": 10250 } },
                "nodeInfo": {
                    "architecture": "amd64",
                    "operatingSystem": "linux",
                    "osImage": "kubedrill simulated node",
                    "containerRuntimeVersion": "kubedrill://simulated",
                    "kubeletVersion": format!("v{}", self.version),
                },
            },
        });
        if self.version.minor >= 36 {
            node["status"]["declaredFeatures"] = json!(DECLARED_FEATURES);
        }
        if let Some(id) = &self.provider_id {
            node["spec"]["providerID"] = json!(id);
        }
        if let Some(original) = &self.original {
            node["metadata"]["labels"] = original.labels().clone();
            node["spec"]["unschedulable"] = json!(original.is_cordoned());
            node["status"]["capacity"] = original["status"]["capacity"].clone();
        }
        node
    }
}

/// The kubelet's four conditions. Transition times carry over from `node` where nothing changed.
pub fn conditions(health: &Health, node: &Object, clock: &Clock) -> Vec<Value> {
    let now = json!(stamp(clock, clock.now()));
    let pressures = Pressure::ALL.map(|pressure| {
        let present = health.pressures.contains(&pressure);
        let (reason, message) = match (pressure, present) {
            (Pressure::Memory, false) => ("KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
            (Pressure::Memory, true) => ("KubeletHasInsufficientMemory", "kubelet has insufficient memory available"),
            (Pressure::Disk, false) => ("KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
            (Pressure::Disk, true) => ("KubeletHasDiskPressure", "kubelet has disk pressure"),
            (Pressure::Pid, false) => ("KubeletHasSufficientPID", "kubelet has sufficient PID available"),
            (Pressure::Pid, true) => ("KubeletHasInsufficientPID", "kubelet has insufficient PID available"),
        };
        (pressure.condition(), present, reason, message)
    });
    let ready = if health.is_shutting_down {
        ("Ready", false, "KubeletNotReady", "node is shutting down")
    } else if health.not_ready {
        ("Ready", false, "KubeletNotReady", "container runtime network not ready: NetworkReady=false")
    } else {
        ("Ready", true, "KubeletReady", "kubelet is posting ready status")
    };
    let write = |(name, holds, reason, message): (&str, bool, &str, &str)| {
        let status = if holds { "True" } else { "False" };
        let known = node.condition(name);
        let since = if known["status"] == status { &known["lastTransitionTime"] } else { &now };
        json!({
            "type": name, "status": status, "reason": reason, "message": message,
            "lastHeartbeatTime": now, "lastTransitionTime": since,
        })
    };
    pressures.into_iter().chain([ready]).map(write).collect()
}

pub fn lease(node: &Object, clock: &Clock) -> Value {
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "name": node.name(),
            // Stops the server from tracking who wrote which field, a third of its work on a renewal.
            "managedFields": [{}],
            "ownerReferences": [{ "apiVersion": "v1", "kind": "Node", "name": node.name(), "uid": node.uid() }],
        },
        "spec": {
            "holderIdentity": node.name(),
            "leaseDurationSeconds": 40,
            "renewTime": format!("{:.6}", clock.timestamp(clock.now())),
        },
    })
}
