//! Tests of the real binary against the real control plane.

mod api;
mod bad_input;
mod check;
mod checks;
mod configuration;
mod explain;
mod fetch;
mod init;
mod manifests;
mod processes;
mod project;
mod reference;
mod reports;
mod snapshots;
mod tutorial;
