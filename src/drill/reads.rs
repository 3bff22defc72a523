//! What handles tell beyond the fields of their own object.

use std::collections::{BTreeMap, BTreeSet};

use super::{Drill, Handle, changes::NOTICE_TIMEOUT, live::Live};
use crate::{
    base::{Error, Result},
    cluster::View,
    k8s::{
        Json, Object,
        explain::{self, Surroundings, Verdict},
        kind::{DEPLOYMENT, EVENT, NODE, PDB, POD, PV, PVC, REVISION, SERVICE, WORKLOADS},
        pod, quantity,
        rollout::{self, Rollout},
        selector,
    },
    snapshot,
};

/// When an event last happened, in a form that sorts.
pub(super) fn event_time(event: &Object) -> (String, u64) {
    let times = [&event["series"]["lastObservedTime"], &event["lastTimestamp"], &event["eventTime"]];
    (times.iter().find_map(|time| time.as_str()).unwrap_or_default().chars().take(19).collect(), event.version())
}

impl Live {
    pub(super) fn explain(&self, pod: &Object) -> Result<Vec<Verdict>> {
        let claims: Vec<&str> = pod["spec"]["volumes"]
            .items()
            .iter()
            .filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
            .collect();
        if !claims.is_empty() {
            self.watch(&PVC).and_then(|()| self.watch(&PV))?;
        }
        let view = self.view();
        let volume_of = |claim| {
            view.get(&PV.named("", view.get(&PVC.named(pod.namespace(), claim))?["spec"]["volumeName"].as_str()?))
        };
        let volumes = claims.iter().map(|claim| ((*claim).to_owned(), volume_of(claim))).collect();
        Ok(explain::verdicts(pod, &Surroundings { nodes: view.all(&NODE), pods: view.all(&POD), volumes }))
    }

    /// A node's, a Service's or a workload's pods.
    fn pods_behind(&self, view: &View, object: &Object) -> Vec<Object> {
        match object["kind"].text() {
            "Node" => view.on_node(&POD, object.name()).into_iter().filter(|pod| self.lists(view, &POD, pod)).collect(),
            "Service" => {
                let names = view.ready_endpoints(object).into_iter().flatten();
                names.filter_map(|name| view.get(&POD.named(object.namespace(), &name))).collect()
            }
            _ => view.pods_of(object),
        }
    }
}

impl Drill {
    /// For each workload, its ready pods per value of a node label: most first, and without the values.
    pub fn placement_by(&self, label: &str) -> Result<BTreeMap<String, Vec<i64>>> {
        let live = self.refresh()?;
        let view = live.view();
        if view.all(&NODE).iter().all(|node| node.labels()[label].is_null()) {
            return Err(unknown_label(&view, label));
        }
        let counts = |workload: &Object| {
            let mut counts: Vec<i64> = view.spread(workload, label).into_values().filter(|own| *own > 0).collect();
            counts.sort_unstable_by(|a, b| b.cmp(a));
            counts
        };
        let workloads = snapshot::lasting_workloads(&view).filter(|(_, workload)| live.covers(&view, workload));
        Ok(workloads.map(|(target, workload)| (target.relative_to(&live.namespace), counts(&workload))).collect())
    }
}

/// A label that no node has is taken for a typo: any spread over it would be even.
fn unknown_label(view: &View, label: &str) -> Error {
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
        self.drill.live()?.watch(&EVENT)?;
        self.look(|_, view, object| {
            let mut events = view.all(&EVENT);
            events.retain(|event| {
                let about = &event["involvedObject"];
                (about["kind"].text(), about["namespace"].text(), about["name"].text())
                    == (&self.kind().name, object.namespace(), object.name())
                    && ["", object.uid(), object.name()].contains(&about["uid"].text())
            });
            events.sort_by_key(event_time);
            events
        })
    }

    /// The Services, workloads and budgets whose selectors match this pod, or this workload's template.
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
                self.drill.pin(
                    view,
                    kind,
                    view.in_namespace(kind, object.namespace()).into_iter().filter(selects).collect(),
                )
            };
            let mut owners: Vec<Self> = kinds.flat_map(of_kind).collect();
            owners.sort_by(|a, b| a.name().cmp(b.name()));
            owners
        })
    }

    pub fn pods(&self) -> Result<Vec<Self>> {
        self.look(|live, view, object| self.drill.pin(view, &POD, live.pods_behind(view, object)))
            .map(|pods| self.led_to(pods))
    }

    pub fn count_pods(&self, counts: fn(&Object) -> bool) -> Result<usize> {
        self.look(|live, view, object| live.pods_behind(view, object).iter().filter(|pod| counts(pod)).count())
    }

    pub fn all_pods(&self) -> Result<Vec<Self>> {
        self.look(|_, view, node| self.drill.pin(view, &POD, view.on_node(&POD, node.name())))
            .map(|pods| self.led_to(pods))
    }

    pub fn pool(&self) -> Result<Option<String>> {
        self.look(|live, _, node| live.names.lock().pool(node.name()).map(Into::into))
    }

    pub fn alias(&self, alias: &str) -> Result<()> {
        self.note_alias();
        self.look(|live, _, node| live.names.lock().alias(node.name(), alias))?
    }

    /// What the node's pods request, as a fraction of what it can give.
    pub fn requested(&self, resource: &str) -> Result<f64> {
        self.look(|_, view, node| {
            let allocatable = quantity::resources(&node["status"]["allocatable"]);
            let Some(&capacity) = allocatable.get(resource).filter(|amount| **amount > 0) else {
                return Err(Error::usage(format!("{self} has no {resource}"))
                    .suggest(resource, allocatable.keys().map(String::as_str)));
            };
            let requested =
                pod::total_requests(&view.on_node(&POD, node.name())).get(resource).copied().unwrap_or_default();
            Ok(requested as f64 / capacity as f64)
        })?
    }

    /// The pod's node; `None` while it is unbound.
    pub fn node(&self) -> Result<Option<Self>> {
        let pod = self.object()?;
        let node = (!pod.node_name().is_empty()).then(|| self.drill.follow_name(NODE.named("", pod.node_name())));
        Ok(self.led_to(node.into_iter().collect()).pop())
    }

    /// A line for each node, and the scheduler's own message.
    pub fn explain(&self) -> Result<String> {
        let pod = self.object()?;
        Ok(explain::lines(&pod, &self.drill.live()?.explain(&pod)?).join("\n"))
    }

    /// The nodes that hold any of the workload's pods.
    pub fn nodes(&self) -> Result<Vec<Self>> {
        self.look(|_, view, workload| {
            let names: BTreeSet<String> = view.pods_of(workload).iter().map(|pod| pod.node_name().to_owned()).collect();
            self.drill.pin(view, &NODE, names.iter().filter_map(|name| view.get(&NODE.named("", name))).collect())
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
        self.drill.live()?.watch(&REVISION)?;
        self.look(|_, view, workload| {
            view.owned_by(&REVISION, workload).iter().map(rollout::revision).max().unwrap_or_default()
        })
    }

    pub fn rollout(&self) -> Result<Rollout> {
        self.look(|_, view, workload| view.rollout(workload))
    }

    /// A budget that its controller has not seen reads zero throughout, which must not pass for an answer.
    pub fn budget_count(&self, field: &str) -> Result<i64> {
        if !self.object()?.is_observed() && !self.drill.state().evaluating {
            self.drill.wait_until(NOTICE_TIMEOUT, &mut || Ok(self.object()?.is_observed()))?;
        }
        let status = &self.object()?["status"];
        if status["observedGeneration"].is_null() {
            return Err(Error::assertion(format!("{self} has no status yet")));
        }
        Ok(status[field].int())
    }

    pub fn ready_endpoints(&self) -> Result<usize> {
        self.look(|_, view, service| view.ready_endpoints(service).len())
    }
}
