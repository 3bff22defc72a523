//! A scriptable chaos and test harness for Kubernetes.
//!
//! Scenarios are Rhai scripts, and the `kubedrill` command runs them. A Rust test can run one too:
//!
//! ```no_run
//! kubedrill::assert_scenario("scenarios/outages/unreachable-node.rhai");
//! ```

#![warn(missing_docs)]

mod action;
mod audit;
mod backend;
mod base;
mod capture;
mod change;
// For `main.rs` alone.
#[doc(hidden)]
pub mod cli;
mod clock;
mod cluster;
mod drill;
mod event;
mod explore;
mod k8s;
#[cfg(any(test, fuzzing))]
pub mod properties;
mod report;
mod script;
mod sim;
mod snapshot;
mod spec;
mod suite;
mod trial;

pub use base::error::{Detail, Error, ErrorKind, Location};
pub use event::{Outcome, Status};
pub use suite::{assert_scenario, run_scenario};
