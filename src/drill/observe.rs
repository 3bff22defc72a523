//! What is noticed about every event: the timeline, and runaway workloads.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use super::{Drill, live::Live};
use crate::{
    clock::lock,
    model::{
        Error, Json, Kind, Object, Result,
        event::Event,
        kind::{NODE, POD},
        pod, rollout,
        taint::Taint,
    },
};

/// A workload may create this many pods beyond three times its size within the window.
const CEILING: usize = 1000;
const WINDOW: Duration = Duration::from_secs(300);

/// When each workload, by UID, created its recent pods.
#[derive(Default)]
pub struct Churn(HashMap<String, VecDeque<Duration>>);

fn node_summary(node: &Object) -> (String, bool, Vec<String>) {
    let taints = Taint::all_on(node).iter().map(ToString::to_string).collect();
    (node.condition("Ready")["status"].text().into(), node.is_cordoned(), taints)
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
        let Some(object) = after.or(before).filter(|_| !self.state().finishing) else { return Ok(()) };
        if *kind == NODE && before.map(node_summary) != after.map(node_summary) {
            let (ready, cordoned, taints) = after.map_or_else(|| ("Deleted".into(), false, vec![]), node_summary);
            self.emit(Event::Node { name: object.name().into(), ready, cordoned, taints });
        }
        if *kind != POD || !live.covers(&live.view(), object) {
            return Ok(());
        }
        let summary = |pod: &Object| (pod::state(pod), pod.node_name().to_owned());
        if before.map(summary) != after.map(summary) {
            self.emit(Event::Pod {
                namespace: object.namespace().into(),
                name: object.name().into(),
                node: Some(object.node_name().to_owned()).filter(|node| !node.is_empty()),
                state: after.map_or("deleted", pod::state).into(),
            });
        }
        if before.is_none() { self.count_creation(live, object) } else { Ok(()) }
    }

    fn count_creation(&self, live: &Live, pod: &Object) -> Result<()> {
        let Some((target, workload)) = live.view().workload_of(pod) else { return Ok(()) };
        let (now, mut churn) = (self.now(), lock(&live.churn));
        let recent = churn.0.entry(workload.uid().into()).or_default();
        recent.push_back(now);
        while recent.pop_front_if(|created| *created + WINDOW < now).is_some() {}
        let size = rollout::desired_replicas(&workload).max(workload["spec"]["completions"].int());
        if recent.len() <= CEILING + 3 * size.unsigned_abs() as usize {
            return Ok(());
        }
        Err(Error::violation(format!("{} created {} pods within five minutes", target.relative_to(&live.namespace), recent.len()))
            .help("its pods are refused or evicted as fast as they are made; look for a nodeName that points at a tainted or full node"))
    }
}
