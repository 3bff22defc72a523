//! Tests of the real binary against the real control plane.

mod aftermath;
mod api;
mod background;
mod bad_input;
mod capture;
mod checks;
mod configuration;
mod explain;
mod fetch;
mod kubeconfig;
mod manifests;
mod processes;
mod project;
mod recipes;
mod reports;
mod snapshot_upkeep;
mod snapshots;
mod suites;
