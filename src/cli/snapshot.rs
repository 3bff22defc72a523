//! `kubedrill snapshot`.

use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};

use super::{config::Config, console};
use crate::{
    base::{Error, Result, error::Detail, text::count},
    report::{
        self, printable,
        style::{STRONG, paint},
    },
    snapshot::upkeep,
    suite::{
        Exit,
        prune::{Owners, Usage},
    },
};

#[derive(Subcommand)]
pub enum Command {
    /// Show each pending snapshot (.snap.new), and ask what to do with it
    Review(Places),
    /// Make pending snapshots the stored ones
    Accept(Places),
    /// Delete pending snapshots
    Reject(Places),
    /// Delete the snapshots that no scenario can use
    Prune {
        #[command(flatten)]
        places: Places,
        /// Only say what would be deleted
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(Args)]
pub struct Places {
    /// Snapshot files, or folders to search [default: the folder of kubedrill.yaml, or this one]
    paths: Vec<PathBuf>,
    /// The folder given to `run`, which is searched if no path is given
    #[arg(long, value_name = "DIR")]
    snapshot_dir: Option<PathBuf>,
}

impl Places {
    fn files(&self, config: &Config) -> Result<Vec<PathBuf>> {
        let default = [self.snapshot_dir.as_deref().unwrap_or(config.folder()).into()];
        upkeep::files_under(if self.paths.is_empty() { &default } else { &self.paths })
    }

    fn pending(&self, config: &Config) -> Result<Vec<PathBuf>> {
        let mut files = self.files(config)?;
        files.retain(|file| upkeep::is_pending(file));
        if files.is_empty() {
            console::say("no snapshot is pending");
        }
        Ok(files)
    }
}

pub fn execute(command: Command, config: &Config) -> Result<Exit> {
    match command {
        Command::Review(places) => review(&places.pending(config)?)?,
        Command::Accept(places) => places.pending(config)?.iter().try_for_each(|file| accept(file))?,
        Command::Reject(places) => places.pending(config)?.iter().try_for_each(|file| reject(file))?,
        Command::Prune { places, dry_run } => prune(&places, config, dry_run)?,
    }
    Ok(Exit::Passed)
}

fn tell(verb: &str, file: &Path, rest: &str) {
    console::say(&printable(&format!("{verb} {}{rest}", file.display())));
}

fn accept(pending: &Path) -> Result<()> {
    upkeep::accept(pending).map(|()| tell("accepted", &upkeep::stored_path(pending), ""))
}

fn reject(pending: &Path) -> Result<()> {
    upkeep::remove(pending).map(|()| tell("rejected", pending, ""))
}

enum Answer {
    Accept,
    Reject,
    Skip,
    Quit,
}

/// End of input neither accepts nor rejects a snapshot.
fn ask() -> Result<Answer> {
    loop {
        let line = console::ask("[a]ccept, [r]eject, [s]kip or [q]uit? ")
            .map_err(|error| Error::usage(format!("cannot read the answer: {error}")))?;
        match line.map(|line| line.trim().to_lowercase()).as_deref() {
            Some("a" | "accept") => return Ok(Answer::Accept),
            Some("r" | "reject") => return Ok(Answer::Reject),
            Some("s" | "skip") => return Ok(Answer::Skip),
            Some("q" | "quit") | None => return Ok(Answer::Quit),
            Some(_) => {}
        }
    }
}

fn review(pending: &[PathBuf]) -> Result<()> {
    let (mut accepted, mut rejected) = (0, 0);
    for (index, file) in pending.iter().enumerate() {
        let stored = upkeep::stored_path(file);
        let state = if stored.exists() { "has changed" } else { "is new" };
        console::say(&paint(STRONG, format_args!("[{}/{}] {} {state}", index + 1, pending.len(), stored.display())));
        console::say(&report::detail(&Detail { title: Detail::DIFF.into(), lines: upkeep::pending_diff(file)? }));
        match ask()? {
            Answer::Accept => accept(file).map(|()| accepted += 1)?,
            Answer::Reject => reject(file).map(|()| rejected += 1)?,
            Answer::Skip => {}
            Answer::Quit => break,
        }
        console::say("");
    }
    if !pending.is_empty() {
        let left = pending.len() - accepted - rejected;
        console::say(&format!("{accepted} accepted, {rejected} rejected, {left} still pending"));
    }
    Ok(())
}

fn prune(places: &Places, config: &Config, dry_run: bool) -> Result<()> {
    let files = places.files(config)?;
    let owners = Owners::find(&files, config.folder(), &config.scenarios()?, places.snapshot_dir.as_deref());
    let (verb, mut unused) = (if dry_run { "would delete" } else { "deleted" }, 0);
    for file in &files {
        match owners.usage_of(file) {
            Usage::Used => {}
            Usage::Unknown(reason) => tell("kept", file, &format!(": {reason}")),
            Usage::Unused(reason) => {
                if !dry_run {
                    upkeep::remove(file)?;
                }
                unused += 1;
                tell(verb, file, &format!(": {reason}"));
            }
        }
    }
    console::say(&format!("{verb} {unused} of {}", count(files.len(), "snapshot")));
    Ok(())
}
