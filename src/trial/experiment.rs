//! What one trial does to the cluster.

use std::fmt;

use serde_json::{Value, json};

use super::state::{Named, Workload};
use crate::{
    action::{Action, Role, fault::partition, node::drain, workload::restart},
    event::finding::Stage,
};

/// The timeout of one drain attempt. The drain is retried until the cluster stops changing.
const DRAIN_ROUND: &str = "20s";

#[derive(Clone)]
pub struct Experiment {
    pub stage: Stage,
    /// The node, the zone or the workload.
    pub subject: String,
    pub nodes: Vec<String>,
    pub actions: Vec<Action>,
    /// The workload that is restarted.
    pub workload: Option<Named>,
    /// The nodes or zones that are interchangeable with it.
    pub stands_for: Vec<String>,
}

/// What an experiment of this stage does to `target`. A drain gets these options, and removes every pod that it can.
pub(super) fn action(stage: Stage, target: Role, mut drain_options: Value) -> Action {
    match stage {
        Stage::Drain => {
            (drain_options["force"], drain_options["delete_emptydir_data"]) = (true.into(), true.into());
            Action::new(&drain::ACTION, target).with(drain_options)
        }
        Stage::Restart => Action::new(&restart::ACTION, target),
        Stage::AtRest | Stage::NodeLost | Stage::ZoneLost => Action::new(&partition::ACTION, target),
    }
}

impl Experiment {
    /// `subject` is the node, or the zone that these nodes are in.
    pub fn on_nodes(stage: Stage, subject: String, nodes: Vec<String>) -> Self {
        let actions =
            nodes.iter().map(|node| action(stage, Role::node(node), json!({ "timeout": DRAIN_ROUND }))).collect();
        Self { stage, subject, nodes, actions, ..Self::none() }
    }

    pub fn restart(workload: &Named) -> Self {
        let (stage, actions) =
            (Stage::Restart, vec![action(Stage::Restart, Role::named(&workload.target), Value::Null)]);
        Self { stage, subject: workload.name.clone(), actions, workload: Some(workload.clone()), ..Self::none() }
    }

    pub fn none() -> Self {
        Self {
            stage: Stage::AtRest,
            subject: String::new(),
            nodes: vec![],
            actions: vec![],
            workload: None,
            stands_for: vec![],
        }
    }

    /// Whether its nodes stop answering.
    pub fn cuts_off(&self) -> bool {
        matches!(self.stage, Stage::NodeLost | Stage::ZoneLost)
    }

    pub fn has(&self, node: &str) -> bool {
        self.nodes.iter().any(|name| name == node)
    }

    pub fn reaches(&self, workload: &Workload) -> bool {
        workload.is_on(&self.nodes)
            || self.workload.as_ref().is_some_and(|restarted| restarted.target == workload.is.target)
    }

    /// A clause such as "when worker-1 was drained", to end a sentence about the experiment's effect.
    pub fn occasion(&self) -> String {
        match self.stage {
            Stage::AtRest => "before any fault".into(),
            Stage::Drain => format!("when {} was drained", self.subject),
            Stage::NodeLost => format!("when {} was cut off", self.subject),
            Stage::ZoneLost => format!("when zone {} was cut off", self.subject),
            Stage::Restart => "when it was restarted".into(),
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
        };
        write!(f, "{verb}{}", self.subject)
    }
}
