//! A simulated provisioner, whose volumes can be reached only from the zone that they were made in.

use std::time::Duration;

use serde_json::{Value, json};

use super::Fleet;
use crate::{
    base::Result,
    clock::Punctuality,
    cluster::{Api, ApiError, Request, watch},
    k8s::{
        Json, Object,
        kind::{NODE, PV, PVC, STORAGE_CLASS},
        metadata::ZONE_LABEL,
    },
};

/// The provisioner of the default StorageClass.
pub const PROVISIONER: &str = "kubedrill/simulated";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";
const RETRY_DELAY: Duration = Duration::from_secs(1);

/// No volume plugin knows this driver, so the controller manager touches no real storage.
pub fn volume_source() -> Value {
    json!({ "driver": "kubedrill/simulated" })
}

impl Fleet {
    pub fn add_default_storage_class(&self) -> Result<()> {
        let class = json!({
            "metadata": { "name": "standard", "annotations": { "storageclass.kubernetes.io/is-default-class": "true" } },
            "provisioner": PROVISIONER,
            "volumeBindingMode": "WaitForFirstConsumer",
        });
        self.api.call(&Request::create(&STORAGE_CLASS, "", &class))?;
        Ok(())
    }
}

pub fn start(fleet: &Fleet) -> Result<()> {
    for kind in [&PVC, &PV] {
        let owned = fleet.clone();
        watch::start(&fleet.api, kind, move |update| {
            if let Some((object, true)) = owned.change_in(update) {
                owned.api.runtime.spawn(reconcile(owned.api.clone(), object));
            }
        })?;
    }
    Ok(())
}

async fn reconcile(api: Api, object: Object) {
    loop {
        let result =
            if object["kind"] == *PVC.name { provision(&api, &object).await } else { reclaim(&api, &object).await };
        match result {
            Err(error) if !error.is_definite() => {
                api.clock.sleep_until(api.clock.now() + RETRY_DELAY, Punctuality::Loose).await
            }
            _ => return,
        }
    }
}

/// Stands in for whichever external provisioner the PVC's StorageClass names.
async fn provision(api: &Api, claim: &Object) -> Result<(), ApiError> {
    let spec = &claim["spec"];
    let provisioner = &claim.annotations()["volume.kubernetes.io/storage-provisioner"];
    if provisioner.is_null() || !spec["volumeName"].is_null() || claim.is_terminating() {
        return Ok(());
    }
    let class = api.send(&Request::get(&STORAGE_CLASS.named("", spec["storageClassName"].text()))).await?.body;
    let name = format!("pvc-{}", claim.uid());
    let affinity = zone_for(api, claim, &class).await?.map(|zone| {
        json!({ "required": { "nodeSelectorTerms": [{ "matchExpressions": [{ "key": ZONE_LABEL, "operator": "In", "values": [zone] }] }] } })
    });
    let volume = json!({
        "metadata": { "name": name, "annotations": { PROVISIONED_BY: provisioner } },
        "spec": {
            "capacity": { "storage": spec["resources"]["requests"]["storage"] },
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "claimRef": { "apiVersion": "v1", "kind": PVC.name, "namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid() },
            "flexVolume": volume_source(),
            "nodeAffinity": affinity,
        },
    });
    api.send(&Request::create(&PV, "", &volume)).await.map(drop)
}

/// The zone of the node that the scheduler chose; for a class that binds at once, the first allowed zone.
async fn zone_for(api: &Api, claim: &Object, class: &Value) -> Result<Option<String>, ApiError> {
    let zone_of = |node: &Object| node.labels()[ZONE_LABEL].as_str().map(str::to_owned);
    if let Some(node) = claim.annotations()["volume.kubernetes.io/selected-node"].as_str() {
        return Ok(zone_of(&Object::new(api.send(&Request::get(&NODE.named("", node))).await?.body)));
    }
    let allowed = class["allowedTopologies"][0]["matchLabelExpressions"][0]["values"].items();
    let nodes = api.listing(&NODE, Request::list(&NODE, "")).await?.objects;
    Ok(nodes.iter().filter_map(zone_of).find(|zone| allowed.is_empty() || allowed.iter().any(|listed| listed == zone)))
}

async fn reclaim(api: &Api, volume: &Object) -> Result<(), ApiError> {
    let ours = !volume.annotations()[PROVISIONED_BY].is_null() && !volume.is_terminating();
    if ours && volume.phase() == "Released" && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete" {
        api.send(&Request::delete(&PV.target(volume), volume.uid(), None)).await?;
    }
    Ok(())
}
