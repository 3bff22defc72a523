//! Bringing a release's objects from one revision to the next.

use serde_json::{Value, json};

use super::release::Helm;
use crate::{
    action::{cluster::apply::apply, object::delete::lasting},
    base::Result,
    change::{ByHand, Change, Operation, Patch, Subject, Wording},
    cluster::{PatchType, manifest::Manifest},
    drill::Handle,
    event::Reach,
    k8s::{Json, Object, Target, kind::VALIDATING_WEBHOOKS, upgrade},
};

pub type Placed = Vec<(Target, Manifest)>;

/// Puts the manifests that name no namespace into the release's.
pub fn placed(helm: &Helm, manifests: Vec<Manifest>) -> Result<Placed> {
    let discovery = &helm.drill.session()?.discovery;
    let place = |mut manifest: Manifest| {
        let kind = discovery
            .exact(manifest.object["apiVersion"].text(), manifest.kind())
            .map_err(|error| manifest.locate(error))?;
        let metadata = &mut manifest.object["metadata"];
        if kind.namespaced && metadata.is_object() && (metadata["namespace"].is_null() || metadata["namespace"] == "") {
            metadata["namespace"] = json!(helm.namespace);
        }
        Ok((kind.named(metadata["namespace"].text(), metadata["name"].text()), manifest))
    };
    manifests.into_iter().map(place).collect()
}

/// Whether the scenario made the object, so that our own field manager has all its fields.
fn is_ours(helm: &Helm, target: &Target, object: &Object) -> Result<bool> {
    Ok(helm.drill.session()?.journal().removes(&Subject::exactly(target, object)))
}

/// Applies `new`, takes out the fields that only `old` has, and deletes the objects that only `old` has.
pub fn upgrade(helm: &Helm, old: &Placed, new: &Placed) -> Result<Vec<Handle>> {
    let (drill, api) = (helm.drill, &helm.drill.session()?.api);
    let (mut applied, mut patched) = (vec![], vec![]);
    for (target, manifest) in new {
        let before = old.iter().find(|(known, _)| known == target);
        match before.map(|(_, before)| api.get(target).map(|live| (before, live))).transpose()? {
            // Server-side apply removes only the fields that we applied ourselves.
            Some((before, Some(live))) if !is_ours(helm, target, &live)? => {
                patched.push((target, live, before, manifest))
            }
            _ => applied.push(manifest.clone()),
        }
    }
    let mut handles = apply(drill, applied)?;
    for (target, live, before, manifest) in patched {
        // A custom resource takes no strategic merge. The other kinds whose group has a dot do not need one.
        let is_strategic = !target.kind.group.contains('.') || target.kind.group == VALIDATING_WEBHOOKS.group;
        let style = if is_strategic { PatchType::Strategic } else { PatchType::Merge };
        let patch = Patch::Fixed(style, upgrade::patch(&before.object, &manifest.object, is_strategic));
        let operation = Operation::Edit(Subject::exactly(target, &live), patch);
        let change =
            Change { operation, reach: Reach::Objects, wording: Wording::new("upgrade", target, ByHand::Nothing) };
        drill
            .changes()
            .perform(&change)
            .map_err(|error| if error.kind.is_catchable() { manifest.locate(error) } else { error })?;
        handles.push(Handle::new(drill, target.clone()));
    }
    for (target, manifest) in old.iter().filter(|(target, _)| new.iter().all(|(kept, _)| kept != target)) {
        if let Some(live) = api.get(target)?.filter(|live| live.annotations()["helm.sh/resource-policy"] != "keep") {
            // On someone else's cluster, a copy of what we did not make would only hide its loss.
            let may_return = drill.session()?.backend.policy().is_none() || is_ours(helm, target, &live)?;
            delete(helm, target, &live, may_return.then(|| manifest.object.clone()))?;
        }
    }
    Ok(handles)
}

/// With `manifest`, a rollback makes the object again, as `helm rollback` does.
pub fn delete(helm: &Helm, target: &Target, object: &Object, manifest: Option<Value>) -> Result<()> {
    let operation = Operation::Delete { subject: Subject::exactly(target, object), grace_seconds: None, manifest };
    let wording = Wording::new("delete", target, ByHand::Nothing).lasting(lasting(target));
    helm.drill.changes().perform(&Change { operation, reach: Reach::Objects, wording }).map(drop)
}
