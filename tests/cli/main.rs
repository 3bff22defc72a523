//! Tests of the real binary against the real control plane.

mod aftermath;
mod api;
mod background;
mod bad_input;
mod capture;
mod check;
mod checks;
mod ci_reports;
mod configuration;
mod explain;
mod fetch;
mod html;
mod init;
mod kubeconfig;
mod manifests;
mod processes;
mod project;
mod recipes;
mod reference;
mod reports;
mod runbooks;
mod secrets;
mod snapshot_upkeep;
mod snapshots;
mod suites;
mod tutorial;
