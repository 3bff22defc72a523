//! Trials on a throwaway cluster: run actions, measure what they do, judge that, reset, and print it all as Rhai.

mod disks;
mod experiment;
pub mod judge;
pub mod likeness;
mod measurement;
mod observation;
mod quiescence;
mod reset;
mod run;
mod sandbox;
mod scaling;
pub mod script;
mod settle;
pub mod state;
mod webhooks;
pub mod wording;

pub use experiment::{Experiment, LARGEST_UPGRADE, action};
pub use measurement::Measurement;
pub use observation::{Cause, Observation};
pub use quiescence::Quiescence;
pub use reset::{arrange, reset};
pub use run::{HORIZON, LONGEST_PROGRESS, Run, Trial, run};
pub use sandbox::Sandbox;
pub use scaling::age_new_nodes;
pub use settle::{await_new_workloads, settle};
