//! Automatic drills on manifests or a capture: the audit, which tries one fault at a time, and the exploration.

mod auditor;
mod baseline;
mod emit;
mod exploration;
mod findings;
mod input;
mod plan;
mod review;
mod scope;
mod setup;

pub use auditor::{Auditor, Progress};
pub use baseline::Baseline;
pub use exploration::explore;
pub use input::{ChartOptions, Input};
pub use review::{Acceptance, Draft, Review};
pub use setup::Setup;
