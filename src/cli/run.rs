//! `kubedrill run`.

use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use clap::Args;

use super::{
    backends::Backends,
    config::Config,
    console::{self, Console},
    reports::ReportOptions,
    runbooks::RunbookOptions,
};
use crate::{
    clock::lock,
    model::{Error, Result, duration, event::Status},
    suite::{self, Exit, Scenario, Suite},
};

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

    /// Write new and changed snapshots instead of failing
    #[arg(long)]
    update: bool,
    /// Keep snapshots in this folder
    #[arg(long, value_name = "DIR")]
    snapshot_dir: Option<PathBuf>,

    /// Also show each change, each check and what happens to nodes and pods
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    backends: Backends,
    #[command(flatten)]
    reports: ReportOptions,
    #[command(flatten)]
    runbooks: RunbookOptions,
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
}

pub fn execute(arguments: Arguments, config: &Config) -> Result<Exit> {
    let started = Instant::now();
    let scenarios = arguments.select()?;
    let outputs = Arc::new(Mutex::new((arguments.reports.open()?, arguments.runbooks.open()?)));
    let console = Console::new(arguments.verbose, console::say);
    let (own_console, own_outputs) = (console.clone(), outputs.clone());
    let stop = console.stop_on_signal()?;
    let launchers = arguments.backends.launchers(config, &console, &stop).inspect_err(|_| console.close())?;
    launchers
        .iter()
        .filter_map(|launcher| launcher.recovery_command())
        .for_each(|command| console.on_second_signal(command));
    let suite = Suite {
        launchers,
        repeat: arguments.repeat as usize,
        seed: arguments.seed.unwrap_or_else(suite::fresh_seed),
        parameters: arguments.parameters.into_iter().collect(),
        timeout: arguments.timeout,
        fail_fast: arguments.fail_fast,
        update_snapshots: arguments.update,
        snapshot_dir: arguments.snapshot_dir,
        stop,
        sink: Arc::new(move |at, event| {
            own_console.show(at, event);
            let (reports, runbooks) = &mut *lock(&own_outputs);
            reports.record(at, event);
            runbooks.record(at, event);
        }),
    };
    let outcomes = suite.run(&scenarios);
    let notify = |event| console.show(Duration::ZERO, &event);
    let mut errors: Vec<Error> = suite.launchers.iter().filter_map(|launcher| launcher.finish(&notify).err()).collect();
    console.close();
    console::say(&lock(&console.terminal).summary(suite.planned(&scenarios) - outcomes.len(), started.elapsed()));
    if !outcomes.is_empty() && outcomes.iter().all(|outcome| outcome.status == Status::Skipped) {
        console::complain("nothing ran: every scenario was skipped");
    }
    let (reports, runbooks) = &mut *lock(&outputs);
    errors.extend(reports.finish().into_iter().chain(runbooks.finish()));
    errors.iter().for_each(|error| console::complain(&crate::report::diagnostic(error)));
    Ok(errors.iter().map(Exit::for_error).fold(Exit::for_run(&outcomes, suite.stop.is_interrupted()), Exit::max))
}
