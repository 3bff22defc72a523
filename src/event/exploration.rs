//! What a search covered, and the story of each of its findings. docs/explore.md describes them.

use std::{collections::BTreeMap, fmt, sync::Arc};

use serde::Serialize;

use super::Recording;
use crate::base::text::count;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Replays {
    pub failed: usize,
    pub of: usize,
}

impl fmt::Display for Replays {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "failed {} of {}", self.failed, count(self.of, "replay"))
    }
}

/// How a sequence of actions led to a finding.
#[derive(Clone, Debug, Serialize)]
pub struct Story {
    pub actions: Vec<String>,
    /// A sentence for each action.
    #[serde(rename = "story")]
    pub lines: Vec<String>,
    pub replays: Replays,
    /// The workloads that were scaled to zero, because they play no part.
    pub without: Vec<String>,
    /// False if the budget or a signal ended the shrinking.
    #[serde(rename = "shrunk")]
    pub is_shrunk: bool,
    /// Of the last replay that failed.
    #[serde(skip)]
    pub recording: Arc<Recording>,
}

impl Story {
    pub fn numbered(&self) -> impl Iterator<Item = String> {
        self.lines.iter().zip(1..).map(|(line, number)| format!("{number}. {line}"))
    }

    /// The replays, and what else a reader must know about them.
    pub fn footnote(&self) -> String {
        let without = match self.without.len() {
            0 => String::new(),
            others => format!(", without {}", count(others, "other workload")),
        };
        let unfinished =
            if self.is_shrunk { "" } else { "; the shrinking did not finish, so an action may be needless" };
        format!("{}{without}{unfinished}", self.replays)
    }
}

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Effects {
    pub tried: usize,
    pub took_effect: usize,
}

#[derive(Clone, Debug, Serialize)]
pub struct Exploration {
    /// Replays included.
    pub episodes: usize,
    pub exhausted_depth: usize,
    /// The known sequences of one action more than that, which did not run.
    pub untried: usize,
    /// The different states at rest that sequences went on from.
    pub states: usize,
    pub depth: usize,
    pub seed: u64,
    pub shard: Option<String>,
    pub tolerate: String,
    pub actions: BTreeMap<String, Effects>,
    /// The problems that need only one action, each with those actions.
    pub single_actions: BTreeMap<String, Vec<String>>,
    /// The problems that were seen, and did not replay.
    #[serde(skip)]
    pub unconfirmed: Vec<String>,
}

impl Exploration {
    /// Whether the budget ended before even the shortest sequences had all run.
    pub fn is_shallow(&self) -> bool {
        self.exhausted_depth < self.depth.min(2)
    }

    /// `57 episodes: every sequence of up to 2 actions, but not 140 of 3`.
    pub fn coverage(&self) -> String {
        let (depth, untried) = (self.exhausted_depth, self.untried);
        let every = match depth {
            0 => format!("{} did not run", count(untried, "single action")),
            1 => "every single action ran".into(),
            _ => format!("every sequence of up to {depth} actions ran"),
        };
        let rest = if depth > 0 && untried > 0 {
            format!("; {untried} or more sequences of {} actions did not", depth + 1)
        } else {
            String::new()
        };
        let shard = self.shard.as_ref().map(|shard| format!(" in shard {shard}")).unwrap_or_default();
        format!("{}{shard}: {every}{rest}", count(self.episodes, "episode"))
    }

    /// How often each action took effect.
    pub fn effects(&self) -> String {
        let (tried, untried): (Vec<_>, Vec<_>) = self.actions.iter().partition(|(_, effects)| effects.tried > 0);
        let tried: Vec<String> =
            tried.iter().map(|(name, it)| format!("{name} {} of {}", it.took_effect, it.tried)).collect();
        let untried: Vec<&str> = untried.iter().map(|(name, _)| name.as_str()).collect();
        let parts = [("took effect", tried.join(", ")), ("never tried", untried.join(", "))];
        let parts = parts.iter().filter(|(_, list)| !list.is_empty()).map(|(label, list)| format!("{label}: {list}"));
        parts.collect::<Vec<_>>().join("; ")
    }

    /// A sentence for each.
    pub fn unconfirmed(&self) -> impl Iterator<Item = String> {
        self.unconfirmed.iter().map(|problem| format!("not counted, since no replay confirmed it: {problem}"))
    }
}
