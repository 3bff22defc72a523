//! `kubedrill run`.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use clap::{Args, ValueEnum};

use super::{
    console::{self, Console},
    fetch::Binaries,
};
use crate::{
    backend::{Launcher, local::Local},
    clock::lock,
    cluster::files,
    model::{Error, Result, duration, event::Status},
    report::JsonReport,
    suite::{self, Exit, Scenario, Suite},
};

#[derive(Clone, Copy, ValueEnum)]
enum BackendChoice {
    /// The upstream control plane as child processes, with simulated nodes
    Local,
}

#[derive(Args)]
pub struct Arguments {
    /// Scenario files, or folders to search
    #[arg(default_value = "scenarios")]
    paths: Vec<PathBuf>,
    /// Run only scenarios with one of these tags
    #[arg(long, value_delimiter = ',')]
    tag: Vec<String>,
    /// Run only scenarios whose path or title contains this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Run each scenario this many times, with a new seed each time
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,
    /// Stop after the first scenario that fails
    #[arg(long)]
    fail_fast: bool,
    /// The seed for pick() [default: random]
    #[arg(long)]
    seed: Option<u64>,
    /// Give param(NAME) this value
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = parse_parameter)]
    parameters: Vec<(String, String)>,
    /// Real time allowed for one scenario [default: 10m on the virtual clock, else 2h]
    #[arg(long, value_name = "DURATION", value_parser = parse_timeout)]
    timeout: Option<Duration>,
    /// Turn the virtual clock off
    #[arg(long)]
    real_time: bool,
    /// Where scenarios run
    #[arg(long, default_value = "local")]
    backend: BackendChoice,
    /// Write new and changed snapshots instead of failing
    #[arg(long)]
    update: bool,
    /// Keep snapshots in this folder
    #[arg(long, value_name = "DIR")]
    snapshot_dir: Option<PathBuf>,
    /// Write a JSON report
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also show each change, each check and what happens to nodes and pods
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    binaries: Binaries,
}

fn parse_parameter(text: &str) -> Result<(String, String), &'static str> {
    let pair = text.split_once('=').filter(|(name, _)| !name.is_empty());
    pair.map(|(name, value)| (name.into(), value.into())).ok_or("expected NAME=VALUE")
}

fn parse_timeout(text: &str) -> Result<Duration, &'static str> {
    duration::parse(text)
        .ok()
        .filter(|timeout| !timeout.is_zero())
        .ok_or("expected a duration above zero, like 90s or 1h30m")
}

impl Arguments {
    fn select(&self) -> Result<Vec<Scenario>> {
        let mut scenarios = suite::discover(&self.paths)?;
        let filter = self.filter.as_deref().unwrap_or_default();
        scenarios.retain(|scenario| {
            let tagged = self.tag.is_empty() || self.tag.iter().any(|tag| scenario.header.tags.contains(tag));
            // The tags of a file that cannot be read are unknown, and its error must not be lost.
            (tagged || scenario.text.is_err())
                && (scenario.path.to_string_lossy().contains(filter) || scenario.title().contains(filter))
        });
        if scenarios.is_empty() { Err(Error::usage("no scenario matches --tag and --filter")) } else { Ok(scenarios) }
    }

    fn launchers(&self) -> Vec<Arc<dyn Launcher>> {
        let launcher = |version: &_| match self.backend {
            BackendChoice::Local => {
                Arc::new(Local::new(self.binaries.supply(), *version, self.real_time)) as Arc<dyn Launcher>
            }
        };
        self.binaries.versions.iter().map(launcher).collect()
    }
}

pub fn execute(arguments: Arguments) -> Result<Exit> {
    let started = Instant::now();
    let scenarios = arguments.select()?;
    let report = Arc::new(Mutex::new(JsonReport::default()));
    // An unwritable path shows now and not after the run, and no older report is taken for this run's.
    if let Some(path) = arguments.json.as_ref().filter(|path| !path.starts_with("/dev")) {
        files::write_whole(path, &lock(&report).text())?;
    }
    let console = Console::new(arguments.verbose, console::say);
    let (own_console, own_report) = (console.clone(), arguments.json.is_some().then(|| report.clone()));
    let suite = Suite {
        launchers: arguments.launchers(),
        repeat: arguments.repeat as usize,
        seed: arguments.seed.unwrap_or_else(suite::fresh_seed),
        parameters: arguments.parameters.into_iter().collect(),
        timeout: arguments.timeout,
        fail_fast: arguments.fail_fast,
        update_snapshots: arguments.update,
        snapshot_dir: arguments.snapshot_dir,
        stop: console.stop_on_signal()?,
        sink: Arc::new(move |at, event| {
            own_console.show(at, event);
            own_report.iter().for_each(|report| lock(report).record(at, event));
        }),
    };
    let outcomes = suite.run(&scenarios);
    console.close();
    console::say(&lock(&console.terminal).summary(suite.planned(&scenarios) - outcomes.len(), started.elapsed()));
    if !outcomes.is_empty() && outcomes.iter().all(|outcome| outcome.status == Status::Skipped) {
        console::complain("nothing ran: every scenario was skipped");
    }
    let exit = Exit::for_run(&outcomes, suite.stop.is_interrupted());
    match arguments.json.map_or(Ok(()), |path| files::write_whole(&path, &lock(&report).text())) {
        Ok(()) => Ok(exit),
        Err(error) => {
            console::complain(&crate::report::diagnostic(&error));
            Ok(exit.max(Exit::for_error(&error)))
        }
    }
}
