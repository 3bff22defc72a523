//! What the cluster looked like when a scenario failed.

use std::{collections::HashSet, time::Duration};

use crate::{
    base::{Error, ErrorKind, Order, error::Cause, text},
    drill::{autoscaler, handle::event_time, session::Session},
    k8s::{
        Json, Object, explain,
        kind::{EVENT, NODE, POD},
        pod,
    },
};

const MOST_EVENTS: usize = 8;
const MOST_PODS: usize = 3;
const MOST_NODES: usize = 12;
/// Events that every healthy pod and node has.
const ROUTINE: [&str; 8] =
    ["Scheduled", "Pulling", "Pulled", "Created", "Started", "SuccessfulCreate", "RegisteredNode", "Starting"];

/// Adds the evidence that a person would look for next.
pub fn diagnosed(session: Option<&Session>, mut error: Error) -> Error {
    let Some(session) = session else { return error };
    if error.kind == ErrorKind::Cluster {
        // A dying process drops its connections a moment before it can be seen to be dead.
        std::thread::sleep(Duration::from_millis(200));
    }
    if !matches!(error.kind, ErrorKind::Assertion | ErrorKind::Refused | ErrorKind::Violation)
        || error.cause.as_deref() == Some(&Cause::EarlierEpisode)
    {
        return error;
    }
    let pods: Vec<Object> = {
        let view = session.view();
        view.all(&POD).into_iter().filter(|pod| session.scope.covers(&view, pod)).collect()
    };
    // Explain one pod per owner, since its siblings are Pending for the same reason.
    let mut owners = HashSet::new();
    let pending = pods
        .iter()
        .filter(|pod| pod.is_pending() && owners.insert(pod.controller()["uid"].as_str().unwrap_or(pod.uid())));
    for pod in pending.take(MOST_PODS) {
        error = error.detail(
            format!("why {} is Pending", POD.target(pod).relative_to(&session.namespace)),
            why_pending(session, pod),
        );
    }
    error.detail("latest events", latest_events(session))
}

fn why_pending(session: &Session, pod: &Object) -> Vec<String> {
    if !pod.node_name().is_empty() {
        return vec![format!("it is on {}: {}", pod.node_name(), pod::reason(pod).unwrap_or("not started yet"))];
    }
    let mut verdicts = session.explain(pod).unwrap_or_default();
    let hidden = verdicts.len().saturating_sub(MOST_NODES);
    verdicts.truncate(MOST_NODES);
    let mut lines = explain::lines(pod, &verdicts);
    if hidden > 0 {
        lines.insert(verdicts.len(), format!("… and {} more", text::count(hidden, "node")));
    }
    lines.extend(autoscaler::explain(session, pod).unwrap_or_default());
    lines
}

fn latest_events(session: &Session) -> Vec<String> {
    let mut events = session.api.list(&EVENT, "").unwrap_or_default();
    let view = session.view();
    events.retain(|event| {
        (event["involvedObject"]["kind"] == *NODE.name || session.scope.covers(&view, event))
            && !ROUTINE.contains(&event["reason"].text())
    });
    events.order_by_key(event_time);
    let line = |event: &Object| {
        let about = &event["involvedObject"];
        let (kind, name) = (about["kind"].text().to_lowercase(), about["name"].text());
        format!("{kind}/{name} {}: {}", event["reason"].text(), text::shorten(event["message"].text(), 200))
    };
    events[events.len().saturating_sub(MOST_EVENTS)..].iter().map(line).collect()
}
