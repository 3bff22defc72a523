//! Tests of the real binary against the real control plane.

mod aftermath;
mod api;
mod background;
mod bad_input;
mod capture;
mod checks;
mod ci_reports;
mod configuration;
mod explain;
mod explain;
mod fetch;
mod fetch;
mod html;
mod kubeconfig;
mod manifests;
mod processes;
mod project;
mod recipes;
mod reports;
mod secrets;
mod snapshot_upkeep;
mod snapshots;
mod suites;
