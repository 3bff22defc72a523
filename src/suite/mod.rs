//! Finding scenarios and running them, one after the other.

mod discovery;
mod exit;
pub mod signals;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

pub use discovery::{Scenario, discover};
pub use exit::Exit;

use crate::{
    backend::{Launcher, binaries::Supply, local::Local},
    clock::Stop,
    cluster::files,
    drill::{Drill, Settings},
    model::{
        Error, ErrorKind,
        event::{Event, Outcome, Sink, Status},
        version::Version,
    },
    script,
    snapshot::Store,
};

/// Nested closures and deep manifests need far more than a thread's default.
const STACK_SIZE: usize = 256 << 20;

/// How to run scenarios.
pub struct Suite {
    /// Each scenario runs on each of these.
    pub launchers: Vec<Arc<dyn Launcher>>,
    pub repeat: usize,
    /// For the first round; each further round adds one.
    pub seed: u64,
    pub parameters: BTreeMap<String, String>,
    /// Real time for one scenario. The default depends on the clock.
    pub timeout: Option<Duration>,
    pub fail_fast: bool,
    pub update_snapshots: bool,
    pub snapshot_dir: Option<PathBuf>,
    pub stop: Stop,
    pub sink: Sink,
}

/// A seed that is short to type, and that JSON readers keep exact.
pub fn fresh_seed() -> u64 {
    fastrand::u64(..1_000_000)
}

/// Runs one scenario file on a fresh `local` cluster, rolls it back, and prints nothing.
///
/// It blocks until then. Snapshots are compared, never updated.
pub fn run_scenario(path: impl Into<PathBuf>) -> Outcome {
    let launcher: Arc<dyn Launcher> = Arc::new(Local::new(Supply::from_environment(), Version::default(), false));
    let suite = Suite {
        launchers: vec![],
        repeat: 1,
        seed: fresh_seed(),
        parameters: BTreeMap::new(),
        timeout: None,
        fail_fast: false,
        update_snapshots: false,
        snapshot_dir: None,
        stop: Stop::default(),
        sink: Arc::new(|_, _| {}),
    };
    suite.run_one(&launcher, &Scenario::load(path.into()), suite.seed)
}

impl Suite {
    pub fn planned(&self, scenarios: &[Scenario]) -> usize {
        self.launchers.len() * self.repeat * scenarios.len()
    }

    /// Fewer outcomes than planned mean that the run was cut short.
    pub fn run(&self, scenarios: &[Scenario]) -> Vec<Outcome> {
        let mut outcomes: Vec<Outcome> = vec![];
        for launcher in &self.launchers {
            for round in 0..self.repeat {
                for scenario in scenarios {
                    let has_failed =
                        outcomes.last().is_some_and(|last| matches!(last.status, Status::Failed | Status::Error));
                    if self.stop.is_interrupted() || (self.fail_fast && has_failed) {
                        return outcomes;
                    }
                    outcomes.push(self.run_one(launcher, scenario, self.seed.wrapping_add(round as u64)));
                }
            }
        }
        outcomes
    }

    fn run_one(&self, launcher: &Arc<dyn Launcher>, scenario: &Scenario, seed: u64) -> Outcome {
        (self.sink)(
            Duration::ZERO,
            &Event::Started {
                path: scenario.path.display().to_string(),
                title: scenario.title(),
                tags: scenario.header.tags.clone(),
                backend: launcher.name().into(),
                kubernetes: launcher.version().to_string(),
                seed,
            },
        );
        let settings = Settings {
            launcher: launcher.clone(),
            name: scenario.name(),
            folder: files::folder_of(&scenario.path).into(),
            snapshots: Store::for_script(&scenario.path, self.snapshot_dir.as_deref(), self.update_snapshots),
            seed,
            stop: self.stop.clone(),
            timeout: self.timeout,
            sink: self.sink.clone(),
        };
        let run = || {
            Drill::run(settings, |drill| {
                script::run(drill, &scenario.path, scenario.text.as_ref().map_err(Error::clone)?, &self.parameters)
            })
        };
        // The control plane's processes are tied to this thread, and die with it.
        let outcome = std::thread::scope(|scope| {
            let thread =
                std::thread::Builder::new().name("scenario".into()).stack_size(STACK_SIZE).spawn_scoped(scope, run);
            thread.ok()?.join().ok()
        });
        let crashed = || {
            Outcome::new(
                vec![Error::new(ErrorKind::Cluster, "the scenario's thread could not start, or crashed")],
                Duration::ZERO,
                Duration::ZERO,
            )
        };
        let outcome = outcome.unwrap_or_else(crashed);
        (self.sink)(outcome.cluster_time, &Event::Finished(outcome.clone()));
        outcome
    }
}
