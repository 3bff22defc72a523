//! Putting each captured pod where it was.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::builder::Builder;
use crate::{
    base::Result,
    cluster::Request,
    k8s::{
        Json, Object, Target,
        kind::{NAMESPACE, POD, REPLICATION_CONTROLLER},
        selector::Selector,
    },
    spec::capture::{self, Capture, POD_OWNERS, address},
};

const GRACE_SECONDS: i64 = 30;

/// The pods that a controller other than their own would adopt, because its selector matches them too.
pub fn contested(capture: &Capture) -> HashSet<Target> {
    let mut selectors = HashMap::<&str, Vec<(Target, Selector)>>::new();
    for kind in POD_OWNERS {
        for workload in capture.all(kind) {
            let written = &workload["spec"]["selector"];
            let is_plain = *kind == REPLICATION_CONTROLLER;
            let selector = if is_plain { Some(Selector::from_labels(written)) } else { Selector::from_api(written) };
            selectors
                .entry(workload.namespace())
                .or_default()
                .extend(selector.map(|selector| (address(workload), selector)));
        }
    }
    let is_contested = |pod: &&Object| {
        let (owner, mut near) = (capture::owner(pod), selectors.get(pod.namespace()).into_iter().flatten());
        near.any(|(workload, selector)| selector.matches(pod.labels()) && Some(workload) != owner.as_ref())
    };
    capture.all(&POD).filter(is_contested).map(address).collect()
}

/// Creates the pods that were on a node, and waits until their kubelets have taken them on.
pub fn place(builder: &Builder, contested: &HashSet<Target>) -> Result<()> {
    let bound = || builder.capture.all(&POD).filter(|pod| !pod.node_name().is_empty());
    create(builder, bound(), contested)?;
    builder.settle(|| {
        let current = builder.current(&POD)?;
        let has_started = |pod: &Target| current.get(pod).is_some_and(|pod| pod["status"]["startTime"].is_string());
        let late = bound().map(address).filter(|pod| !has_started(pod));
        Ok(late.map(|pod| format!("{} has not started", pod.relative_to(""))).collect())
    })
}

/// Recreates the Terminating and unscheduled pods. Call it only once the nodes are in their captured state.
pub fn add_the_stuck(builder: &Builder, contested: &HashSet<Target>) -> Result<()> {
    let terminating = builder.capture.all(&POD).filter(|pod| pod.is_terminating()).map(address);
    builder
        .send(terminating.map(|pod| (pod.clone(), Request::delete(&pod, &builder.uid(&pod), Some(GRACE_SECONDS)))))?;
    let unbound: Vec<&Object> = builder.capture.all(&POD).filter(|pod| pod.node_name().is_empty()).collect();
    if unbound.is_empty() {
        return Ok(());
    }
    // The scheduler must know of every taint and pod before it looks for room.
    builder.pause(std::time::Duration::from_secs(2))?;
    create(builder, unbound, contested)
}

fn create<'a>(
    builder: &Builder,
    pods: impl IntoIterator<Item = &'a Object>,
    contested: &HashSet<Target>,
) -> Result<()> {
    builder.create(pods, |pod, value| {
        // Make the Namespace a placeholder owner, so that no controller adopts the pod.
        if contested.contains(&address(pod)) {
            value["metadata"]["ownerReferences"] = builder.controlled_by(&NAMESPACE.named("", pod.namespace()));
        }
        forget_merged_keys(&mut value["spec"]);
    })
}

/// The server merges a new pod's `matchLabelKeys` into the selector beside them, and refuses to do it twice.
fn forget_merged_keys(part: &mut Value) {
    match part {
        Value::Array(items) => items.iter_mut().for_each(forget_merged_keys),
        Value::Object(fields) => {
            let merged = fields.get("labelSelector").map_or(json!([]), |selector| selector["matchExpressions"].clone());
            for (name, field) in fields {
                match (name.as_str(), field) {
                    ("matchLabelKeys" | "mismatchLabelKeys", Value::Array(keys)) => {
                        keys.retain(|key| merged.items().iter().all(|expression| expression["key"] != *key));
                    }
                    (_, field) => forget_merged_keys(field),
                }
            }
        }
        _ => {}
    }
}
