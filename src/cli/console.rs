//! Printing, with a live status line where there is a terminal to draw it on.

use std::{
    io::{self, IsTerminal, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use anstream::{AutoStream, ColorChoice};
use indicatif::{ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use super::reports::is_on_github;
use crate::{
    base::{
        Error, Result, Stop,
        text::{indent, shell_line},
    },
    drill::{Announce, Held},
    event::Event,
    report::{
        self, Terminal, github, printable,
        style::{NOTICE, paint},
    },
    suite::{Exit, Tally, signals},
};

const TICK: Duration = Duration::from_millis(100);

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

/// One line of input, or `None` at its end.
pub fn ask(question: &str) -> io::Result<Option<String>> {
    let _ = write!(anstream::stdout(), "{}", inert(question)).and_then(|()| io::stdout().flush());
    let answer = io::stdin().lines().next().transpose()?;
    // Only a terminal echoes the end of the line.
    if answer.is_none() || !io::stdin().is_terminal() {
        say("");
    }
    Ok(answer)
}

pub struct Console {
    pub terminal: Mutex<Terminal>,
    status_line: ProgressBar,
    print: fn(&str),
    /// What to run if a second signal cuts the clean-up short.
    remedy: Mutex<Option<String>>,
    /// Parallel runs' output is buffered, so the status line then shows the wall time of the whole suite.
    is_parallel: AtomicBool,
    has_held: AtomicBool,
}

impl Console {
    pub fn new(verbose: bool, print: fn(&str)) -> Arc<Self> {
        let stderr = std::io::stderr();
        let is_live = stderr.is_terminal()
            && std::io::stdout().is_terminal()
            && AutoStream::choice(&stderr) != ColorChoice::Never;
        let status_line = if is_live { ProgressBar::new_spinner() } else { ProgressBar::hidden() };
        if let Ok(style) = ProgressStyle::with_template("  {spinner:.cyan} {prefix}wall {elapsed}  {wide_msg}")
            && is_live
        {
            status_line.set_style(style);
            status_line.enable_steady_tick(TICK);
        }

        Arc::new(Self {
            terminal: Mutex::new(Terminal::new(verbose)),
            status_line,
            print,
            remedy: Mutex::default(),
            is_parallel: false.into(),
            has_held: false.into(),
        })
    }

    pub fn show(&self, at: Duration, event: &Event) {
        let mut terminal = self.terminal.lock();
        if let Some(text) = terminal.render(at, event) {
            self.status_line.suspend(|| (self.print)(&text));
        }
        if matches!(event, Event::Started { .. }) && !self.is_parallel.load(SeqCst) {
            self.status_line.reset_elapsed();
        }
        if !self.status_line.is_hidden() {
            self.status_line.set_message(terminal.status(at));
        }
    }

    /// Shows how far the suite has got.
    pub fn counter(self: &Arc<Self>) -> Box<dyn Fn(Tally) + Send + Sync> {
        let console = self.clone();
        Box::new(move |tally| {
            let running = Some(tally.started - tally.finished).filter(|running| *running > 1);
            console.is_parallel.fetch_or(running.is_some(), SeqCst);
            let running = running.map(|running| format!(", {running} running")).unwrap_or_default();
            if tally.planned > 1 {
                console.status_line.set_prefix(format!("{}/{} done{running}  ", tally.finished, tally.planned));
            }
        })
    }

    /// Tells how to reach a cluster that is being held, and why one might want to.
    pub fn announcer(self: &Arc<Self>) -> Announce {
        let console = self.clone();
        Arc::new(move |held: &Held| {
            console.has_held.store(true, SeqCst);
            let problems: String =
                held.errors.iter().map(|error| format!("\n{}\n", report::diagnostic(error))).collect();
            let text = format!(
                "{problems}\n{} as the script left it, in real time, with the namespace {}. In another terminal:\n\n    export KUBECONFIG={}\n    kubectl get pods -o wide\n\nCtrl-C rolls back and ends the run.",
                paint(NOTICE, "Holding the cluster"),
                held.namespace,
                printable(&shell_line(&[held.kubeconfig.to_string_lossy()]))
            );
            console.status_line.suspend(|| (console.print)(&indent(&text, 2)));
        })
    }

    pub fn has_held(&self) -> bool {
        self.has_held.load(SeqCst)
    }

    /// The first signal asks for an orderly stop, and the second ends the process.
    pub fn stop_on_signal(self: &Arc<Self>) -> Result<Stop> {
        let stop = Stop::default();
        let (console, to_stop) = (self.clone(), stop.clone());
        let listening = signals::listen(move |count| {
            to_stop.interrupt();
            if count > 1 {
                console.close();
                let remedy = console.remedy.lock().as_ref().map(|command| format!("; finish it with: {command}"));
                complain(&format!("stopped without finishing the clean-up{}", remedy.unwrap_or_default()));
                std::process::exit(Exit::Interrupted.code().into());
            }
            console.aside(|| complain("cleaning up; signal again to stop at once"));
        });
        listening.map(|()| stop).map_err(|error| Error::cluster(format!("cannot listen for signals: {error}")))
    }

    /// For an event outside any scenario.
    pub fn notify(&self, event: &Event) {
        self.show(Duration::ZERO, event);
    }

    pub fn on_second_signal(&self, remedy: String) {
        *self.remedy.lock() = Some(remedy);
    }

    /// Runs `work` with the status line out of the way.
    pub fn aside<T>(&self, work: impl FnOnce() -> T) -> T {
        self.status_line.suspend(work)
    }

    pub fn tell(&self, text: &str) {
        self.aside(|| (self.print)(text));
    }

    /// After `close`, for another run with a summary of its own.
    pub fn reopen(&self) {
        self.terminal.lock().forget_results();
        if !self.status_line.is_hidden() {
            self.status_line.reset();
            self.status_line.set_prefix("");
            self.status_line.enable_steady_tick(TICK);
        }
    }

    pub fn close(&self) {
        self.status_line.finish_and_clear();
    }
}
