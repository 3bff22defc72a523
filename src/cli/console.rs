//! Printing, with a live status line where there is a terminal to draw it on.

use std::{
    io::{IsTerminal, Write},
    sync::{Arc, Mutex},
    time::Duration,
};

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    clock::{Stop, lock},
    model::{Error, Result, event::Event},
    report::Terminal,
    suite::{Exit, signals},
};

/// A closed pipe must not stop a run short of its rollback, so errors are ignored.
pub fn say(text: &str) {
    let _ = writeln!(anstream::stdout(), "{text}");
}

pub fn complain(text: &str) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub struct Console {
    pub terminal: Mutex<Terminal>,
    status_line: ProgressBar,
    print: fn(&str),
    /// What to run if a second signal cuts the clean-up short.
    remedy: Mutex<Option<String>>,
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
        Arc::new(Self { terminal: Mutex::new(Terminal::new(verbose)), status_line, print, remedy: Mutex::default() })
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
                let remedy = lock(&console.remedy).as_ref().map(|command| format!("; finish it with: {command}"));
                complain(&format!("stopped without finishing the clean-up{}", remedy.unwrap_or_default()));
                std::process::exit(Exit::Interrupted.code().into());
            }
            console.aside(|| complain("cleaning up; signal again to stop at once"));
        });
        listening.map(|()| stop).map_err(|error| Error::cluster(format!("cannot listen for signals: {error}")))
    }

    pub fn on_second_signal(&self, remedy: String) {
        *lock(&self.remedy) = Some(remedy);
    }

    /// Runs `work` with the status line out of the way.
    pub fn aside<T>(&self, work: impl FnOnce() -> T) -> T {
        self.status_line.suspend(work)
    }

    pub fn tell(&self, text: &str) {
        self.aside(|| (self.print)(text));
    }

    pub fn close(&self) {
        self.status_line.finish_and_clear();
    }
}
