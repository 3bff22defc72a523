//! The command line: the only place that prints or exits.

mod backends;
mod check;
mod completions;
mod console;
mod fetch;
mod init;
mod reference;
mod reports;
mod run;
mod runbooks;
mod snapshot;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::{report, suite::Exit};

/// A scriptable chaos and test harness for Kubernetes
#[derive(Parser)]
#[command(name = "kubedrill", version, after_help = EXIT_STATUSES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

const EXIT_STATUSES: &str = "Exit status:
    0  all passed
    1  a scenario failed
    2  wrong usage, a broken script or manifest, or nothing ran
    3  the cluster could not be started or reached
    4  a rollback is incomplete
  130  interrupted and cleaned up";

#[derive(Subcommand)]
enum Command {
    /// Run scenarios
    #[command(after_help = EXIT_STATUSES)]
    Run(run::Arguments),
    /// Handle pending snapshots
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Fetch the control plane ahead of a run, and print its folder
    Fetch(fetch::Arguments),
    /// Start a suite: an example that passes, options, and definitions for editors
    Init(init::Arguments),
    /// Find mistakes in scripts and their manifests, without a cluster
    Check(check::Arguments),
    /// Print every script function and property, as Markdown
    Reference,
    /// Print the completion script for a shell
    Completions(completions::Arguments),
}

/// Runs the `kubedrill` command with this process's arguments.
pub fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Run(arguments) => run::execute(arguments),
        Command::Snapshot(command) => snapshot::execute(command),
        Command::Fetch(arguments) => fetch::execute(arguments),
        Command::Init(arguments) => init::execute(arguments),
        Command::Check(arguments) => check::execute(arguments),
        Command::Reference => reference::execute(),
        Command::Completions(arguments) => completions::execute(arguments),
    };
    let exit = result.unwrap_or_else(|error| {
        console::complain(&report::diagnostic(&error));
        Exit::for_error(&error)
    });
    exit.code().into()
}
