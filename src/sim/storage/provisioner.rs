//! Making a volume for each PVC that waits for an external provisioner, and deleting it again.

use serde_json::{Value, json};

use super::{
    PROVISIONED_BY, SELECTED_NODE, attacher,
    driver::{Driver, Reach},
    set_source,
};
use crate::{
    cluster::{Api, ApiError, Request},
    k8s::{
        Json, Object,
        kind::{NODE, PV, PVC, STORAGE_CLASS},
        metadata::{HOSTNAME_LABEL, ZONE_LABEL},
    },
    sim::Fleet,
};

pub fn provision(fleet: &Fleet, claim: Object, exists: bool) {
    let provisioner = claim.annotations()["volume.kubernetes.io/storage-provisioner"].text().to_owned();
    // No external provisioner serves a PVC with a selector, which only a volume that exists can match.
    if exists
        && !provisioner.is_empty()
        && claim["spec"]["selector"].is_null()
        && claim["spec"]["volumeName"].is_null()
        && !claim.is_terminating()
    {
        fleet.retry(move |api| create_volume(api, claim.clone(), provisioner.clone()));
    }
}

async fn create_volume(api: Api, claim: Object, provisioner: String) -> Result<(), ApiError> {
    let spec = &claim["spec"];
    let class = api.send(&Request::get(&STORAGE_CLASS.named("", spec["storageClassName"].text()))).await?.body;
    let label = match Driver::of(&provisioner).reach_for(&class, &claim) {
        Reach::Node => Some(HOSTNAME_LABEL),
        Reach::Zone => Some(ZONE_LABEL),
        Reach::Anywhere => None,
    };
    let mut volume = json!({
        "metadata": { "name": format!("pvc-{}", claim.uid()), "annotations": { PROVISIONED_BY: provisioner } },
        "spec": {
            "capacity": { "storage": spec["resources"]["requests"]["storage"] },
            "accessModes": spec["accessModes"],
            "volumeMode": spec["volumeMode"],
            "storageClassName": spec["storageClassName"],
            "persistentVolumeReclaimPolicy": class["reclaimPolicy"],
            "claimRef": { "apiVersion": "v1", "kind": PVC.name, "namespace": claim.namespace(), "name": claim.name(), "uid": claim.uid() },
        },
    });
    if let Some(label) = label
        && let Some(value) = place_for(&api, &claim, &class, label).await?
    {
        let term = json!({ "matchExpressions": [{ "key": label, "operator": "In", "values": [value] }] });
        volume["spec"]["nodeAffinity"] = json!({ "required": { "nodeSelectorTerms": [term] } });
    }
    set_source(&mut volume);
    api.send(&Request::create(&PV, "", &volume)).await.map(drop)
}

/// `label` of the node that the scheduler chose; for a class that binds at once, of the first worker that it allows.
async fn place_for(api: &Api, claim: &Object, class: &Value, label: &str) -> Result<Option<String>, ApiError> {
    let value_of = |node: &Object| node.labels()[label].as_str().map(str::to_owned);
    if let Some(node) = claim.annotations()[SELECTED_NODE].as_str() {
        return Ok(value_of(&Object::new(api.send(&Request::get(&NODE.named("", node))).await?.body)));
    }
    let allowed = class["allowedTopologies"][0]["matchLabelExpressions"][0]["values"].items();
    let nodes = api.listing(&NODE, Request::list(&NODE, "")).await?.objects;
    let mut values = nodes.iter().filter(|node| !node.is_control_plane()).filter_map(value_of);
    let found = values.find(|value| allowed.is_empty() || allowed.iter().any(|listed| listed == value));
    Ok(found.or(allowed.first().map(|listed| listed.text().into())))
}

/// Also starts the driver of a volume, which may be one that a manifest brought.
pub fn reclaim_or_serve(fleet: &Fleet, volume: Object, exists: bool) {
    let terms = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"].items().iter();
    attacher::label_nodes(fleet, terms.flat_map(|term| term["matchExpressions"].items()));
    attacher::serve(fleet, volume["spec"]["csi"]["driver"].text(), true);
    let ours = exists && !volume.annotations()[PROVISIONED_BY].is_null() && !volume.is_terminating();
    if ours && volume.phase() == "Released" && volume["spec"]["persistentVolumeReclaimPolicy"] == "Delete" {
        let request = Request::delete(&PV.target(&volume), volume.uid(), None);
        fleet.send(request);
    }
}
