//! How far a search goes. The command line and `explore()` read their options with this.

use std::time::Duration;

use clap::ValueEnum;
use serde_json::Value;
use strum::{Display, EnumString, VariantArray, VariantNames};

use super::step::Verb;
use crate::{
    action::{
        arguments::{self, argument},
        options,
    },
    base::{Error, Result, Shard, duration, text},
};

const DEEPEST: usize = 8;
const SHORTEST_BUDGET: Duration = Duration::from_secs(1);
const LONGEST_BUDGET: Duration = Duration::from_secs(24 * 3600);

/// What may be out at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames, ValueEnum)]
#[strum(serialize_all = "lowercase")]
pub enum Tolerance {
    Node,
    Zone,
}

#[derive(Clone)]
pub struct Options {
    /// The most actions in a sequence.
    pub depth: usize,
    /// In real time.
    pub budget: Duration,
    pub actions: Vec<Verb>,
    pub tolerate: Tolerance,
    pub seed: u64,
    pub shard: Option<Shard>,
}

impl Default for Options {
    fn default() -> Self {
        let (budget, actions) = (Duration::from_secs(120), <Verb as VariantArray>::VARIANTS.into());
        Self { depth: 3, budget, actions, tolerate: Tolerance::Node, seed: 0, shard: None }
    }
}

impl Options {
    pub fn check_depth(depth: usize) -> Result<usize> {
        if (1..=DEEPEST).contains(&depth) { Ok(depth) } else { Err(Error::usage(format!("expected 1 to {DEEPEST}"))) }
    }

    pub fn check_budget(budget: Duration) -> Result<Duration> {
        if (SHORTEST_BUDGET..=LONGEST_BUDGET).contains(&budget) {
            return Ok(budget);
        }
        let [least, most] = [SHORTEST_BUDGET, LONGEST_BUDGET].map(duration::format);
        Err(Error::usage(format!("expected {least} to {most}")))
    }
}

fn read_actions(value: &Value) -> Result<Vec<Verb>> {
    let verbs = arguments::list(value, |name| Verb::parse(&arguments::string(name)?))?;
    if verbs.is_empty() { Err(Error::usage("name at least one action")) } else { Ok(verbs) }
}

fn read_tolerance(value: &Value) -> Result<Tolerance> {
    let word = arguments::string(value)?;
    text::variant(&word, || format!("expected \"node\" or \"zone\", not {word:?}"))
}

argument!(Options, Options, |value| {
    let (given, usual) = (options::Options::new(value, &["depth", "budget", "actions", "tolerate"])?, Self::default());
    Ok(Self {
        depth: given.get("depth", |depth| Self::check_depth(arguments::count(depth)?))?.unwrap_or(usual.depth),
        budget: given.get("budget", |time| Self::check_budget(arguments::duration(time)?))?.unwrap_or(usual.budget),
        actions: given.get("actions", read_actions)?.unwrap_or(usual.actions),
        tolerate: given.get("tolerate", read_tolerance)?.unwrap_or(usual.tolerate),
        ..usual
    })
});
