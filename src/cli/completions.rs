//! `kubedrill completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::console;
use crate::{base::Result, suite::Exit};

#[derive(Args)]
pub struct Arguments {
    /// The shell to complete in
    shell: Shell,
}

pub fn execute(Arguments { shell }: Arguments) -> Result<Exit> {
    // Buffer the script, because clap_complete panics if it writes to a closed pipe.
    let mut script = vec![];
    clap_complete::generate(shell, &mut super::Arguments::command(), "kubedrill", &mut script);
    console::say(String::from_utf8_lossy(&script).trim_end());
    Ok(Exit::Passed)
}
