//! A run retold as what a person would do and see. Names and times are the real ones; Secret values are not in it.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::Reach;
use crate::{
    k8s::{Target, version::Version},
    spec::ClusterSpec,
};

/// A run with more entries than this gets no runbook.
pub const MOST_ENTRIES: usize = 20_000;

/// The shell variable that holds the label selector for workers.
pub const WORKERS: &str = "WORKERS";

/// Stands for a Secret's value in an object. It is not base64, so the server refuses it until it is filled in.
pub const SECRET_GAP: &str = "<the value, in base64>";
pub const OLD_SECRET_GAP: &str = "<the old value, in base64>";

#[derive(Clone, Debug)]
pub struct Procedure {
    /// The script's path from the folder that holds `scenarios`, or else just its name.
    pub source: String,
    /// The paragraphs of the script's description.
    pub purpose: Vec<String>,
    pub setting: Setting,
    /// In the order in which they can be set.
    pub variables: Vec<Variable>,
    /// Other names that vary between runs, each with the description that replaces it.
    pub paraphrases: Vec<(String, String)>,
    pub entries: Vec<Entry>,
    /// How many leading entries are test set-up, creating what a real cluster already has.
    pub fixture: usize,
    /// In the order of undoing. Each field is restored once, to the value that it had at first.
    pub reversals: Vec<RollbackStep>,
    /// The rollout of each workload that is ready again after a rollback.
    pub health: Vec<Inspection>,
    /// What kubedrill's own last rollback did, in words.
    pub rolled_back: Vec<String>,
    /// Irreversible losses to objects that the run did not create.
    pub losses: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Setting {
    pub version: Version,
    pub spec: ClusterSpec,
    pub real_pods: bool,
    pub namespace: String,
    pub context: String,
    /// Whether the changes were made for real on a cluster that others use.
    pub is_shared: bool,
    /// Our user name according to the API server. Looked up only on a shared cluster.
    pub user: Option<String>,
    /// When cluster time was zero.
    pub started: Timestamp,
}

/// A name that differs from run to run, or from cluster to cluster.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: String,
    pub value: String,
    /// What to look for: `a node that runs a pod of deployment/web`.
    pub meaning: String,
    pub pick: Pick,
    /// The entry before which it is chosen; 0 if it can be chosen before the first real change.
    pub moment: usize,
    /// Whether the set-up needs it already.
    pub is_staged: bool,
    /// The list of nodes that the script took it from.
    pub list: Option<NodeList>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Pick {
    /// The script gave the name of a real node.
    Given,
    /// This command prints a fitting name.
    Command(String),
    /// No command can tell such a node from the others.
    ByHand,
}

#[derive(Clone, Debug, PartialEq)]
pub struct NodeList {
    /// `every worker`.
    pub meaning: String,
    /// It prints their names.
    pub command: String,
    /// How many there were.
    pub size: usize,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub at: Duration,
    pub act: Act,
}

#[derive(Clone, Debug)]
pub enum Act {
    Step(String),
    StepEnd,
    Note(String),
    Do(Box<Instruction>),
    /// A change that is part of the last action, such as one eviction of a drain.
    Detail(String),
    Verify(Check),
    Pause(Duration),
    /// Pod placement in sentences. `idle` is the time spent only confirming that nothing changed.
    State {
        name: String,
        facts: Vec<String>,
        idle: Duration,
    },
    /// How simulated containers were told to behave.
    Assume(String),
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub description: String,
    /// What it does to its target, for the blast radius.
    pub verb: String,
    /// Absent for a wait, and for a step of a rollback.
    pub reach: Option<Reach>,
    pub means: Means,
    /// The object that it writes, or the node that it makes fail.
    pub target: Option<Target>,
    /// Whether that object was not there before.
    pub creates: bool,
    /// The command that saves its target's state, if that is not an object which kubectl can get.
    pub backup: Option<String>,
    /// Whether it is test set-up, although it comes after the [`Procedure::fixture`] entries.
    pub is_setup: bool,
    /// The scenario expects it to fail, with these words if it names any.
    pub refusal: Option<String>,
    /// Its effects that a rollback cannot undo.
    pub lasting: Option<String>,
}

#[derive(Clone, Debug)]
pub enum Means {
    /// A shell command that names its namespace.
    Command(String),
    /// `file` is written from the same folder as [`Procedure::source`].
    Apply { object: Value, file: Option<String> },
    /// The command that deletes what the drill created. A real cluster may have had that object before.
    Removal { command: String, target: Target },
    /// Instructions for what kubectl cannot do.
    ByHand(String),
}

#[derive(Clone, Debug)]
pub struct RollbackStep {
    /// The entry that it undoes.
    pub entry: usize,
    pub means: Means,
    pub is_setup: bool,
    /// The later entry that makes this step unnecessary.
    pub done_by: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Check {
    pub timing: Timing,
    /// The condition as the script has it. Empty if there is none to show.
    pub criterion: String,
    pub inspections: Vec<Inspection>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Timing {
    Now,
    Within(Duration),
    Throughout(Duration),
    /// The command itself waits.
    Blocking,
    /// An invariant, by its name.
    Always(String),
}

/// A command that shows something that a check read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Inspection {
    /// `the ready replicas of deployment/web`.
    pub subject: String,
    pub command: String,
    pub output: Output,
}

/// A command's expected output, limited to what is the same in every run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Output {
    /// These lines, in any order.
    Lines(Vec<String>),
    /// A line that has this in it.
    Including(String),
    /// No line that matches this pattern, in which `*` is any text.
    Without(String),
    /// A number, with the words that bound it: `at least`.
    Bounded(&'static str, i64),
    Something,
    /// No fixed output is expected; see [`Check::criterion`].
    Unstated,
}

impl Means {
    /// The command or the instructions.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Command(text) | Self::Removal { command: text, .. } | Self::ByHand(text) => Some(text),
            Self::Apply { .. } => None,
        }
    }
}

impl Instruction {
    pub fn new(description: String, means: Means) -> Self {
        Self {
            description,
            verb: String::new(),
            reach: None,
            means,
            target: None,
            creates: false,
            backup: None,
            is_setup: false,
            refusal: None,
            lasting: None,
        }
    }
}

/// Splits `text` into the runs of characters that a Kubernetes name can have, and what lies between them.
pub fn name_runs(text: &str) -> impl Iterator<Item = &str> {
    let in_name = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '.';
    let mut rest = text;
    std::iter::from_fn(move || {
        let first = rest.chars().next()?;
        let length = if first.is_ascii_alphanumeric() {
            // A trailing `.` (end of a sentence) or `-` (kubectl's label removal) is not part of the name.
            rest[..rest.find(|c| !in_name(c)).unwrap_or(rest.len())].trim_end_matches(['.', '-']).len()
        } else {
            first.len_utf8()
        };
        let (run, tail) = rest.split_at(length);
        rest = tail;
        Some(run)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_found_only_as_a_whole() {
        let text = "node/worker-1, worker-10 and é worker-1.example or worker-1.";
        assert_eq!(name_runs(text).filter(|run| *run == "worker-1").count(), 2);
        assert_eq!(name_runs(text).collect::<String>(), text);
    }
}
