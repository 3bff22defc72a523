//! Edits to an existing object, with kubectl's rules for each.

use serde_json::{Value, json};

use super::history;
use crate::{
    base::{Error, Result},
    cluster::{Api, PatchType},
    k8s::{
        Json, Object,
        metadata::{MetadataEdit, Section},
        taint::{Taint, TaintPattern},
    },
};

const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

#[derive(Clone, Debug)]
pub enum Edit {
    Metadata {
        edit: MetadataEdit,
        overwrite: bool,
    },
    Taint {
        taint: Taint,
        overwrite: bool,
    },
    Untaint(TaintPattern),
    Cordon(bool),
    Patch(PatchType, Value),
    Scale(i64),
    SetImage {
        container: String,
        image: String,
    },
    Restart,
    /// Revision 0 is the one before the current one.
    RolloutUndo(i64),
}

impl Edit {
    /// The patch that makes this edit to `current`.
    pub(super) fn patch(&self, current: &Object, api: &Api) -> Result<(PatchType, Value)> {
        let merge = |patch| (PatchType::Merge, patch);
        Ok(match self {
            Self::Metadata { edit, overwrite } => merge(metadata(current, edit, *overwrite)?),
            Self::Taint { taint, overwrite } => merge(add_taint(current, taint, *overwrite)?),
            Self::Untaint(pattern) => merge(remove_taints(current, pattern)?),
            Self::Cordon(cordoned) => merge(json!({ "spec": { "unschedulable": cordoned.then_some(true) } })),
            Self::Patch(style, patch) => (*style, patch.clone()),
            Self::Scale(replicas) => merge(json!({ "spec": { "replicas": replicas } })),
            Self::SetImage { container, image } => (PatchType::Strategic, set_image(current, container, image)?),
            Self::Restart => merge(restart(current, api)?),
            Self::RolloutUndo(revision) => history::undo_patch(current, *revision, api)?,
        })
    }
}

fn needs_overwrite(message: String) -> Error {
    Error::refused(message).help("pass #{ overwrite: true } to replace it")
}

fn metadata(current: &Object, edit: &MetadataEdit, overwrite: bool) -> Result<Value> {
    let field = edit.section.field();
    let free = overwrite || (edit.section == Section::Annotations && edit.key == "kubernetes.io/change-cause");
    match (current["metadata"][field][&edit.key].as_str(), &edit.value) {
        (Some(old), Some(new)) if old != new && !free => {
            Err(needs_overwrite(format!("'{}' already has a value ({old})", edit.key)))
        }
        _ => Ok(json!({ "metadata": { field: { &edit.key: edit.value } } })),
    }
}

/// The node's taints that `doomed` does not pick, and how many it does.
fn taints_without(node: &Object, doomed: impl Fn(&Taint) -> bool) -> (Vec<Value>, usize) {
    let all = node["spec"]["taints"].items();
    let kept: Vec<Value> = all.iter().filter(|taint| !doomed(&Taint::from_json(taint))).cloned().collect();
    let removed = all.len() - kept.len();
    (kept, removed)
}

fn add_taint(node: &Object, taint: &Taint, overwrite: bool) -> Result<Value> {
    let (mut taints, replaced) = taints_without(node, |own| own.identity() == taint.identity());
    if replaced > 0 && !overwrite {
        return Err(needs_overwrite(format!("the node already has a {} taint with the same effect", taint.key)));
    }
    taints.insert(0, taint.to_json());
    Ok(json!({ "spec": { "taints": taints } }))
}

fn remove_taints(node: &Object, pattern: &TaintPattern) -> Result<Value> {
    match taints_without(node, |own| pattern.matches(own)) {
        (_, 0) => {
            let present = Taint::all_on(node).iter().map(ToString::to_string).collect();
            Err(Error::refused(format!("taint \"{pattern}\" not found")).detail("its taints", present))
        }
        (taints, _) => Ok(json!({ "spec": { "taints": taints } })),
    }
}

fn set_image(workload: &Object, container: &str, image: &str) -> Result<Value> {
    let spec = &workload["spec"]["template"]["spec"];
    let mut patch = json!({});
    for list in ["containers", "initContainers"] {
        let chosen = spec[list].items().iter().filter(|own| container == "*" || own["name"] == container);
        let chosen: Vec<Value> = chosen.map(|own| json!({ "name": own["name"], "image": image })).collect();
        if !chosen.is_empty() {
            // Without the order, a strategic patch may move the patched container.
            let order: Vec<Value> = spec[list].items().iter().map(|own| json!({ "name": own["name"] })).collect();
            patch[format!("$setElementOrder/{list}")] = json!(order);
            patch[list] = json!(chosen);
        }
    }
    if patch == json!({}) {
        let names = spec["containers"].items().iter().map(|own| own["name"].text());
        return Err(Error::refused(format!("unable to find container named {container:?}")).suggest(container, names));
    }
    Ok(json!({ "spec": { "template": { "spec": patch } } }))
}

fn restart(workload: &Object, api: &Api) -> Result<Value> {
    if workload["spec"]["paused"].is_true() {
        return Err(Error::refused("can't restart paused deployment"));
    }
    let now = api.clock.timestamp(api.clock.now());
    let mut stamp = format!("{now:.0}");
    // With kubectl's whole seconds, a second restart within one would change nothing.
    if workload["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT]
        .text()
        .starts_with(stamp.trim_end_matches('Z'))
    {
        stamp = now.to_string();
    }
    Ok(json!({ "spec": { "template": { "metadata": { "annotations": { RESTARTED_AT: stamp } } } } }))
}
