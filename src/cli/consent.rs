//! Asking before anything is done to someone's cluster.

use std::{
    io::{self, IsTerminal, Write},
    sync::mpsc,
    time::Duration,
};

use super::console::Console;
use crate::base::{Error, Result, Stop};

/// Succeeds if `given` beforehand with --yes, or at the terminal now.
pub fn require(question: &str, given: bool, console: &Console, stop: &Stop) -> Result<()> {
    if given {
        return Ok(());
    }
    if !io::stdin().is_terminal() {
        return Err(Error::usage("there is no terminal to ask for confirmation, and nothing was changed")
            .help("if the above is what you want, add --yes"));
    }
    // Reading blocks through a signal, so a thread of its own does it.
    let (tell, told) = mpsc::channel();
    let answer = console.aside(|| {
        let _ = write!(io::stderr(), "{question} [y/N] ");
        std::thread::spawn(move || tell.send(io::stdin().lines().next().and_then(Result::ok).unwrap_or_default()));
        loop {
            stop.check()?;
            if let Ok(answer) = told.recv_timeout(Duration::from_millis(50)) {
                return Ok::<_, Error>(answer);
            }
        }
    })?;
    if is_yes(&answer) {
        return Ok(());
    }
    Err(Error::usage("not confirmed; nothing was changed"))
}

pub fn is_yes(answer: &str) -> bool {
    ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}
