//! Searching for sequences of faults that break a workload, and shrinking them. docs/explore.md describes it.
//!
//! An [`Explorer`] decides which episodes to run, and needs no cluster. A [`Runner`] runs them on one.

mod burst;
mod cause;
mod choices;
mod episode;
mod explorer;
mod in_script;
mod options;
mod replays;
mod runner;
pub mod scenario;
mod search;
mod shrink;
mod step;
mod story;
#[cfg(test)]
mod tests;

pub use episode::{Episode, Ran, Request};
pub use explorer::{Explorer, Find, Goal};
pub use in_script::from_script;
pub use options::{Options, Tolerance};
pub use runner::{Judge, Runner};
pub use step::Verb;
