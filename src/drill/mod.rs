//! One run of one scenario: its cluster, waits, checks, changes and rollback. It knows nothing of Rhai.

mod apply;
mod artifacts;
mod assumptions;
mod changes;
mod checks;
mod conceal;
mod diagnose;
mod doubts;
mod drain;
mod feed;
mod handle;
mod inspect;
mod live;
mod lookup;
mod marks;
mod names;
mod observe;
mod on_failure;
mod pace;
mod procedure;
mod readiness;
mod reads;
mod real_pods;
mod render;
mod rollback;
mod snapshots;
mod verification;
mod wait;

use std::{
    collections::BTreeMap,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};

use live::Live;

use crate::{
    backend::Launcher,
    base::{Error, ErrorKind, Result, Stop, Stopwatch, duration},
    event::{Event, Outcome, Sink, secrets::Secrets},
    snapshot::Store,
};

pub use doubts::Mention;
pub use drain::DrainOptions;
pub use handle::Handle;
pub use marks::Mark;
pub use on_failure::{Announce, Held, Hold, OnFailure};
pub use procedure::{Evidence, Reading};
pub use render::HelmOptions;

const VIRTUAL_TIMEOUT: Duration = Duration::from_secs(600);
const REAL_TIMEOUT: Duration = Duration::from_secs(7200);
/// Simulated nodes miss one heartbeat in this time, and the node controller allows them three.
const LONGEST_SUSPENSION: Duration = Duration::from_secs(10);

pub struct Settings {
    pub launcher: Arc<dyn Launcher>,
    /// Goes into the name of the scenario's namespace.
    pub name: String,
    /// What relative paths start from.
    pub folder: PathBuf,
    pub snapshots: Store,
    pub seed: u64,
    /// Whether a doubt fails the scenario.
    pub strict: bool,
    pub stop: Stop,
    /// Real time allowed, apart from fetching and starting the cluster. The default depends on the clock.
    pub timeout: Option<Duration>,
    pub sink: Sink,
    pub on_failure: OnFailure,
}

#[derive(Default)]
struct State {
    invariants: Vec<Arc<checks::Invariant>>,
    /// How many checks that take time are under way.
    holding: usize,
    /// How often the view was read, and how often something else that changes: a log, the time.
    view_reads: u64,
    polls: u64,
    /// Grows while the scenario waits, and with every event.
    turns: u64,
    /// Inside a condition the view stands still and nothing may change or wait.
    evaluating: bool,
    /// The last rollback runs to its end, whatever asked us to stop.
    finishing: bool,
    /// Real time spent on getting the cluster, which the timeout does not count.
    launch_time: Duration,
    /// Real time spent waiting for a person, which is not the scenario's.
    held_for: Duration,
    has_artifacts: bool,
    checks: usize,
    /// Failures that let the script go on.
    deferred: Vec<Error>,
    snapshots_taken: BTreeMap<String, String>,
    notes: procedure::SharedNotes,
}

struct Inner {
    settings: Settings,
    started: Stopwatch,
    live: OnceLock<Live>,
    state: Mutex<State>,
    random: Mutex<fastrand::Rng>,
    secrets: Mutex<Secrets>,
}

/// A scenario in progress. Its calls block, and belong on the thread that called [`Drill::run`].
#[derive(Clone)]
pub struct Drill(Arc<Inner>);

impl Drill {
    /// Runs `scenario` and then, however it ended, the rollback.
    pub fn run(settings: Settings, scenario: impl FnOnce(&Self) -> Result<()>) -> Outcome {
        let started = Stopwatch::start();
        settings.on_failure.artifacts.iter().for_each(|folder| artifacts::clear(folder));
        let random = Mutex::new(fastrand::Rng::with_seed(settings.seed));
        let (state, secrets) = Default::default();
        let drill = Self(Arc::new(Inner { settings, started, live: OnceLock::new(), state, random, secrets }));
        let guarded = std::panic::AssertUnwindSafe(|| drill.scoped(|| scenario(&drill)));
        let result = std::panic::catch_unwind(guarded)
            .unwrap_or_else(|_| Err(Error::cluster("kubedrill itself crashed; please report this")));
        let cluster_time = drill.now();
        let mut errors = drill.conclude(result);
        drill.publish_procedure();
        drill.close_record(&mut errors);
        let held_for = drill.state().held_for;
        drop(drill);
        Outcome::new(errors, started.elapsed().saturating_sub(held_for), cluster_time)
    }

    fn conclude(&self, result: Result<()>) -> Vec<Error> {
        let (mut errors, checks) = {
            let mut state = self.state();
            state.invariants.clear();
            (state.finishing, state.evaluating, state.holding) = (true, false, 0);
            (std::mem::take(&mut state.deferred), state.checks)
        };
        self.report_assumptions();
        match result {
            Ok(()) if checks == 0 => errors.push(
                Error::violation("the scenario checks nothing")
                    .help("add an assert, eventually, consistently, invariant or snapshot"),
            ),
            Ok(()) => errors.extend(self.report_doubts()),
            Err(error) => errors.push(self.diagnosed(error)),
        }
        // A crash in either must not cost the rollback.
        let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            self.keep_artifacts(&mut errors);
            self.hold(&errors);
        }));
        let rolled_back = self.roll_back_everything().err();
        let is_complete = rolled_back.as_ref().is_none_or(|error| error.kind != ErrorKind::IncompleteRollback);
        errors.extend(rolled_back.into_iter().chain(self.verify_the_end(is_complete).err()));
        // Whatever else went wrong with a dead cluster only follows from its death.
        if let Some(Err(mut death)) = self.0.live.get().map(|live| live.backend.check()) {
            let followers = errors.extract_if(.., |error| error.kind == ErrorKind::Cluster);
            for follower in followers {
                death.locations.extend(follower.locations);
                death
                    .details
                    .extend(follower.details.into_iter().filter(|detail| detail.title == on_failure::ARTIFACTS));
            }
            errors.push(death);
        }
        // For a failure that came only with the rollback.
        self.keep_artifacts(&mut errors);
        errors
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock()
    }

    /// Fails after a signal, or once the scenario has used up its real time.
    pub fn check_stop(&self) -> Result<()> {
        let state = self.state();
        if state.finishing {
            return Ok(());
        }
        self.0.settings.stop.check()?;
        let in_real_time = self.0.live.get().is_some_and(|live| !live.api.clock.is_virtual());
        let is_simulated = self.0.live.get().is_some_and(|live| live.backend.fleet().is_some());
        let suspended = self.0.started.suspended();
        if in_real_time && is_simulated && suspended > LONGEST_SUSPENSION {
            return Err(Error::cluster(format!(
                "the run was suspended for {}, and in real time its simulated nodes then seem to have failed",
                duration::format(suspended)
            ))
            .help("run it again; only the virtual clock stands still during Ctrl-Z"));
        }
        let timeout = self.0.settings.timeout.unwrap_or(if in_real_time { REAL_TIMEOUT } else { VIRTUAL_TIMEOUT });
        if self.0.started.elapsed() <= timeout + state.launch_time {
            return Ok(());
        }
        Err(Error::violation(format!("timed out after {} of real time", duration::format(timeout)))
            .help("look for an endless loop, or raise --timeout"))
    }

    /// The script has read something that can change without an event.
    pub fn note_poll(&self) {
        self.state().polls += 1;
    }

    /// A number that stays the same only while the script neither waits nor takes in events.
    pub fn turns(&self) -> u64 {
        self.state().turns
    }

    pub fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// Cluster time since the cluster was ready.
    pub fn now(&self) -> Duration {
        self.0.live.get().map_or(Duration::ZERO, |live| live.api.clock.now().saturating_sub(live.origin))
    }

    pub fn emit(&self, mut event: Event) {
        self.note_event(&event);
        self.secrets().hide_in_event(&mut event);
        (self.0.settings.sink)(self.now(), &event);
    }

    fn warn(&self, text: impl Into<String>) {
        self.emit(Event::Warning { text: text.into() });
    }

    /// `count` different items, chosen by the run's seed.
    pub fn pick<T>(&self, mut items: Vec<T>, count: usize) -> Result<Vec<T>> {
        if count > items.len() {
            return Err(Error::usage(format!("cannot pick {count} from an array of {}", items.len())));
        }
        self.0.random.lock().shuffle(&mut items);
        items.truncate(count);
        Ok(items)
    }
}
