//! Whose pods the scheduler could preempt to make room for those that a change brings or moves.
//!
//! The scheduler alone decides which, so this names every pod that it could choose.

use serde_json::{Value, json};

use super::{Consequence, Forecast, nodes::suits};
use crate::{
    base::{Order, Result},
    k8s::{
        Json, Kind, Object,
        explain::{self, Surroundings, Verdict},
        json_object,
        kind::{CRON_JOB, DAEMON_SET, DEPLOYMENT, JOB, NODE, POD, PRIORITY_CLASS, REPLICATION_CONTROLLER},
        selector,
    },
};

/// More alike pods than this do not change who could be preempted.
const MOST_PODS: i64 = 1000;

/// The kind, the object before, and the object as it will be.
pub type Write<'a> = (&'a Kind, Option<&'a Object>, &'a Object);

/// A pod as the API server would make it from `template`.
pub(super) fn pod_from(owner: &Object, template: &Value) -> Object {
    let mut spec = template["spec"].clone();
    for list in ["/containers", "/initContainers"] {
        let containers = spec.pointer_mut(list).and_then(Value::as_array_mut).into_iter().flatten();
        for resources in containers.filter_map(|container| container.get_mut("resources")?.as_object_mut()) {
            let [limits, requests] = ["limits", "requests"].map(|key| resources.get(key).cloned().unwrap_or_default());
            let merged =
                limits.entries().chain(requests.entries()).map(|(name, amount)| (name.clone(), amount.clone()));
            resources.insert("requests".into(), json_object(merged));
        }
    }
    let metadata = json!({ "namespace": owner.namespace(), "labels": template["metadata"]["labels"] });
    Object::new(json!({ "metadata": metadata, "spec": spec }))
}

/// The spec that has `template`, if objects of this kind make pods.
fn maker<'a>(kind: &Kind, object: &'a Object) -> Option<&'a Value> {
    let makes_pods = kind.is_workload() || [&POD, &CRON_JOB, &REPLICATION_CONTROLLER].contains(&kind);
    let spec = if *kind == CRON_JOB { &object["spec"]["jobTemplate"]["spec"] } else { &object["spec"] };
    Some(spec).filter(|_| makes_pods && !object["spec"]["suspend"].is_true())
}

pub(super) fn sample(kind: &Kind, object: &Object) -> Option<Object> {
    let spec = maker(kind, object)?;
    Some(pod_from(object, if *kind == POD { object } else { &spec["template"] }))
}

/// A copy of `pod` with a fresh UID. A non-empty `node` pins it to that node.
fn another(pod: &Object, priority: i64, node: &str) -> Object {
    let mut copy = json!({ "metadata": pod["metadata"], "spec": pod["spec"] });
    copy["metadata"]["uid"] = json!(format!("new-{}", fastrand::u64(..)));
    copy["metadata"].remove_key("deletionTimestamp");
    if copy["spec"].is_object() {
        (copy["spec"]["priority"], copy["spec"]["nodeName"]) = (json!(priority), json!(node));
    }
    Object::new(copy)
}

/// The pods beyond its size that a Deployment has during a rollout.
fn surge(deployment: &Object, replicas: i64) -> i64 {
    let strategy = &deployment["spec"]["strategy"];
    let limit = &strategy["rollingUpdate"]["maxSurge"];
    let percent: i64 = limit.text().trim_end_matches('%').parse().unwrap_or(25);
    if strategy["type"] == "Recreate" { 0 } else { limit.as_i64().unwrap_or((replicas * percent + 99) / 100) }
}

/// The nodes that would take `pod`. Which of them its volumes allow is not worked out.
pub(super) fn open_nodes(pod: &Object, around: &mut Surroundings) -> Vec<Verdict> {
    around.volumes = claims_of(pod).map(|claim| (claim.to_owned(), None)).collect();
    let mut verdicts = explain::verdicts(pod, around);
    verdicts.retain(|verdict| verdict.obstacles.is_empty() && ["", &verdict.node].contains(&pod.node_name()));
    verdicts
}

pub(super) fn claims_of(pod: &Object) -> impl Iterator<Item = &str> {
    pod["spec"]["volumes"].items().iter().filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

/// Places each of `incoming` in turn, and returns the pods that might have to make room.
fn victims(nodes: Vec<Object>, pods: Vec<Object>, mut incoming: Vec<Object>) -> Vec<Object> {
    let (mut around, mut victims) = (Surroundings { nodes, pods, volumes: vec![] }, Vec::<Object>::new());
    incoming.order_by_key(|pod| std::cmp::Reverse(pod.priority()));
    for pod in incoming {
        let free = open_nodes(&pod, &mut around);
        let mut chosen = free.first().map(|verdict| verdict.node.clone());
        // With a rule that only the scheduler can work out, a node with room may be no use.
        if free.first().is_none_or(|verdict| !verdict.unknowns.is_empty()) {
            let (lower, others) =
                around.pods.iter().cloned().partition::<Vec<_>, _>(|other| other.priority() < pod.priority());
            let mut cleared =
                open_nodes(&pod, &mut Surroundings { nodes: around.nodes.clone(), pods: others, volumes: vec![] });
            cleared.retain(|verdict| !free.iter().any(|fitting| fitting.node == verdict.node));
            let at_risk =
                lower.into_iter().filter(|other| cleared.iter().any(|verdict| verdict.node == other.node_name()));
            victims.extend(
                at_risk.filter(|other| !victims.iter().any(|known| known.uid() == other.uid())).collect::<Vec<_>>(),
            );
            chosen = chosen.or(cleared.first().map(|verdict| verdict.node.clone()));
        }
        around.pods.extend(chosen.map(|node| another(&pod, pod.priority(), &node)));
    }
    victims
}

/// The priorities of a cluster, as far as the account may see them.
struct Priorities(Option<Vec<Object>>);

impl Priorities {
    /// Whether any pod can have a lower priority than `pod`, which is allowed to preempt.
    fn may_preempt(&self, pod: &Object, priority: i64) -> bool {
        let policy = self.class_of(pod).map_or(&pod["spec"], |class| &**class)["preemptionPolicy"].text();
        let is_above =
            |classes: &Vec<Object>| priority > 0 || classes.iter().any(|class| class["value"].int() < priority);
        policy != "Never" && self.0.as_ref().is_none_or(is_above)
    }

    fn class_of(&self, pod: &Object) -> Option<&Object> {
        let name = pod["spec"]["priorityClassName"].text();
        let is_it =
            |class: &&Object| if name.is_empty() { class["globalDefault"].is_true() } else { class.name() == name };
        self.0.iter().flatten().find(is_it)
    }

    /// The pod's priority. If PriorityClasses cannot be listed, it is taken from another pod of the same class, or else
    /// assumed to be the maximum (0 for a pod without a class).
    fn of(&self, pod: &Object, others: &[Object]) -> i64 {
        let name = pod["spec"]["priorityClassName"].text();
        if self.0.is_some() {
            return self.class_of(pod).map_or(0, |class| class["value"].int());
        }
        let alike = others.iter().find(|other| other["spec"]["priorityClassName"].text() == name);
        alike.map_or(if name.is_empty() { 0 } else { i64::MAX }, Object::priority)
    }
}

impl Forecast<'_> {
    /// `node` is one that has changed, `leaving` are pods that their controllers will replace, and `write` may bring more.
    pub(super) fn of_preemption(
        &self,
        node: Option<&Object>,
        leaving: &[Object],
        write: Option<Write>,
    ) -> Result<Vec<Consequence>> {
        let written = write.and_then(|(kind, before, after)| Some((sample(kind, after)?, (kind, before, after))));
        let is_rewritten = |kind: &Kind, workload: &Object| {
            write.is_some_and(|(same, _, after)| same.target(after) == kind.target(workload))
        };
        let earlier = self.workloads.iter().filter(|(kind, workload)| !is_rewritten(kind, workload));
        let mut wanted: Vec<(Object, Write)> = earlier
            .filter_map(|(kind, workload)| Some((sample(kind, workload)?, (kind, Some(workload), workload))))
            .collect();
        let mut moved: Vec<&Object> =
            leaving.iter().filter(|pod| !pod.is_bare() && !pod.belongs_to_its_node()).collect();
        if written.is_none() && moved.is_empty() && (node.is_none() || wanted.is_empty()) {
            return Ok(vec![]);
        }
        wanted.extend(written);
        let priorities = Priorities(self.cluster.list(&PRIORITY_CLASS, "")?);
        wanted.retain(|(pod, _)| priorities.may_preempt(pod, priorities.of(pod, &[])));
        moved.retain(|pod| priorities.may_preempt(pod, pod.priority()) && !pod.is_finished());
        if wanted.is_empty() && moved.is_empty() {
            return Ok(vec![]);
        }

        let mut nodes = self.all(&NODE, "")?;
        nodes
            .iter_mut()
            .for_each(|listed| *listed = node.filter(|new| new.name() == listed.name()).unwrap_or(listed).clone());
        let mut pods = self.all(&POD, "")?;
        pods.retain(|pod| !pod.node_name().is_empty() && !pod.is_finished() && !pod.is_terminating());
        let mut incoming = vec![];
        for (pod, write) in &wanted {
            let priority = priorities.of(pod, &pods);
            incoming.extend(arrivals(pod, *write, &nodes, &mut pods).iter().map(|node| another(pod, priority, node)));
        }
        incoming.extend(moved.iter().map(|pod| another(pod, pod.priority(), "")));
        pods.retain(|pod| !leaving.iter().any(|gone| gone.uid() == pod.uid()));
        if !incoming.iter().any(|new| pods.iter().any(|pod| pod.priority() < new.priority())) {
            return Ok(vec![]);
        }
        self.of_losing(&victims(nodes, pods, incoming), "a pod of a higher priority can preempt it")
    }
}

/// One entry for each pod that the write will create: its node name, or empty if the scheduler chooses. Pods that a
/// rollout replaces are removed from `pods`.
fn arrivals(pod: &Object, (kind, before, after): Write, nodes: &[Object], pods: &mut Vec<Object>) -> Vec<String> {
    let is_member = |other: &Object| match kind {
        _ if *kind == POD => POD.target(other) == POD.target(after),
        _ => selector::selects(after, other),
    };
    let is_rollout = before.is_some_and(|before| before["spec"]["template"] != after["spec"]["template"]);
    let members: Vec<Object> = pods.iter().filter(|other| is_member(other)).cloned().collect();
    pods.retain(|other| !is_rollout || !is_member(other));
    if *kind == DAEMON_SET {
        let lacks_it = |node: &&Object| is_rollout || !members.iter().any(|member| member.node_name() == node.name());
        return nodes.iter().filter(|node| suits(pod, node)).filter(lacks_it).map(|node| node.name().into()).collect();
    }
    let field = if [&JOB, &CRON_JOB].contains(&kind) { "parallelism" } else { "replicas" };
    let size = maker(kind, after).and_then(|spec| spec[field].as_i64()).unwrap_or(1).min(MOST_PODS);
    let count = match is_rollout {
        true if *kind == DEPLOYMENT => size + surge(after, size),
        true => size,
        false => size - members.len() as i64,
    };
    vec![pod.node_name().to_owned(); count.clamp(0, MOST_PODS) as usize]
}
