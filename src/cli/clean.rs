//! `kubedrill clean`.

use std::time::Duration;

use clap::Args;

use super::console;
use crate::{
    backend::{binaries, kind},
    base::{Result, workspace},
    report::{self, printable},
    suite::Exit,
};

#[derive(Args)]
pub struct Arguments {
    /// Remove only what runs have left, and keep the fetched programs
    #[arg(long)]
    keep_cache: bool,
    /// Wait for standard input to close, then remove abandoned containers
    #[arg(long, hide = true)]
    janitor: bool,
}

/// This program, as the process that outlives a run and removes its containers.
#[cfg(feature = "container")]
pub fn janitor() -> Result<std::process::Command> {
    let mut command = crate::base::process::own_command()?;
    command.args(["clean", "--janitor", "--config", if cfg!(windows) { "NUL" } else { "/dev/null" }]);
    Ok(command)
}

fn containers() -> Result<Vec<String>> {
    #[cfg(feature = "container")]
    return crate::backend::container::clean();
    #[cfg(not(feature = "container"))]
    Ok(vec![])
}

pub fn execute(arguments: Arguments) -> Result<Exit> {
    if arguments.janitor {
        let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
        // Docker may still be creating a container that the run requested just before it died.
        std::thread::sleep(Duration::from_secs(2));
        return containers().map(|_| Exit::Passed);
    }
    let shown =
        |paths: Vec<std::path::PathBuf>| paths.iter().map(|path| path.display().to_string()).collect::<Vec<_>>();
    let cache = if arguments.keep_cache { Ok(vec![]) } else { binaries::clear_cache() };
    let (mut exit, mut removed) = (Exit::Passed, 0);
    for (what, result) in [
        ("the kind cluster", kind::clean()),
        ("the containers of", containers()),
        ("the working folder", Ok(shown(workspace::sweep()))),
        ("the cached programs in", cache.map(shown)),
    ] {
        match result {
            Ok(names) => {
                removed += names.len();
                names.iter().for_each(|name| console::say(&format!("removed {what} {}", printable(name))));
            }
            Err(error) => {
                console::complain(&report::diagnostic(&error));
                exit = exit.max(Exit::for_error(&error));
            }
        }
    }
    if removed == 0 && exit == Exit::Passed {
        console::say("nothing to remove");
    }
    Ok(exit)
}
