//! The events from which reports draw a timeline.

use std::collections::BTreeSet;

use super::{Mark, session::Session};
use crate::{
    base::Order,
    change::fault::Fault,
    event::{Event, NodeAtStart},
    k8s::{
        Json, Kind, Object,
        kind::{DAEMON_SET, DEPLOYMENT, NODE, POD, REPLICA_SET, STATEFUL_SET},
        metadata::ZONE_LABEL,
        pod, rollout,
        taint::Taint,
    },
};

/// The workloads whose pods are meant to stay ready.
static LASTING: [&Kind; 4] = [&DEPLOYMENT, &STATEFUL_SET, &DAEMON_SET, &REPLICA_SET];

/// The namespaces whose objects the timeline has been told of.
#[derive(Default)]
pub struct Timeline(BTreeSet<String>);

fn zone_of(node: &Object) -> Option<String> {
    node.labels()[ZONE_LABEL].as_str().map(Into::into)
}

fn node_summary(node: &Object) -> (String, bool, Vec<String>) {
    let taints = Taint::all_on(node).iter().map(ToString::to_string).collect();
    (node.condition("Ready")["status"].text().into(), node.is_cordoned(), taints)
}

/// What the timeline needs to know of a change to an object, if anything.
pub fn event(session: &Session, kind: &Kind, before: Option<&Object>, after: Option<&Object>) -> Option<Event> {
    let (object, view) = (after.or(before)?, session.view());
    let name = object.name().into();
    if *kind == NODE {
        let (ready, cordoned, taints) = after.map_or_else(|| ("Deleted".into(), false, vec![]), node_summary);
        let changed = before.map(node_summary) != after.map(node_summary);
        return changed.then(|| Event::Node { name, ready, cordoned, taints, zone: zone_of(object) });
    }
    if *kind == POD {
        let summary = |pod: &Object| (pod::state(pod), pod.node_name().to_owned());
        return (before.map(summary) != after.map(summary) && session.scope.concerns(&view, object)).then(|| {
            Event::Pod {
                namespace: object.namespace().into(),
                name,
                node: Some(object.node_name().to_owned()).filter(|node| !node.is_empty()),
                state: after.map_or("deleted", pod::state).into(),
                workload: view.workload_of(object).map(|(target, _)| target.relative_to(&session.namespace)),
            }
        });
    }
    let is_outermost = LASTING.contains(&kind) && object.controller()["kind"] != *DEPLOYMENT.name;
    let desired = |workload: &Object| rollout::desired_replicas(workload).unsigned_abs() as usize;
    (is_outermost && before.map(desired) != after.map(desired) && session.scope.concerns(&view, object)).then(|| {
        Event::Workload { name: kind.target(object).relative_to(&session.namespace), desired: after.map_or(0, desired) }
    })
}

impl Timeline {
    /// A namespace that the scenario has begun to write to may have workloads running in it already.
    pub fn catch_up_with_scope(&mut self, session: &Session) -> Vec<Event> {
        let mut events = vec![];
        for namespace in session.scope.namespaces().into_iter().chain(session.scope.allowed_namespaces().cloned()) {
            if !self.0.insert(namespace.clone()) {
                continue;
            }
            for kind in LASTING.into_iter().chain([&POD]) {
                let objects = session.view().in_namespace(kind, &namespace);
                events.extend(objects.iter().filter_map(|object| event(session, kind, None, Some(object))));
            }
        }
        events
    }
}

pub fn fault_event(fault: &Fault, active: bool) -> Event {
    Event::Fault {
        node: fault.target.host().map(Into::into),
        target: fault.target.as_node().is_none().then(|| fault.target.to_string()),
        fault: fault.kind.noun.into(),
        active,
        symptom: fault.symptom(),
    }
}

fn describe_node(session: &Session, node: &Object) -> NodeAtStart {
    let (ready, cordoned, taints) = node_summary(node);
    let alias = session.names().alias_of(node.name()).map(Into::into);
    NodeAtStart { name: node.name().into(), alias, zone: zone_of(node), ready, cordoned, taints }
}

/// Call this at the end of the run, when the nodes' aliases are known.
pub fn nodes_at_start(session: &Session) -> Vec<NodeAtStart> {
    let start = session.checkpoints.get(Mark::START).ok();
    start.iter().flat_map(|start| start.objects.get(&NODE)).flatten().map(|node| describe_node(session, node)).collect()
}

/// The first events of a timeline that starts now.
pub fn present_state(session: &Session) -> Vec<Event> {
    let nodes = session.view().all(&NODE);
    let mut events = vec![Event::Inventory(nodes.iter().map(|node| describe_node(session, node)).collect())];
    events.extend(Timeline::default().catch_up_with_scope(session));
    // Pods first, or each workload would seem to start with none.
    events.order_by_key(|event| matches!(event, Event::Workload { .. }));
    events
}
