//! What handles tell beyond the fields of their own object.

use std::collections::{BTreeMap, BTreeSet};

use super::pin;
use crate::{
    base::{Error, Order, Result},
    cluster::{PodCounts, View},
    drill::autoscaler,
    drill::{Handle, activity::Activity, changes::NOTICE_TIMEOUT, session::Session},
    k8s::{
        Json, Object, explain,
        kind::{DEPLOYMENT, EVENT, NODE, PDB, POD, REVISION, SERVICE, WORKLOADS},
        pod, quantity,
        rollout::{self, Rollout},
        selector,
    },
};

/// When an event last happened, in a form that sorts.
pub fn event_time(event: &Object) -> (String, u64) {
    let times = [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
    (times.iter().find_map(|time| time.as_str()).unwrap_or_default().chars().take(19).collect(), event.version())
}

/// The pods of a node, a Service, a workload or a custom resource.
fn pods_behind(session: &Session, view: &View, object: &Object) -> Vec<Object> {
    match object["kind"].text() {
        "Node" => {
            view.on_node(&POD, object.name()).into_iter().filter(|pod| session.scope.lists(view, &POD, pod)).collect()
        }
        "Service" => {
            let names = view.ready_endpoints(object).into_iter().flatten();
            names.filter_map(|name| view.get(&POD.named(object.namespace(), &name))).collect()
        }
        kind if WORKLOADS.iter().any(|workload| workload.name == kind) => view.pods_of(object),
        _ => {
            let workloads = WORKLOADS.iter().flat_map(|kind| view.owned_by(kind, object));
            workloads.flat_map(|workload| view.pods_of(&workload)).chain(view.owned_by(&POD, object)).collect()
        }
    }
}

/// A label that no node has is taken for a typo: any spread over it would be even.
pub(super) fn unknown_label(view: &View, label: &str) -> Error {
    let nodes = view.all(&NODE);
    let known: BTreeSet<&str> = nodes.iter().flat_map(|node| node.labels().entries()).map(|(key, _)| &**key).collect();
    Error::usage(format!("no worker has the label {label:?}")).suggest(label, known)
}

impl Handle {
    /// False once the object is deleted.
    pub fn is_ready(&self) -> Result<bool> {
        let slot = self.slot()?.ok_or_else(|| self.missing())?;
        Ok(slot.exists() && slot.object().is_ready())
    }

    /// Oldest first. Some controllers leave the UID out, so those events are matched by name.
    pub fn events(&self) -> Result<Vec<Object>> {
        self.drill.session()?.watch(&EVENT)?;
        self.look(|_, view, object| {
            let mut events = view.all(&EVENT);
            events.retain(|event| {
                let about = &event["involvedObject"];
                (about["kind"].text(), about["namespace"].text(), about["name"].text())
                    == (&self.kind().name, object.namespace(), object.name())
                    && ["", object.uid(), object.name()].contains(&about["uid"].text())
            });
            events.order_by_key(event_time);
            events
        })
    }

    /// The Services, workloads and PDBs whose selectors match this pod, or this workload's template.
    pub fn selected_by(&self) -> Result<Vec<Self>> {
        self.look(|_, view, object| {
            let labels = if self.kind().is_workload() {
                &object["spec"]["template"]["metadata"]["labels"]
            } else {
                object.labels()
            };
            let subject =
                Object::new(serde_json::json!({ "metadata": { "namespace": object.namespace(), "labels": labels } }));
            let kinds = [&SERVICE, &PDB]
                .into_iter()
                .chain(WORKLOADS)
                .filter(|_| *self.kind() == POD || self.kind().is_workload());
            let selects = |owner: &Object| {
                owner.uid() != object.uid() && view.workload_of(owner).is_none() && selector::selects(owner, &subject)
            };
            let of_kind = |kind| {
                pin(
                    &self.drill,
                    view,
                    kind,
                    view.in_namespace(kind, object.namespace()).into_iter().filter(selects).collect(),
                )
            };
            let mut owners: Vec<Self> = kinds.flat_map(of_kind).collect();
            owners.order_by(|a, b| a.name().cmp(b.name()));
            owners
        })
    }

    pub fn pods(&self) -> Result<Vec<Self>> {
        self.look(|session, view, object| pin(&self.drill, view, &POD, pods_behind(session, view, object)))
            .map(|pods| self.led_to(pods))
    }

    pub fn pod_counts(&self) -> Result<PodCounts> {
        self.look(|_, view, workload| view.pod_counts(workload))
    }

    /// See [`Breakage::works`](crate::drill::Breakage::works).
    pub fn is_working(&self) -> Result<bool> {
        Ok(self.is_ready()? && self.look(|session, _, pod| session.breakage().works(pod))?)
    }

    pub fn working_pods(&self) -> Result<usize> {
        self.look(|session, view, workload| {
            view.pods_of(workload).iter().filter(|pod| session.breakage().works(pod)).count()
        })
    }

    pub fn all_pods(&self) -> Result<Vec<Self>> {
        self.look(|_, view, node| pin(&self.drill, view, &POD, view.on_node(&POD, node.name())))
            .map(|pods| self.led_to(pods))
    }

    pub fn pool(&self) -> Result<Option<String>> {
        self.look(|session, _, node| session.names().pool(node.name()).map(Into::into))
    }

    pub fn alias(&self, alias: &str) -> Result<()> {
        self.drill.announce(Activity::Aliased(self));
        self.look(|session, _, node| session.names().alias(node.name(), alias))?
    }

    /// What the node's pods request, as a fraction of what it can give.
    pub fn requested(&self, resource: &str) -> Result<f64> {
        self.look(|_, view, node| {
            let allocatable = quantity::resources(&node["status"]["allocatable"]);
            let Some(&capacity) = allocatable.get(resource).filter(|amount| **amount > 0) else {
                return Err(Error::usage(format!("{self} has no {resource}"))
                    .suggest(resource, allocatable.keys().map(String::as_str)));
            };
            let requested = pod::Occupancy::of(&view.on_node(&POD, node.name()))
                .requests
                .get(resource)
                .copied()
                .unwrap_or_default();
            Ok(requested as f64 / capacity as f64)
        })?
    }

    /// The pod's node; `None` while it is unbound.
    pub fn node(&self) -> Result<Option<Self>> {
        let pod = self.object()?;
        let node = (!pod.node_name().is_empty()).then(|| Self::new(&self.drill, NODE.named("", pod.node_name())));
        Ok(self.led_to(node.into_iter().collect()).pop())
    }

    /// A line for each node, and the scheduler's and the autoscaler's own messages.
    pub fn explain(&self) -> Result<String> {
        let (pod, session) = (self.object()?, self.drill.session()?);
        let of_autoscaler = autoscaler::explain(session, &pod)?;
        if !of_autoscaler.is_empty() {
            self.drill.waiter().note_poll();
        }
        Ok([explain::lines(&pod, &session.explain(&pod)?), of_autoscaler].concat().join("\n"))
    }

    /// Of a controller.
    pub fn is_running(&self) -> Result<bool> {
        self.drill.controllers().is_running(self.name())
    }

    /// The nodes that hold any of the workload's pods.
    pub fn nodes(&self) -> Result<Vec<Self>> {
        self.look(|_, view, workload| {
            let names: BTreeSet<String> = view.pods_of(workload).iter().map(|pod| pod.node_name().to_owned()).collect();
            pin(&self.drill, view, &NODE, names.iter().filter_map(|name| view.get(&NODE.named("", name))).collect())
        })
        .map(|nodes| self.led_to(nodes))
    }

    pub fn spread(&self, label: &str) -> Result<BTreeMap<String, i64>> {
        self.look(|_, view, workload| {
            let spread = view.spread(workload, label);
            if spread.is_empty() { Err(unknown_label(view, label)) } else { Ok(spread) }
        })?
    }

    pub fn skew(&self, label: &str) -> Result<i64> {
        let spread = self.spread(label)?;
        Ok(spread.values().max().zip(spread.values().min()).map_or(0, |(most, least)| most - least))
    }

    pub fn revision(&self) -> Result<i64> {
        if *self.kind() == DEPLOYMENT {
            return Ok(rollout::revision(&self.object()?));
        }
        self.drill.session()?.watch(&REVISION)?;
        self.look(|_, view, workload| {
            view.owned_by(&REVISION, workload).iter().map(rollout::revision).max().unwrap_or_default()
        })
    }

    pub fn rollout(&self) -> Result<Rollout> {
        self.look(|_, view, workload| view.rollout(workload))
    }

    /// A PDB's status is all zeros until its controller has seen it, so those zeros are never returned as counts.
    pub fn budget_count(&self, field: &str) -> Result<i64> {
        if !self.object()?.is_observed() && !self.drill.waiter().is_in_condition() {
            self.drill.waiter().until(NOTICE_TIMEOUT, &mut || Ok(self.object()?.is_observed()))?;
        }
        let status = &self.object()?["status"];
        if status["observedGeneration"].is_null() {
            return Err(Error::assertion(format!("{self} has no status yet")));
        }
        Ok(status[field].int())
    }

    /// An HPA's status is all zeros for the first 15 s, until its controller has looked at it.
    pub fn autoscaler_count(&self, field: &str) -> Result<i64> {
        let has_status = || {
            self.object().map(|autoscaler| {
                autoscaler["status"]["desiredReplicas"] != 0 || !autoscaler["status"]["conditions"].is_null()
            })
        };
        if !has_status()? && !self.drill.waiter().is_in_condition() {
            self.drill.waiter().until(NOTICE_TIMEOUT, &mut || has_status())?;
        }
        if !has_status()? {
            return Err(Error::assertion(format!("{self} has no status yet")));
        }
        Ok(self.object()?["status"][field].int())
    }

    pub fn serving_endpoints(&self) -> Result<usize> {
        self.look(|_, view, service| view.serving_endpoints(service).len())
    }

    pub fn ready_endpoints(&self) -> Result<usize> {
        self.look(|_, view, service| view.ready_endpoints(service).len())
    }
}
