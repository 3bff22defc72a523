//! What one trial does to the cluster.

use std::{fmt, time::Duration};

use serde_json::{Value, json};

use super::state::{Named, Workload};
use crate::{
    action::{
        Action, Role,
        fault::partition,
        node::{drain, reclaim, upgrade},
        workload::restart,
    },
    base::duration,
    cluster::View,
    event::finding::Stage,
    k8s::kind::NODE,
};

/// The most nodes that one trial upgrades. More would take too long.
pub const LARGEST_UPGRADE: usize = 30;

/// The least that an upgrade in place waits for a drain.
const UPGRADE_PATIENCE: Duration = Duration::from_secs(15 * 60);

#[derive(Clone)]
pub struct Experiment {
    pub stage: Stage,
    /// The node, the zone, the pool or the workload.
    pub subject: String,
    pub nodes: Vec<String>,
    pub actions: Vec<Action>,
    /// The workload that is restarted.
    pub workload: Option<Named>,
    /// The number of replicas that it is scaled to first.
    pub replicas: Option<usize>,
    /// A node that is cordoned during the restart, so that the new pod cannot land beside its disk by luck.
    pub closed: Option<String>,
    /// The workloads that are deleted first, since they would block an upgrade again.
    pub without: Vec<Named>,
    /// The nodes or zones that are interchangeable with it.
    pub stands_for: Vec<String>,
    /// Replaces the clause of [`Self::occasion`], for a fault that has no stage of its own.
    pub occasion: Option<String>,
}

/// What an experiment of this stage does to `target`. A drain or an upgrade gets these options.
pub fn action(stage: Stage, target: Role, mut drain_options: Value) -> Action {
    match stage {
        Stage::Drain => {
            (drain_options["force"], drain_options["delete_emptydir_data"]) = (true.into(), true.into());
            Action::new(&drain::ACTION, target).with(drain_options)
        }
        Stage::Restart | Stage::Maximum => Action::new(&restart::ACTION, target),
        Stage::Upgrade => Action::new(&upgrade::ACTION, target).with(drain_options),
        Stage::Reclaim => Action::new(&reclaim::ACTION, target),
        Stage::AtRest | Stage::NodeLost | Stage::ZoneLost => Action::new(&partition::ACTION, target),
    }
}

impl Experiment {
    /// `subject` is the node, or the zone that these nodes are in.
    pub fn on_nodes(stage: Stage, subject: String, nodes: Vec<String>) -> Self {
        let actions = nodes.iter().map(|node| action(stage, Role::node(node), json!({}))).collect();
        Self { stage, subject, nodes, actions, ..Self::none() }
    }

    fn on_workload(stage: Stage, workload: &Named) -> Self {
        let actions = vec![action(stage, Role::named(&workload.target), Value::Null)];
        Self { stage, subject: workload.name.clone(), actions, workload: Some(workload.clone()), ..Self::none() }
    }

    pub fn restart(workload: &Workload) -> Self {
        let closed = workload.pods.first().filter(|_| workload.may_leave_disk).map(|pod| pod.node_name().into());
        Self { closed, ..Self::on_workload(Stage::Restart, &workload.is) }
    }

    pub fn at_maximum(workload: &Named, replicas: usize) -> Self {
        Self { replicas: Some(replicas), ..Self::on_workload(Stage::Maximum, workload) }
    }

    /// `patience` is added to the time for a drain. Without it, the provider's own limit holds.
    pub fn upgrade(pool: &str, order: Vec<String>, patience: Option<Duration>, without: Vec<Named>) -> Self {
        let mut options = json!({ "order": order });
        if let Some(patience) = patience {
            let minutes = (UPGRADE_PATIENCE + patience).as_secs() / 60;
            options["drain_timeout"] = duration::format(Duration::from_secs(60 * minutes)).into();
        }
        let actions = vec![action(Stage::Upgrade, Role::Nodes(order.clone()), options)];
        Self { stage: Stage::Upgrade, subject: pool.into(), nodes: order, actions, without, ..Self::none() }
    }

    pub fn reclaim(pool: &str, nodes: Vec<String>) -> Self {
        let actions = vec![action(Stage::Reclaim, Role::Nodes(nodes.clone()), Value::Null)];
        Self { stage: Stage::Reclaim, subject: pool.into(), nodes, actions, ..Self::none() }
    }

    pub fn none() -> Self {
        Self {
            stage: Stage::AtRest,
            subject: String::new(),
            nodes: vec![],
            actions: vec![],
            workload: None,
            replicas: None,
            closed: None,
            without: vec![],
            stands_for: vec![],
            occasion: None,
        }
    }

    /// Whether its nodes stop answering.
    pub fn cuts_off(&self) -> bool {
        matches!(self.stage, Stage::NodeLost | Stage::ZoneLost)
    }

    pub fn has(&self, node: &str) -> bool {
        self.nodes.iter().any(|name| name == node)
    }

    /// Whether the node is of no use to a new pod because of this experiment.
    pub fn takes_away(&self, view: &View, node: &str) -> bool {
        match self.stage {
            Stage::Upgrade => view.get(&NODE.named("", node)).is_none_or(|node| node.is_cordoned()),
            _ => self.has(node),
        }
    }

    pub fn reaches(&self, workload: &Workload) -> bool {
        workload.is_on(&self.nodes)
            || self.workload.as_ref().is_some_and(|restarted| restarted.target == workload.is.target)
    }

    /// A clause such as "when worker-1 was drained", to end a sentence about the experiment's effect.
    pub fn occasion(&self) -> String {
        if let Some(occasion) = &self.occasion {
            return occasion.clone();
        }
        match self.stage {
            Stage::AtRest => "before any fault".into(),
            Stage::Drain => format!("when {} was drained", self.subject),
            Stage::NodeLost => format!("when {} was cut off", self.subject),
            Stage::ZoneLost => format!("when zone {} was cut off", self.subject),
            Stage::Restart => "when it was restarted".into(),
            Stage::Upgrade => format!("when the pool {} was upgraded", self.subject),
            Stage::Reclaim => format!("when the spot pool {} was reclaimed", self.subject),
            Stage::Maximum => format!("with {} at its HPA's maximum", self.subject),
        }
    }
}

impl fmt::Display for Experiment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.stage {
            Stage::AtRest => "none",
            Stage::Drain => "drain ",
            Stage::NodeLost => "cut off ",
            Stage::ZoneLost => "cut off zone ",
            Stage::Restart => "restart ",
            Stage::Upgrade => "upgrade pool ",
            Stage::Reclaim => "reclaim pool ",
            Stage::Maximum => return write!(f, "scale {} to {}", self.subject, self.replicas.unwrap_or_default()),
        };
        write!(f, "{verb}{}", self.subject)
    }
}
