//! Tests of the real binary against the real control plane.

mod api;
mod bad_input;
mod capture;
mod checks;
mod explain;
mod fetch;
mod kubeconfig;
mod manifests;
mod processes;
mod project;
mod reports;
mod snapshots;
