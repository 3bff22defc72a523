//! The metrics API, from which the real HPA controller reads the load that a scenario has given to a workload.

use std::collections::{BTreeMap, HashMap};

use http::{StatusCode, Uri};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::server::Answer;
use crate::{
    base::{CollectMap, Error, Order, Result},
    cluster::{ApiError, Request},
    k8s::{
        Json, Object, Target, json_object,
        kind::{API_SERVICE, DEPLOYMENT, NODE, POD, REPLICA_SET, SERVICE},
        pod,
        quantity::{self, Resources},
        selector::Selector,
    },
    sim::{Fleet, stamp},
    spec::behaviour::Rule,
};

/// What the API server asks us to connect to. `.invalid` is reserved, and names nothing.
pub const HOST: &str = "metrics.kubedrill.invalid";
const GROUP: &str = "metrics.k8s.io";
const API_VERSION: &str = "metrics.k8s.io/v1beta1";
/// As metrics-server's default resolution. The HPA ignores a new pod's CPU for that long.
const WINDOW: &str = "15s";
const RESOURCES: [&str; 2] = ["cpu", "memory"];

impl Fleet {
    /// Registers the metrics API, and returns its APIService. Until the first load there is none, as on kind.
    pub fn serve_metrics(&self) -> Result<Target> {
        if !self.api.runtime.block_on(self.is_called_by_api_server()) {
            return Err(Error::skipped(
                "it needs the metrics API, and the API server cannot reach kubedrill from inside Docker here",
            ));
        }
        let (service, api) =
            (SERVICE.named("kube-system", "kubedrill-metrics"), API_SERVICE.named("", &format!("v1beta1.{GROUP}")));
        let reference = json!({ "namespace": service.namespace, "name": service.name });
        let api_spec = json!({
            "group": GROUP, "version": "v1beta1", "service": reference, "insecureSkipTLSVerify": true,
            "groupPriorityMinimum": 100, "versionPriority": 100,
        });
        for (target, spec) in [(&service, json!({ "type": "ExternalName", "externalName": HOST })), (&api, api_spec)] {
            let object = json!({ "metadata": { "name": target.name }, "spec": spec });
            match self.api.call(&Request::create(&target.kind, &target.namespace, &object)) {
                Err(error) if error.code() != Some(409) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(api)
    }
}

/// A pod, and the usage of each of its containers.
type Reading = (Object, Vec<(String, Resources)>);

/// A pod's share goes to its containers in proportion to their requests. CPU is throttled at a container's limit.
fn split(pod: &Object, share: &Resources) -> Vec<(String, Resources)> {
    let sidecars = pod["spec"]["initContainers"].items().iter().filter(|init| pod::is_sidecar(init));
    let containers: Vec<&Value> = sidecars.chain(pod["spec"]["containers"].items()).collect();
    let amount =
        |container: &Value, list: &str, resource: &str| quantity::parse(container["resources"][list][resource].text());
    let usage = |container: &Value, resource: &str| {
        let requested = |container: &Value| amount(container, "requests", resource).unwrap_or_default() as f64;
        let total: f64 = containers.iter().map(|container| requested(container)).sum();
        let part = if total > 0.0 { requested(container) / total } else { 1.0 / containers.len() as f64 };
        let wanted = (share.get(resource).copied().unwrap_or_default() as f64 * part).round() as i128;
        match resource {
            "cpu" => amount(container, "limits", resource).map_or(wanted, |limit| wanted.min(limit)),
            _ => wanted / 1000 * 1000,
        }
    };
    let reading = |container: &&Value| {
        RESOURCES.iter().map(|resource| ((*resource).into(), usage(container, resource))).collect_map()
    };
    containers.iter().map(|container| (container["name"].text().into(), reading(container))).collect()
}

/// The pods of the workloads that have a load, as far as their kubelets can be asked. An empty namespace means all.
async fn readings(fleet: &Fleet, namespace: &str) -> Result<Vec<Reading>, ApiError> {
    let mut loads = HashMap::<Target, Resources>::new();
    for rule in fleet.rules() {
        if let Rule::Load(load) = rule
            && ["", &load.workload.namespace].contains(&namespace)
        {
            loads.entry(load.workload).or_default().extend(load.usage);
        }
    }
    let (api, mut readings) = (&fleet.api, vec![]);
    for (workload, total) in loads {
        let is_owned_by = |object: &Object, target: &Target| {
            object.controller()["kind"] == *target.kind.name && object.controller()["name"] == *target.name
        };
        let mut owners = vec![workload.clone()];
        if workload.kind == DEPLOYMENT {
            let sets = api
                .listing(&REPLICA_SET, Request::list(&REPLICA_SET, &workload.namespace).metadata_only())
                .await?
                .objects;
            owners = sets.iter().filter(|set| is_owned_by(set, &workload)).map(|set| REPLICA_SET.target(set)).collect();
        }
        let mut pods = api.listing(&POD, Request::list(&POD, &workload.namespace)).await?.objects;
        pods.retain(|pod| pod.phase() == "Running" && owners.iter().any(|owner| is_owned_by(pod, owner)));
        let ready = pods.iter().filter(|pod| pod.is_serving()).count() as i128;
        for pod in pods.into_iter().filter(|pod| fleet.has_kubelet(pod.node_name())) {
            let share = total
                .iter()
                .filter(|_| pod.is_serving())
                .map(|(name, amount)| (name.clone(), amount / ready))
                .collect_map();
            let usage = split(&pod, &share);
            let limit = |container: &Value| quantity::parse(container["resources"]["limits"]["memory"].text());
            let exceeds = |(name, used): &(String, Resources)| {
                pod::containers(&pod["spec"])
                    .any(|spec| spec["name"] == **name && limit(spec).is_some_and(|limit| used["memory"] > limit))
            };
            if usage.iter().any(exceeds) {
                fleet.assume_for_pod(
                    &pod,
                    None,
                    "its load is over its memory limit, but no container is killed for that".into(),
                );
            }
            readings.push((pod, usage));
        }
    }
    readings.order_by(|(a, _), (b, _)| (a.namespace(), a.name()).cmp(&(b.namespace(), b.name())));
    Ok(readings)
}

fn written(usage: &Resources) -> Value {
    let amount = |resource: &str| quantity::format(resource, usage.get(resource).copied().unwrap_or_default());
    json_object(RESOURCES.iter().map(|resource| ((*resource).to_owned(), json!(amount(resource)))))
}

fn item(fleet: &Fleet, kind: &str, object: &Object, (field, value): (&str, Value)) -> Value {
    let mut metadata = json!({ "name": object.name(), "labels": object.labels() });
    if !object.namespace().is_empty() {
        metadata["namespace"] = json!(object.namespace());
    }
    let timestamp = stamp(&fleet.api.clock, fleet.api.clock.now());
    json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": metadata, "timestamp": timestamp, "window": WINDOW, field: value })
}

async fn of_pods(fleet: &Fleet, namespace: &str) -> Result<Vec<Value>, ApiError> {
    let pod_item = |(pod, containers): &Reading| {
        let containers = containers.iter().map(|(name, usage)| json!({ "name": name, "usage": written(usage) }));
        item(fleet, "PodMetrics", pod, ("containers", containers.collect()))
    };
    Ok(readings(fleet, namespace).await?.iter().map(pod_item).collect())
}

async fn of_nodes(fleet: &Fleet) -> Result<Vec<Value>, ApiError> {
    let mut totals = BTreeMap::<String, Resources>::new();
    for (pod, containers) in readings(fleet, "").await? {
        for (resource, amount) in containers.into_iter().flat_map(|(_, usage)| usage) {
            *totals.entry(pod.node_name().into()).or_default().entry(resource).or_default() += amount;
        }
    }
    let nodes = fleet.api.listing(&NODE, Request::list(&NODE, "").metadata_only()).await?.objects;
    let node_item = |node: &Object| {
        item(fleet, "NodeMetrics", node, ("usage", written(&totals.remove(node.name()).unwrap_or_default())))
    };
    Ok(nodes.iter().filter(|node| fleet.has_kubelet(node.name())).map(node_item).collect())
}

pub async fn answer(fleet: &Fleet, uri: &Uri) -> Answer {
    let not_found = || (StatusCode::NOT_FOUND, format!("there are no metrics at {}", uri.path()));
    let path =
        uri.path().strip_prefix("/apis/").and_then(|path| path.strip_prefix(API_VERSION)).ok_or_else(not_found)?;
    let (kind, items, name) = match path.split('/').filter(|segment| !segment.is_empty()).collect::<Vec<_>>()[..] {
        [] => {
            let resource = |name, kind, namespaced| json!({ "name": name, "singularName": "", "kind": kind, "namespaced": namespaced, "verbs": ["get", "list"] });
            let resources = [resource("nodes", "NodeMetrics", false), resource("pods", "PodMetrics", true)];
            return Ok(
                json!({ "apiVersion": "v1", "kind": "APIResourceList", "groupVersion": API_VERSION, "resources": resources }),
            );
        }
        ["nodes", ref name @ ..] => ("NodeMetricsList", of_nodes(fleet).await, name.first().copied()),
        ["pods"] => ("PodMetricsList", of_pods(fleet, "").await, None),
        ["namespaces", namespace, "pods", ref name @ ..] => {
            ("PodMetricsList", of_pods(fleet, namespace).await, name.first().copied())
        }
        _ => return Err(not_found()),
    };
    let mut items = items.map_err(|error| (StatusCode::SERVICE_UNAVAILABLE, error.to_string()))?;
    if let Some(name) = name {
        return items.into_iter().find(|item| item["metadata"]["name"] == name).ok_or_else(not_found);
    }
    let selector = uri.query().unwrap_or_default().split('&').find_map(|pair| pair.strip_prefix("labelSelector="));
    let selector =
        Selector::parse(&percent_decode_str(&selector.unwrap_or_default().replace('+', " ")).decode_utf8_lossy());
    let selector = selector.map_err(|error| (StatusCode::BAD_REQUEST, error.message))?;
    items.retain(|item| selector.matches(&item["metadata"]["labels"]));
    Ok(json!({ "apiVersion": API_VERSION, "kind": kind, "metadata": {}, "items": items }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_follows_the_requests_up_to_the_cpu_limit() {
        let container = |name, request, limit| json!({ "name": name, "resources": { "requests": { "cpu": request }, "limits": { "cpu": limit } } });
        let pod = Object::new(
            json!({ "spec": { "containers": [container("a", "300m", "2"), container("b", "100m", "150m")] } }),
        );
        let usage = split(&pod, &Resources::from([("cpu".into(), 800), ("memory".into(), 2000)]));
        let amounts: Vec<_> = usage.iter().map(|(_, usage)| (usage["cpu"], usage["memory"])).collect();
        assert_eq!(amounts, [(600, 1000), (150, 1000)]);
    }
}
