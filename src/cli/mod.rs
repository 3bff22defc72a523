//! The command line: the only place that prints or exits.

mod backends;
mod console;
mod fetch;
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
    Run(Box<run::Arguments>),
    /// Handle pending snapshots
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Fetch the control plane ahead of a run, and print its folder
    Fetch(fetch::Arguments),
}

/// Runs the `kubedrill` command with this process's arguments.
pub fn main() -> ExitCode {
    let result = match Arguments::parse().command {
        Command::Run(arguments) => run::execute(*arguments),
        Command::Snapshot(command) => snapshot::execute(command),
        Command::Fetch(arguments) => fetch::execute(arguments),
    };
    let exit = result.unwrap_or_else(|error| {
        console::complain(&report::diagnostic(&error));
        Exit::for_error(&error)
    });
    exit.code().into()
}
