//! Tests of the real binary against the real control plane.

mod api;
mod bad_input;
mod checks;
mod explain;
mod fetch;
mod manifests;
mod processes;
mod project;
mod reports;
mod runbooks;
mod snapshots;
