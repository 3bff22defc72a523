//! What undoing a change would do to the Pending pods that the change lets in.

use super::{Consequence, Forecast, preemption::open_nodes};
use crate::{
    base::Result,
    k8s::{
        Json, Kind, Object,
        explain::Surroundings,
        kind::{NODE, POD},
        selector,
        taint::{NO_EXECUTE, Taint},
    },
};

impl Forecast<'_> {
    pub(super) fn of_rollback(&self, kind: &Kind, before: &Object, after: &Object) -> Result<Vec<Consequence>> {
        let found = (self.as_found)(before).unwrap_or_else(|| before.clone());
        if *kind == NODE {
            let mut lifted = Taint::own_on(&found);
            lifted.retain(|taint| taint.effect == NO_EXECUTE && !Taint::all_on(after).contains(taint));
            return if lifted.is_empty() { Ok(vec![]) } else { self.of_restored_taints(after, &lifted) };
        }
        let size = |workload: &Object| workload["spec"]["replicas"].int();
        let shrinks = kind.is_workload() && size(after) < size(before).min(size(&found));
        if shrinks { self.of_restored_size(after) } else { Ok(vec![]) }
    }

    /// The pods that have a node, and those that wait for one.
    fn bound_and_pending(&self) -> Result<(Vec<Object>, Vec<Object>)> {
        let pods = self.all(&POD, "")?.into_iter().filter(|pod| !pod.is_finished() && !pod.is_terminating());
        Ok(pods.partition(|pod| !pod.node_name().is_empty()))
    }

    fn of_restored_taints(&self, node: &Object, lifted: &[Taint]) -> Result<Vec<Consequence>> {
        let (pods, mut pending) = self.bound_and_pending()?;
        let mut around = Surroundings { nodes: vec![node.clone()], pods, volumes: vec![] };
        pending.retain(|pod| lifted.iter().any(|taint| taint.evicts(pod)) && !open_nodes(pod, &mut around).is_empty());
        self.of_losing(&pending, "it can come to the node, where the restored taint then evicts it")
    }

    fn of_restored_size(&self, workload: &Object) -> Result<Vec<Consequence>> {
        let (bound, mut pending) = self.bound_and_pending()?;
        let (members, pods): (Vec<Object>, _) = bound.into_iter().partition(|pod| selector::selects(workload, pod));
        let can_preempt = |pod: &&Object| pod["spec"]["preemptionPolicy"] != "Never";
        let priority = members.iter().filter(can_preempt).map(Object::priority).max();
        pending.retain(|pod| priority.is_some_and(|priority| pod.priority() < priority));
        if pending.is_empty() {
            return Ok(vec![]);
        }
        let mut nodes = self.all(&NODE, "")?;
        nodes.retain(|node| members.iter().any(|pod| pod.node_name() == node.name()));
        let mut around = Surroundings { nodes, pods, volumes: vec![] };
        pending.retain(|pod| !open_nodes(pod, &mut around).is_empty());
        self.of_losing(&pending, "it can take the freed room, where the restored pods then preempt it")
    }
}
