//! `kubedrill audit`.

mod cluster;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use clap::{Args, ValueEnum};
use serde::Deserialize;

use cluster::Size;

use super::{
    config::Config,
    console::{self, Console},
    fetch::Binaries,
    reports::ReportOptions,
};
use crate::{
    audit::{Acceptance, Auditor, Input, Progress},
    backend::local::Local,
    base::{
        Error, Result, duration, files,
        text::{count, shell_line},
    },
    event::finding::{Audit, Severity},
    report::{
        self,
        style::{FAINT, STRONG, paint},
    },
    spec::PoolOptions,
    suite::Exit,
};

const SECTION: &str = "audit";

pub const EXIT_STATUSES: &str = "Exit status:
    0  no finding as severe as --fail-on
    1  at least one
    2  wrong usage, or input that has no workload or does not apply
    3  the cluster could not be started, or broke down
  130  interrupted and cleaned up";

#[derive(Clone, Copy, ValueEnum)]
enum FailOn {
    Error,
    Warning,
    Note,
    Never,
}

#[derive(Args)]
pub struct Arguments {
    /// Manifest files and folders, `-` for standard input, or one capture
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The mildest finding that gives exit status 1
    #[arg(long, value_name = "SEVERITY", default_value = "warning")]
    fail_on: FailOn,
    /// Write a scenario for each finding into this folder
    #[arg(long, value_name = "DIR")]
    emit: Option<PathBuf>,
    /// Try faults on this many clusters at once
    #[arg(long, short, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: u16,
    #[command(flatten)]
    size: Size,
    #[command(flatten)]
    binaries: Binaries,
    #[command(flatten)]
    reports: ReportOptions,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Section {
    #[serde(default)]
    pools: BTreeMap<String, PoolOptions>,
    #[serde(default)]
    accept: Vec<Acceptance>,
}

fn progress(progress: Progress) -> String {
    match progress {
        Progress::Settled { workloads, cluster } => {
            paint(STRONG, format_args!("Auditing {} on {cluster}", count(workloads, "workload")))
        }
        Progress::Tried { number, total, attempt, problems } => {
            let alike = Some(attempt.stands_for.len()).filter(|alike| *alike > 0);
            let alike = alike.map(|alike| format!(" (and {alike} like it)")).unwrap_or_default();
            let took = duration::format(Duration::from_secs(attempt.cluster_seconds.round() as u64));
            let seen = if problems.is_empty() { "ok".into() } else { problems.join(", ") };
            let width = total.to_string().len();
            paint(FAINT, format_args!("  {number:>width$}/{total}  {}{alike}, {took}: {seen}", attempt.fault))
        }
    }
}

fn next_step(audit: &Audit, emit: Option<&Path>) -> Option<String> {
    let written = audit.findings.iter().filter(|finding| finding.script.is_some()).count();
    let command = shell_line(&["kubedrill", "run", &emit.filter(|_| written > 0)?.to_string_lossy()]);
    Some(report::printable(&format!("wrote {}, to run with: {command}", count(written, "scenario"))))
}

pub fn execute(arguments: Arguments, config: &Config) -> Result<Exit> {
    let Section { pools, accept } = config.section(SECTION)?.unwrap_or_default();
    let has_pools = !pools.is_empty();
    let place = |error: Error| if has_pools { error.at(config.place_of(SECTION)) } else { error };
    let cluster = arguments.size.cluster(pools).map_err(place)?;
    let mut input = Input::read(&arguments.paths)?;
    if input.capture.is_some() && (has_pools || arguments.size.is_given()) {
        input.remarks.push("a capture brings its own nodes, so `workers`, `zones` and `pools` do not apply".into());
    }
    // kubedrill.yaml may list several, for `run`.
    let version = arguments.binaries.versions().iter().copied().max().unwrap_or_default();
    if arguments.binaries.versions().len() > 1 {
        input.remarks.push(format!("an audit uses one version of Kubernetes: the newest given, {version}"));
    }
    if !cfg!(target_os = "linux") {
        return Err(Error::cluster("an audit needs Linux: it covers an hour or more, which takes the virtual clock"));
    }
    arguments.reports.refuse_inputs(&input.files)?;
    if let Some(folder) = &arguments.emit {
        files::check_writable(folder, "scenarios")?;
        fs::create_dir_all(folder).map_err(|error| files::unwritable(folder, &error))?;
    }
    let mut reports = arguments.reports.open::<Audit>()?;

    let console = Console::new(false, console::complain);
    let own_console = console.clone();
    let auditor = Auditor {
        input: &input,
        cluster,
        accepted: &accept,
        emit: arguments.emit.as_deref(),
        launcher: Arc::new(Local::new(arguments.binaries.binary_source(), version, false)),
        jobs: arguments.jobs.into(),
        stop: console.stop_on_signal()?,
        sink: Arc::new(move |at, event| own_console.show(at, event)),
        on_progress: &|step| console.tell(&progress(step)),
    };
    let (mut audit, mut errors) = auditor.run();
    console.close();
    audit.fail_on = match arguments.fail_on {
        FailOn::Error => Some(Severity::Error),
        FailOn::Warning => Some(Severity::Warning),
        FailOn::Note => Some(Severity::Note),
        FailOn::Never => None,
    };
    if !audit.workloads.is_empty() {
        console::say(&format!("\n{}", report::audit::terminal(&audit)));
    }
    if let Some(text) = &next_step(&audit, arguments.emit.as_deref()) {
        console::say(text);
    }
    let exit = if audit.has_failed() { Exit::Failed } else { Exit::Passed };
    errors.extend(reports.publish(audit));
    errors.iter().for_each(|error| console::complain(&report::diagnostic(error)));
    Ok(errors.iter().map(Exit::for_error).fold(exit, Exit::max))
}
