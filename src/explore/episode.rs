//! What a runner is asked to run, and what it saw.

use std::time::{Duration, Instant};

use super::step::{Case, Step, WorkloadRef};
use crate::{
    base::Error,
    event::{Recording, finding::Problem},
    trial::Observation,
};

/// Equal for two clusters at rest that differ only by swapping interchangeable nodes and zones.
pub type Fingerprint = u64;

#[derive(Clone)]
pub struct Request {
    pub case: Case,
    /// The number of steps that are expected to lead to this state. A runner that knows the state goes straight there.
    pub shortcut: Option<(usize, Fingerprint)>,
    /// Whether to note the steps that could follow.
    pub looks_ahead: bool,
    /// The episode is given up at this time.
    pub deadline: Option<Instant>,
}

/// What a replay must show again.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// A kind of finding, and its object.
    Finding(Problem, String),
    /// By its name.
    Invariant(String),
}

#[derive(Clone)]
pub enum Evidence {
    Finding(Box<Observation>),
    Broken { invariant: String, error: Error },
}

#[derive(Clone)]
pub struct Failure {
    pub evidence: Evidence,
    /// How many steps had been taken.
    pub steps: usize,
}

impl Failure {
    pub fn symptom(&self) -> Symptom {
        match &self.evidence {
            Evidence::Finding(seen) => Symptom::Finding(seen.finding.kind, seen.finding.object.clone()),
            Evidence::Broken { invariant, .. } => Symptom::Invariant(invariant.clone()),
        }
    }

    /// The object and the cause. There is one finding for each.
    pub fn identity(&self) -> (String, String) {
        match &self.evidence {
            Evidence::Finding(seen) => (seen.finding.object.clone(), seen.finding.cause_id.clone()),
            Evidence::Broken { invariant, .. } => (invariant.clone(), String::new()),
        }
    }
}

/// One step, as it was taken.
#[derive(Clone, Default)]
pub struct StepResult {
    /// Such as `drain worker-1`. Empty if the step had no target.
    pub action: String,
    /// Its line of the story.
    pub sentence: String,
    pub took_effect: bool,
    /// From the start of the episode.
    pub at: Duration,
    /// From the end of the action to the next one, or to the healing.
    pub pause: Duration,
    /// The pool and the zone of the node that was added in place of a reclaimed one.
    pub replacement: Option<(String, String)>,
}

/// The cluster at rest, with every workload whole.
#[derive(Clone, Default)]
pub struct Rest {
    pub fingerprint: Fingerprint,
    /// The steps that could follow.
    pub next: Vec<Step>,
    /// For each workload, the largest share of its pods that one node has, and that one zone has, in percent.
    pub crowding: Vec<(String, [usize; 2])>,
    /// The workloads with a hard spread rule, where the scheduler's luck decides most.
    pub spread: Vec<String>,
    /// The workloads that can be scaled to zero.
    pub removable: Vec<WorkloadRef>,
}

#[derive(Clone, Default)]
pub struct Episode {
    /// Without the steps that a shortcut skipped.
    pub taken: Vec<(Step, StepResult)>,
    pub failures: Vec<Failure>,
    /// The steps that could have started before the cluster came to rest.
    pub openings: Vec<Step>,
    pub rest: Option<Rest>,
    /// The steps before the shortcut led to another state than expected.
    pub has_strayed: bool,
    pub recording: Recording,
}

pub enum Ran {
    Whole(Box<Episode>),
    OutOfTime,
    /// The cluster cannot be brought to the start of the episode.
    NeedsNewCluster,
}
