//! Printing, with a live status line where there is a terminal to draw it on.

use std::{
    io::{IsTerminal, Write},
    sync::{Arc, Mutex},
    time::Duration,
};

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressStyle};

use super::reports::is_on_github;
use crate::{
    clock::{Stop, lock},
    model::{Error, Result, event::Event},
    report::{Terminal, github},
    suite::{Exit, signals},
};

/// On GitHub Actions, a script's text must not be taken for a workflow command.
fn inert(text: &str) -> String {
    if is_on_github() { github::without_commands(text) } else { text.into() }
}

/// A closed pipe must not stop a run short of its rollback, so errors are ignored.
pub fn say(text: &str) {
    let _ = writeln!(anstream::stdout(), "{}", inert(text));
}

pub fn complain(text: &str) {
    let _ = writeln!(anstream::stderr(), "{}", inert(text));
}

pub struct Console {
    pub terminal: Mutex<Terminal>,
    status_line: ProgressBar,
    print: fn(&str),
}

impl Console {
    pub fn new(verbose: bool, print: fn(&str)) -> Arc<Self> {
        let stderr = std::io::stderr();
        let is_live = stderr.is_terminal()
            && std::io::stdout().is_terminal()
            && AutoStream::choice(&stderr) != ColorChoice::Never;
        let status_line = if is_live { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
        if let Ok(style) = ProgressStyle::with_template("  {spinner:.cyan} wall {elapsed}  {wide_msg}")
            && is_live
        {
            status_line.set_style(style);
            status_line.enable_steady_tick(Duration::from_millis(100));
        }
        Arc::new(Self { terminal: Mutex::new(Terminal::new(verbose)), status_line, print })
    }

    pub fn show(&self, at: Duration, event: &Event) {
        let mut terminal = lock(&self.terminal);
        if let Some(text) = terminal.render(at, event) {
            self.status_line.suspend(|| (self.print)(&text));
        }
        if let Event::Started { .. } = event {
            self.status_line.reset_elapsed();
        }
        if !self.status_line.is_hidden() {
            self.status_line.set_message(terminal.status(at));
        }
    }

    /// The first signal asks for an orderly stop, and the second ends the process.
    pub fn stop_on_signal(self: &Arc<Self>) -> Result<Stop> {
        let stop = Stop::default();
        let (console, own) = (self.clone(), stop.clone());
        let listening = signals::listen(move |count| {
            own.interrupt();
            if count > 1 {
                console.close();
                complain("stopped without finishing the clean-up");
                std::process::exit(Exit::Interrupted.code().into());
            }
            console.status_line.suspend(|| complain("cleaning up; signal again to stop at once"));
        });
        listening.map(|()| stop).map_err(|error| Error::cluster(format!("cannot listen for signals: {error}")))
    }

    pub fn close(&self) {
        self.status_line.finish_and_clear();
    }
}
