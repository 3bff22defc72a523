//! What is noticed about every event: the timeline, and runaway workloads.

use std::{
    collections::{BTreeSet, HashMap, VecDeque},
    time::Duration,
};

use super::{Drill, live::Live};
use crate::{
    base::{Error, Result},
    event::{Event, NodeAtStart},
    k8s::{
        Json, Kind, Object,
        kind::{DAEMON_SET, DEPLOYMENT, NODE, POD, REPLICA_SET, STATEFUL_SET},
        metadata::ZONE_LABEL,
        pod, rollout,
        taint::Taint,
    },
    sim::failure::Fault,
};

/// A workload may create this many pods beyond three times its size within the window.
const CEILING: usize = 1000;
const WINDOW: Duration = Duration::from_secs(300);
/// A loop keeps the clock at its real rate, so a slow machine would never fill the window. Only a pause moves it on.
const PAUSE: Duration = Duration::from_secs(5);

/// The workloads whose pods are meant to stay ready.
static LASTING: [&Kind; 4] = [&DEPLOYMENT, &STATEFUL_SET, &DAEMON_SET, &REPLICA_SET];

#[derive(Default)]
pub struct Observed {
    /// When each workload, by UID, created its recent pods.
    creations: HashMap<String, VecDeque<Duration>>,
    /// The namespaces and the faults that the timeline knows of.
    namespaces: BTreeSet<String>,
    faults: BTreeSet<(String, Fault)>,
}

fn node_summary(node: &Object) -> (String, bool, Vec<String>) {
    let taints = Taint::all_on(node).iter().map(ToString::to_string).collect();
    (node.condition("Ready")["status"].text().into(), node.is_cordoned(), taints)
}

/// What the timeline needs to know of a change to an object, if anything.
fn timeline_event(live: &Live, kind: &Kind, before: Option<&Object>, after: Option<&Object>) -> Option<Event> {
    let (object, view) = (after.or(before)?, live.view());
    let name = object.name().into();
    if *kind == NODE {
        let (ready, cordoned, taints) = after.map_or_else(|| ("Deleted".into(), false, vec![]), node_summary);
        let changed = before.map(node_summary) != after.map(node_summary);
        return changed.then_some(Event::Node { name, ready, cordoned, taints });
    }
    if *kind == POD {
        let summary = |pod: &Object| (pod::state(pod), pod.node_name().to_owned());
        return (before.map(summary) != after.map(summary) && live.concerns(&view, object)).then(|| Event::Pod {
            namespace: object.namespace().into(),
            name,
            node: Some(object.node_name().to_owned()).filter(|node| !node.is_empty()),
            state: after.map_or("deleted", pod::state).into(),
            workload: view.workload_of(object).map(|(target, _)| target.relative_to(&live.namespace)),
        });
    }
    let is_outermost = LASTING.contains(&kind) && object.controller()["kind"] != *DEPLOYMENT.name;
    let desired = |workload: &Object| rollout::desired_replicas(workload).unsigned_abs() as usize;
    (is_outermost && before.map(desired) != after.map(desired) && live.concerns(&view, object)).then(|| {
        Event::Workload { name: kind.target(object).relative_to(&live.namespace), desired: after.map_or(0, desired) }
    })
}

impl Drill {
    /// `before` is absent for a new object, `after` for a deleted one.
    pub(super) fn observe(
        &self,
        live: &Live,
        kind: &Kind,
        before: Option<&Object>,
        after: Option<&Object>,
    ) -> Result<()> {
        before.into_iter().chain(after).for_each(|object| self.note_secrets_in(kind, object));
        live.pace.lock().observe(&live.view(), kind, before, after, live.api.clock.now());
        if let Some(pod) = after.or(before).filter(|_| *kind == POD && live.backend.policy().is_some()) {
            live.note_pod(before.filter(|_| after.is_some()), pod);
        }
        if self.state().finishing {
            return Ok(());
        }
        live.doubts.lock().observe(kind, before, after);
        let has_arrived = |pod: &&Object| pod.node_name() != before.map_or("", Object::node_name);
        if let Some(pod) = after.filter(|_| *kind == POD && live.backend.fleet().is_some()).filter(has_arrived) {
            live.note_needs(pod);
        }
        timeline_event(live, kind, before, after).into_iter().for_each(|event| self.emit(event));
        match after.filter(|pod| *kind == POD && before.is_none() && live.covers(&live.view(), pod)) {
            Some(pod) => self.count_creation(live, pod),
            None => Ok(()),
        }
    }

    /// A namespace that the scenario has begun to write to may have workloads running in it already.
    pub(super) fn observe_scope(&self, live: &Live) {
        let mut scope = live.scope.lock().clone();
        scope.extend(live.allowed_namespaces().cloned());
        let known = std::mem::replace(&mut live.observed.lock().namespaces, scope.clone());
        for namespace in scope.difference(&known) {
            for kind in LASTING.into_iter().chain([&POD]) {
                let objects = live.view().in_namespace(kind, namespace);
                let events = objects.iter().filter_map(|object| timeline_event(live, kind, None, Some(object)));
                events.for_each(|event| self.emit(event));
            }
        }
    }

    /// Whether a fault ended through `heal` or a rollback, the journal knows.
    pub(super) fn observe_faults(&self, live: &Live) {
        let now = live.journal.lock().faults.clone();
        let before = std::mem::replace(&mut live.observed.lock().faults, now.clone());
        for entry @ (node, fault) in now.symmetric_difference(&before).filter(|_| !self.state().finishing) {
            self.emit(Event::Fault { node: node.clone(), fault: fault.to_string(), active: now.contains(entry) });
        }
    }

    /// Tells what is known only at the end, and readies `errors` for being told.
    pub(super) fn close_record(&self, errors: &mut [Error]) {
        if let Some(live) = self.0.live.get() {
            let nodes = live.baselines.lock().first().and_then(|start| start.objects.get(&NODE).cloned());
            let describe = |node: &Object| {
                let (ready, cordoned, taints) = node_summary(node);
                let alias = live.names.lock().alias_of(node.name()).map(Into::into);
                let zone = node.labels()[ZONE_LABEL].as_str().map(Into::into);
                NodeAtStart { name: node.name().into(), alias, zone, ready, cordoned, taints }
            };
            self.emit(Event::Inventory(nodes.iter().flatten().map(describe).collect()));
        }
        let secrets = self.secrets().clone();
        if !secrets.is_empty() {
            errors.iter_mut().for_each(|error| secrets.hide_in_error(error));
            self.emit(Event::Secrets(secrets));
        }
    }

    fn count_creation(&self, live: &Live, pod: &Object) -> Result<()> {
        let Some((target, workload)) = live.view().workload_of(pod) else { return Ok(()) };
        let (now, mut observed) = (self.now(), live.observed.lock());
        let recent = observed.creations.entry(workload.uid().into()).or_default();
        if recent.back().is_some_and(|last| *last + PAUSE < now) {
            while recent.pop_front_if(|created| *created + WINDOW < now).is_some() {}
        }
        recent.push_back(now);
        let size = rollout::desired_replicas(&workload).max(workload["spec"]["completions"].int());
        if recent.len() <= CEILING + 3 * size.unsigned_abs() as usize {
            return Ok(());
        }
        Err(Error::violation(format!("{} created {} pods, one after another", target.relative_to(&live.namespace), recent.len()))
            .help("its pods are refused or evicted as fast as they are made; look for a nodeName that points at a tainted or full node"))
    }
}
