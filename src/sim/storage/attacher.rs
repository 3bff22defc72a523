//! A CSI driver's part in attaching: its CSIDriver, its entry in each CSINode, and its answers to VolumeAttachments.

use std::{collections::BTreeSet, time::Duration};

use serde_json::{Value, json};

use super::driver::Driver;
use crate::{
    clock::Punctuality,
    cluster::{Api, ApiError, PatchType, Request},
    k8s::{
        Json, Object, Target, json_object,
        kind::{CSI_DRIVER, CSI_NODE, NODE, VOLUME_ATTACHMENT},
        metadata::ZONE_LABEL,
    },
    sim::Fleet,
};

const ATTACH_TIME: Duration = Duration::from_secs(5);
const DETACH_TIME: Duration = Duration::from_secs(10);
/// Keeps a VolumeAttachment until its volume is detached.
const FINALIZER: &str = "external-attacher/kubedrill";

/// The drivers that are being simulated. A cluster without any pays nothing for them.
#[derive(Clone, Default)]
pub struct Drivers {
    on_nodes: BTreeSet<String>,
    with_volumes: BTreeSet<String>,
    /// The drivers' own labels for a node's zone.
    zone_labels: BTreeSet<String>,
}

/// The end of a sentence on a driver's volumes.
pub fn describe(provisioner: &str) -> String {
    let [attach, detach] = [ATTACH_TIME, DETACH_TIME].map(|time| time.as_secs());
    let words = |limit| format!("; attaching takes {attach} s, detaching {detach} s, and a node takes {limit}");
    Driver::of(provisioner).attach_limit.map_or_else(String::new, words)
}

/// Starts to simulate this provisioner's CSI driver, if it has one. The CSIDriver waits for the first volume, so that a
/// manifest can bring its own.
pub fn serve(fleet: &Fleet, provisioner: &str, has_volume: bool) {
    let Driver { csi_name: Some(name), attach_limit, .. } = Driver::of(provisioner) else { return };
    let mut shared = fleet.shared.lock();
    let is_new_on_nodes = shared.drivers.on_nodes.insert(name.into());
    let has_first_volume = has_volume && shared.drivers.with_volumes.insert(name.into());
    let is_first_driver = has_first_volume && shared.drivers.with_volumes.len() == 1;
    let nodes: Vec<String> = shared.mailboxes.keys().filter(|_| is_new_on_nodes).cloned().collect();
    drop(shared);
    nodes.iter().for_each(|node| register_node(fleet, node));
    if has_first_volume {
        let driver = json!({ "metadata": { "name": name }, "spec": { "attachRequired": attach_limit.is_some() } });
        fleet.send(Request::create(&CSI_DRIVER, "", &driver));
    }
    if is_first_driver {
        fleet.follow(&VOLUME_ATTACHMENT, |fleet, attachment, exists| {
            if exists {
                fleet.retry(move |api| answer(api, attachment.clone()));
            }
        });
    }
}

/// A real driver labels each node with its zone, as in `topology.ebs.csi.aws.com/zone`. We do that once one of these
/// selector `requirements` asks for such a label, so that no other scenario finds its nodes changed.
pub fn label_nodes<'a>(fleet: &Fleet, requirements: impl Iterator<Item = &'a Value>) {
    let is_drivers = |key: &&str| key.starts_with("topology.") && key.ends_with("/zone") && *key != ZONE_LABEL;
    let mut shared = fleet.shared.lock();
    let known = shared.drivers.zone_labels.len();
    shared
        .drivers
        .zone_labels
        .extend(requirements.map(|requirement| requirement["key"].text()).filter(is_drivers).map(Into::into));
    let nodes: Vec<String> =
        shared.mailboxes.keys().filter(|_| shared.drivers.zone_labels.len() > known).cloned().collect();
    drop(shared);
    nodes.iter().for_each(|node| register_node(fleet, node));
}

async fn label(api: Api, node: Target, keys: BTreeSet<String>) -> Result<(), ApiError> {
    let labels = api.send(&Request::get(&node)).await?.body["metadata"]["labels"].take();
    let lacking = keys.into_iter().filter(|key| labels[key].is_null());
    let lacking = json_object(lacking.map(|key| (key, labels[ZONE_LABEL].clone())));
    let request = Request::patch(&node, PatchType::Merge, &json!({ "metadata": { "labels": lacking } }));
    api.send(&request.managed_by("kubelet")).await.map(drop)
}

/// Lists the drivers in the node's CSINode, where the scheduler reads their limits. An entry that is there stays.
pub fn register_node(fleet: &Fleet, node: &str) {
    let (Drivers { on_nodes: drivers, zone_labels, .. }, node) = (fleet.shared.lock().drivers.clone(), node.to_owned());
    if !zone_labels.is_empty() {
        let target = NODE.named("", &node);
        fleet.retry(move |api| label(api, target.clone(), zone_labels.clone()));
    }
    if !drivers.is_empty() {
        fleet.retry(move |api| register(api, node.clone(), drivers.clone()));
    }
}

async fn register(api: Api, node: String, drivers: BTreeSet<String>) -> Result<(), ApiError> {
    let target = CSI_NODE.named("", &node);
    let (mut object, exists) = match api.send(&Request::get(&target)).await {
        Err(error) if error.code() == Some(404) => {
            let uid = api.send(&Request::get(&NODE.named("", &node))).await?.body["metadata"]["uid"].take();
            let owner = json!({ "apiVersion": "v1", "kind": "Node", "name": node, "uid": uid });
            (json!({ "metadata": { "name": node, "ownerReferences": [owner] } }), false)
        }
        reply => (reply?.body, true),
    };
    let mut entries = object["spec"]["drivers"].items().to_vec();
    for name in drivers {
        if !entries.iter().any(|entry| entry["name"] == name) {
            let limit = Driver::of(&name).attach_limit.map(|count| json!({ "count": count }));
            entries.push(json!({ "name": name, "nodeID": node, "allocatable": limit }));
        }
    }
    object["spec"]["drivers"] = entries.into();
    let request = if exists { Request::replace(&target, &object) } else { Request::create(&CSI_NODE, "", &object) };
    api.send(&request).await.map(drop)
}

async fn answer(api: Api, attachment: Object) -> Result<(), ApiError> {
    let target = VOLUME_ATTACHMENT.target(&attachment);
    // The UID keeps a late answer from reaching a later attachment of the same name.
    let metadata = |finalizers: Value| json!({ "metadata": { "uid": attachment.uid(), "finalizers": finalizers } });
    let patch = |finalizers| Request::patch(&target, PatchType::Merge, &metadata(finalizers));
    let is_held = attachment.finalizers().any(|finalizer| finalizer == FINALIZER);
    let (time, request) = match (is_held, attachment.is_terminating()) {
        (false, false) => (Duration::ZERO, patch(json!([FINALIZER]))),
        (true, true) => (DETACH_TIME, patch(Value::Null)),
        (true, false) if !attachment["status"]["attached"].is_true() => {
            let attached = json!({ "metadata": { "uid": attachment.uid() }, "status": { "attached": true } });
            (ATTACH_TIME, Request::patch_status(&target, PatchType::Merge, &attached))
        }
        _ => return Ok(()),
    };
    api.clock.sleep_until(api.clock.now() + time, Punctuality::Exact).await;
    match api.send(&request).await {
        Err(error) if error.code() != Some(409) => Err(error),
        _ => Ok(()),
    }
}
