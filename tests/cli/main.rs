//! Tests of the real binary against the real control plane.

mod api;
mod bad_input;
mod checks;
mod ci_reports;
mod explain;
mod fetch;
mod html;
mod manifests;
mod processes;
mod project;
mod reports;
mod secrets;
mod snapshots;
