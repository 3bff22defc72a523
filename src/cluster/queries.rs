//! Questions that span several kinds in the view.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{PodCounts, View};
use crate::k8s::{
    Json, Object, Target,
    explain::{self, Surroundings, Verdict},
    kind::{DEPLOYMENT, ENDPOINT_SLICE, NODE, POD, PV, PVC, REPLICA_SET, WORKLOADS},
    pod,
    rollout::{self, Rollout},
};

impl View {
    /// By ownership, not by labels. Terminating pods are included.
    pub fn pods_of(&self, workload: &Object) -> Vec<Object> {
        if workload["kind"] != *DEPLOYMENT.name {
            return self.owned_by(&POD, workload);
        }
        self.owned_by(&REPLICA_SET, workload).iter().flat_map(|set| self.owned_by(&POD, set)).collect()
    }

    /// The outermost workload that controls `object`.
    pub fn workload_of(&self, object: &Object) -> Option<(Target, Object)> {
        let owner_of = |object: &Object| {
            let reference = object.controller();
            let kind = WORKLOADS.iter().find(|kind| reference["kind"] == *kind.name)?;
            let target = kind.named(object.namespace(), reference["name"].text());
            let owner = self.get(&target).filter(|owner| reference["uid"] == owner.uid())?;
            Some((target, owner))
        };
        let direct = owner_of(object)?;
        owner_of(&direct.1).or(Some(direct))
    }

    /// Of the same pods as `pods_of`.
    pub fn pod_counts(&self, workload: &Object) -> PodCounts {
        if workload["kind"] != *DEPLOYMENT.name {
            return self.counts_owned_by(workload);
        }
        let sets = self.owned_by(&REPLICA_SET, workload);
        sets.iter().map(|set| self.counts_owned_by(set)).fold(PodCounts::default(), PodCounts::plus)
    }

    pub fn ready_replicas(&self, workload: &Object) -> i64 {
        self.pod_counts(workload).serving
    }

    /// Why the pod can or cannot go to each node. If it mounts PVCs, the view must be watching PVCs and PVs.
    pub fn verdicts(&self, pod: &Object) -> Vec<Verdict> {
        let volume_of = |claim| {
            self.get(&PV.named("", self.get(&PVC.named(pod.namespace(), claim))?["spec"]["volumeName"].as_str()?))
        };
        let volumes = pod::claims(pod).map(|claim| (claim.to_owned(), volume_of(claim))).collect();
        explain::verdicts(pod, &Surroundings { nodes: self.all(&NODE), pods: self.all(&POD), volumes })
    }

    pub fn rollout(&self, workload: &Object) -> Rollout {
        rollout::judge(workload, &self.owned_by(&REPLICA_SET, workload))
    }

    /// A Service's ready endpoints, each with its pod's name if it has one.
    pub fn ready_endpoints(&self, service: &Object) -> Vec<Option<String>> {
        self.endpoints(service, |conditions| conditions["ready"] != false)
    }

    /// Terminating ones included. Where `serving` is not set, the API says to go by `ready`.
    pub fn serving_endpoints(&self, service: &Object) -> Vec<Option<String>> {
        self.endpoints(service, |conditions| conditions["serving"].as_bool().unwrap_or(conditions["ready"] != false))
    }

    fn endpoints(&self, service: &Object, counts: fn(&Value) -> bool) -> Vec<Option<String>> {
        // One pod can stand in several slices: one for each address family or set of ports.
        let mut distinct = BTreeMap::new();
        for slice in self.in_namespace(&ENDPOINT_SLICE, service.namespace()) {
            if slice.labels()["kubernetes.io/service-name"] != service.name() {
                continue;
            }
            for endpoint in slice["endpoints"].items().iter().filter(|endpoint| counts(&endpoint["conditions"])) {
                let pod = endpoint["targetRef"]["name"].as_str().map(str::to_owned);
                distinct.insert(pod.clone().unwrap_or_else(|| endpoint["addresses"].to_string()), pod);
            }
        }
        distinct.into_values().collect()
    }

    /// Ready pods per value of a node label. Control-plane nodes count only where they hold one,
    /// since managed clusters have none.
    pub fn spread(&self, workload: &Object, label: &str) -> BTreeMap<String, i64> {
        let mut per_node = BTreeMap::<String, i64>::new();
        for pod in self.pods_of(workload).iter().filter(|pod| pod.is_serving()) {
            *per_node.entry(pod.node_name().into()).or_default() += 1;
        }
        let mut spread = BTreeMap::new();
        for node in self.all(&NODE) {
            let ready = per_node.get(node.name()).copied().unwrap_or_default();
            if let Some(value) = node.labels()[label].as_str()
                && (ready > 0 || !node.is_control_plane())
            {
                *spread.entry(value.to_owned()).or_default() += ready;
            }
        }
        spread
    }
}

#[cfg(test)]
impl View {
    /// A view that holds these objects, whose kinds must be in `CORE_KINDS`.
    pub fn of(objects: &[Object]) -> Self {
        let mut view = Self::default();
        for kind in crate::k8s::kind::CORE_KINDS {
            let objects = objects.iter().filter(|object| object["kind"] == *kind.name).cloned().collect();
            view.reset(kind, super::api::Listing { objects, version: 1 });
        }
        view
    }
}
