//! The command line: the only place that prints or exits.

mod audit;
mod backends;
mod capture;
mod check;
mod clean;
mod completions;
mod config;
mod consent;
mod console;
mod doctor;
mod explore;
mod fetch;
mod init;
mod list;
mod recover;
mod reference;
mod rehearsal;
mod replay;
mod reports;
mod run;
mod runbooks;
mod selection;
mod snapshot;
mod watch;

use std::{path::PathBuf, process::ExitCode};

use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::{base::Result, report, suite::Exit};

/// A scriptable chaos and test harness for Kubernetes
#[derive(Parser)]
#[command(name = "kubedrill", version, after_help = EXIT_STATUSES)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Take options from this file [default: the nearest kubedrill.yaml]
    #[arg(long, global = true, value_name = "FILE", help_heading = "Configuration")]
    config: Option<PathBuf>,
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
    /// Find out what node failures do to manifests or a capture, without a script
    #[command(after_help = audit::EXIT_STATUSES)]
    Audit(Box<audit::Arguments>),
    /// Search for the sequence of faults that breaks a workload, and shrink it to a scenario
    #[command(after_help = audit::EXIT_STATUSES)]
    Explore(Box<explore::Arguments>),
    /// List scenarios with their titles and tags
    List(selection::Selection),

    /// Start a suite: an example that passes, options, and definitions for editors
    Init(init::Arguments),
    /// Find mistakes in scripts and their manifests, without a cluster
    Check(check::Arguments),
    /// Print every script function and property, as Markdown
    Reference,
    /// Handle pending and unused snapshots
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Copy a cluster's shape to a file, read-only, for `cluster(#{ capture })`
    Capture(capture::Arguments),
    /// Fetch the control plane ahead of a run, and print its folder
    Fetch(fetch::Arguments),
    /// Finish the rollback of a run that died
    Recover(recover::Arguments),
    /// Say which backends work on this machine, and what the others need
    Doctor(doctor::Arguments),
    /// Remove what killed or kept runs have left, and the cached programs
    Clean(clean::Arguments),
    /// Print the completion script for a shell
    Completions(completions::Arguments),
}

fn execute() -> Result<Exit> {
    let given: Vec<_> = std::env::args_os().collect();
    let (matches, config) = config::parse(Arguments::command(), &given)?.unwrap_or_else(|error| error.exit());
    match Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit()).command {
        Command::Run(arguments) => run::execute(*arguments, &config),
        Command::Audit(arguments) => audit::execute(*arguments, &config),
        Command::Explore(arguments) => explore::execute(*arguments, &config),
        Command::List(selection) => list::execute(&selection),

        Command::Init(arguments) => init::execute(arguments),
        Command::Check(arguments) => check::execute(arguments),
        Command::Reference => reference::execute(),
        Command::Snapshot(command) => snapshot::execute(command, &config),
        Command::Fetch(arguments) => fetch::execute(arguments),
        Command::Capture(arguments) => capture::execute(arguments),
        Command::Recover(arguments) => recover::execute(arguments),
        Command::Doctor(arguments) => doctor::execute(arguments),
        Command::Clean(arguments) => clean::execute(arguments),
        Command::Completions(arguments) => completions::execute(arguments),
    }
}

/// Runs the `kubedrill` command with this process's arguments.
pub fn main() -> ExitCode {
    let exit = execute().unwrap_or_else(|error| {
        console::complain(&report::diagnostic(&error));
        Exit::for_error(&error)
    });
    exit.code().into()
}
