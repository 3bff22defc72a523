//! What a change to a node does to the pods on it, and to DaemonSets.

use super::{Consequence, Forecast, Harm, preemption::pod_from};
use crate::{
    base::Result,
    k8s::{
        Object,
        kind::{DAEMON_SET, NODE},
        selector,
        taint::{self, Taint},
    },
};

/// Whether the DaemonSet controller would run this pod on `node`. Node condition taints are ignored, since DaemonSet
/// pods tolerate most of them and they are temporary.
pub(super) fn suits(pod: &Object, node: &Object) -> bool {
    let lets_in = |taint: &Taint| taint.effect == taint::PREFER_NO_SCHEDULE || taint.is_tolerated_by(pod);
    selector::unmet_node_choice(pod, node).is_empty() && Taint::own_on(node).iter().all(lets_in)
}

impl Forecast<'_> {
    pub(super) fn of_node_edit(&self, before: &Object, after: &Object) -> Result<Vec<Consequence>> {
        let (old, new) = (Taint::all_on(before), Taint::all_on(after));
        if old == new && before.labels() == after.labels() && before.is_cordoned() == after.is_cordoned() {
            return Ok(vec![]);
        }
        let (pods, mut found, mut evicted) = (self.cluster.pods_on(after.name())?, vec![], Vec::<Object>::new());
        for taint in new.iter().filter(|taint| !old.contains(taint)) {
            let hit: Vec<Object> =
                pods.iter().filter(|pod| taint.evicts(pod) && !evicted.contains(pod)).cloned().collect();
            found.extend(self.of_losing(&hit, &format!("the taint {taint} evicts it"))?);
            evicted.extend(hit);
        }
        for set in self.theirs(&DAEMON_SET, "")? {
            let wanted = pod_from(&set, &set["spec"]["template"]);
            let is_selected = |node| selector::unmet_node_choice(&wanted, node).is_empty();
            match pods.iter().find(|pod| pod.controller()["uid"] == set.uid()) {
                Some(pod) if is_selected(before) && !is_selected(after) => {
                    found
                        .extend(self.of_losing(std::slice::from_ref(pod), "its DaemonSet no longer selects the node")?);
                }
                None if !suits(&wanted, before) && suits(&wanted, after) => {
                    found.push(Consequence::new(&DAEMON_SET, &set, Harm::Disturbed, "it starts a pod on the node"));
                }
                _ => {}
            }
        }
        found.extend(self.of_preemption(Some(after), &evicted, None)?);
        Ok(found)
    }

    /// DaemonSet and static pods are part of their node, and come back with it.
    pub fn of_fault(&self, node: &str, noun: &str, ends_pods: bool) -> Result<Vec<Consequence>> {
        let mut pods = self.cluster.pods_on(node)?;
        pods.retain(|pod| !pod.belongs_to_its_node() && !pod.is_finished());

        let is_evicted = |pod: &Object| ends_pods || Taint::of_node_controller().any(|taint| taint.evicts(pod));
        let (evicted, staying): (Vec<Object>, Vec<Object>) = pods.into_iter().partition(is_evicted);
        let mut found = self.of_emptying(node, &evicted, &format!("the {noun} evicts it"))?;
        let cut_off = self.of_losing(&staying, "")?.into_iter();
        found.extend(cut_off.map(|consequence| Consequence {
            harm: Harm::Disturbed,
            why: "its node fails".into(),
            ..consequence
        }));
        Ok(found)
    }

    /// The consequences of evicting `pods` from a node that accepts no replacements.
    pub fn of_emptying(&self, node: &str, pods: &[Object], how: &str) -> Result<Vec<Consequence>> {
        // A Node without a status has no allocatable resources, so no pod fits on it.
        let closed = Object::new(serde_json::json!({ "kind": NODE.name, "metadata": { "name": node } }));
        Ok([self.of_losing(pods, how)?, self.of_preemption(Some(&closed), pods, None)?].concat())
    }
}
