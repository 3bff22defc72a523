//! The events that a kubelet records about a pod.

use serde_json::json;

use crate::{
    cluster::{Api, Request},
    k8s::{Json, Object, kind::EVENT},
    sim::stamp,
};

/// A severity, a reason and a message.
pub type Event = (&'static str, String, String);

/// Those for the step from one status to the next.
pub fn between(before: &Object, after: &Object) -> Vec<Event> {
    let mut events = vec![];
    if let Some(reason) = after["status"]["reason"].as_str().filter(|reason| before["status"]["reason"] != *reason) {
        let message = after["status"]["message"].text().trim_start_matches("Pod was rejected: ");
        events.push(("Warning", reason.into(), message.into()));
    }
    for list in ["initContainerStatuses", "containerStatuses"] {
        for (index, container) in after["status"][list].items().iter().enumerate() {
            let (name, state, old) =
                (container["name"].text(), &container["state"], &before["status"][list][index]["state"]);
            let message = state["waiting"]["message"].text().to_owned();
            events.push(match state["waiting"]["reason"].text() {
                _ if state == old => continue,
                "ErrImagePull" => ("Warning", "Failed".into(), message),
                "CreateContainerConfigError" => ("Warning", "Failed".into(), format!("Error: {message}")),
                "ErrImageNeverPull" => ("Warning", "ErrImageNeverPull".into(), message),
                "ImagePullBackOff" => ("Normal", "BackOff".into(), message),
                "CrashLoopBackOff" => {
                    ("Warning", "BackOff".into(), format!("Back-off restarting failed container {name}"))
                }
                _ if state["running"].is_object() => ("Normal", "Started".into(), format!("Started container {name}")),
                _ if old["running"].is_object() && after.is_terminating() => {
                    ("Normal", "Killing".into(), format!("Stopping container {name}"))
                }
                _ => continue,
            });
        }
    }
    events
}

pub async fn record(api: &Api, pod: &Object, events: Vec<Event>) {
    for (severity, reason, message) in events {
        let now = stamp(&api.clock, api.clock.now());
        let event = json!({
            "metadata": { "generateName": "kubelet-" },
            "involvedObject": { "apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid() },
            "source": { "component": "kubelet", "host": pod.node_name() },
            "type": severity, "reason": reason, "message": message,
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        // Events are best effort for a real kubelet too; a terminating namespace refuses them.
        let _ = api.send(&Request::create(&EVENT, pod.namespace(), &event)).await;
    }
}
