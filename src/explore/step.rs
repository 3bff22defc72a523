//! A sequence of actions as plain data. Targets are roles, so it can be replayed wherever the pods happen to be.

use std::time::Duration;

use serde_json::{Value, json};
use strum::{Display, EnumString, VariantArray, VariantNames};

use crate::{
    action::{
        Action, Role,
        fault::{kill, reboot},
        workload::{reapply, scale},
    },
    base::{Result, duration, text},
    event::finding::Stage,
    trial::{self, HORIZON, state::Named},
};

/// A drain is followed by an uncordon, and a partition by a heal, so those two are other names for them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Display, EnumString, VariantNames, VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Verb {
    #[strum(to_string = "drain", serialize = "uncordon")]
    Drain,
    #[strum(to_string = "partition", serialize = "lose", serialize = "heal")]
    Partition,
    Reboot,
    Upgrade,
    Reclaim,
    Kill,
    Restart,
    Scale,
    #[strum(to_string = "apply", serialize = "reapply")]
    Apply,
}

impl Verb {
    pub fn parse(word: &str) -> Result<Self> {
        text::variant(word, || format!("{word:?} is not an action"))
    }

    /// Whether it takes nodes out. A node whose pod is killed counts as out.
    pub fn is_fault(self) -> bool {
        !matches!(self, Self::Restart | Self::Scale | Self::Apply)
    }

    /// The moments that come after it, in the order in which they come, before the cluster is at rest.
    pub fn moments(self) -> &'static [Moment] {
        match self {
            Self::Partition => &[Moment::AtOnce, Moment::PdbAtZero, Moment::BeforeEviction],
            Self::Restart => &[Moment::MidRollout],
            Self::Upgrade => &[],
            _ => &[Moment::AtOnce],
        }
    }
}

/// When an action starts, after the one before it. The simplest comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Moment {
    /// Every fault has been healed, and the cluster has come to rest.
    AtRest,
    /// A node is still out, and the cluster has done all that it can about that.
    StillOut,
    /// The first old pod has gone.
    MidRollout,
    AtOnce,
    PdbAtZero,
    /// Just before the tolerations end of the pods on a lost node.
    BeforeEviction,
    After(Duration),
}

/// A workload, as reports and scripts name it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WorkloadRef {
    pub name: String,
    pub role: Role,
}

impl From<&Named> for WorkloadRef {
    fn from(named: &Named) -> Self {
        Self { name: named.name.clone(), role: named.role() }
    }
}

/// A node or a zone, by how many of a workload's working pods it has.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Aim {
    pub workload: WorkloadRef,
    /// 0 is the one with the most.
    pub rank: usize,
    /// Only these zones count, if there are any. They are given where the zones differ in their nodes.
    pub zones: Vec<String>,
    /// Likewise.
    pub pool: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Node(Aim),
    Zone(Aim),
    Pool(String),
    Workload(WorkloadRef),
    Replicas(WorkloadRef, usize),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Step {
    pub moment: Moment,
    pub verb: Verb,
    pub subject: Subject,
}

impl Step {
    pub fn aim(&self) -> Option<&Aim> {
        match &self.subject {
            Subject::Node(aim) | Subject::Zone(aim) => Some(aim),
            _ => None,
        }
    }

    /// The workload that it is done to, or that it is aimed by.
    pub fn workload(&self) -> Option<&WorkloadRef> {
        match &self.subject {
            Subject::Node(aim) | Subject::Zone(aim) => Some(&aim.workload),
            Subject::Workload(who) | Subject::Replicas(who, _) => Some(who),
            Subject::Pool(_) => None,
        }
    }

    pub fn is(&self, verb: Verb, workload: &str) -> bool {
        self.verb == verb && self.workload().is_some_and(|who| who.name == workload)
    }

    pub fn is_on_zone(&self) -> bool {
        matches!(self.subject, Subject::Zone(_))
    }

    pub fn at(&self, moment: Moment) -> Self {
        Self { moment, ..self.clone() }
    }

    /// The audit's fault that it is judged as.
    pub fn stage(&self) -> Stage {
        match self.verb {
            Verb::Drain => Stage::Drain,
            Verb::Partition if self.is_on_zone() => Stage::ZoneLost,
            Verb::Partition | Verb::Reboot | Verb::Kill => Stage::NodeLost,
            Verb::Upgrade => Stage::Upgrade,
            Verb::Reclaim => Stage::Reclaim,
            Verb::Restart | Verb::Scale | Verb::Apply => Stage::Restart,
        }
    }

    /// What it does to `target`. An upgrade takes `options`.
    pub fn action(&self, target: Role, options: Value) -> Action {
        match (self.verb, &self.subject) {
            (_, Subject::Replicas(_, replicas)) => Action::new(&scale::ACTION, target).with((*replicas).into()),
            (Verb::Reboot, _) => Action::new(&reboot::ACTION, target),
            (Verb::Kill, _) => Action::new(&kill::ACTION, target),
            (Verb::Apply, _) => Action::new(&reapply::ACTION, target),
            (Verb::Drain, _) => trial::action(Stage::Drain, target, json!({ "timeout": duration::format(HORIZON) })),
            _ => trial::action(self.stage(), target, options),
        }
    }
}

/// Splits a sequence before each step that starts at rest. The actions of one such burst overlap.
pub fn bursts(steps: &[Step]) -> impl DoubleEndedIterator<Item = &[Step]> {
    steps.chunk_by(|_, next| next.moment != Moment::AtRest)
}

/// The moments at which an action can follow `steps`, apart from a timed one.
pub fn moments_after(steps: &[Step]) -> Vec<Moment> {
    let burst = bursts(steps).next_back().unwrap_or_default();
    let stays_out = burst.iter().any(|step| matches!(step.verb, Verb::Drain | Verb::Partition));
    let mut moments = vec![Moment::AtRest];
    moments.extend(stays_out.then_some(Moment::StillOut));
    moments.extend(burst.last().map_or(&[][..], |last| last.verb.moments()));
    moments
}

/// What an episode does.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Case {
    pub steps: Vec<Step>,
    /// The workloads that are scaled to zero first.
    pub without: Vec<WorkloadRef>,
}
