//! `kubedrill snapshot`.

use std::path::PathBuf;

use clap::Subcommand;

use super::{config::Config, console};
use crate::{model::Result, report::printable, snapshot, suite::Exit};

#[derive(Subcommand)]
pub enum Command {
    /// Make pending snapshots (.snap.new) the stored ones
    Accept {
        /// Pending files, or folders to search [default: the folder of kubedrill.yaml, or this one]
        paths: Vec<PathBuf>,
        /// Search only this folder, as given to `run`
        #[arg(long, value_name = "DIR", conflicts_with = "paths")]
        snapshot_dir: Option<PathBuf>,
    },
}

pub fn execute(Command::Accept { paths, snapshot_dir }: Command, config: &Config) -> Result<Exit> {
    let paths = if paths.is_empty() { vec![snapshot_dir.unwrap_or_else(|| config.folder().into())] } else { paths };
    let mut pending = paths.iter().map(|path| snapshot::pending_under(path)).collect::<Result<Vec<_>>>()?.concat();
    pending.sort();
    pending.dedup();
    if pending.is_empty() {
        console::say("no snapshot is pending");
    }
    for file in pending {
        let stored = snapshot::accept(&file)?;
        console::say(&format!(
            "accepted {}",
            printable(&stored.strip_prefix(".").unwrap_or(&stored).display().to_string())
        ));
    }
    Ok(Exit::Passed)
}
