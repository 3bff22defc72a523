//! When a scenario must stop: after a signal, or once it has used up its real time.

use std::time::Duration;

use parking_lot::Mutex;

use super::Session;
use crate::base::{Error, Result, Stop, Stopwatch, duration};

const VIRTUAL_TIMEOUT: Duration = Duration::from_secs(600);
const REAL_TIMEOUT: Duration = Duration::from_secs(7200);
/// Simulated nodes miss one heartbeat in this time, and the node controller allows them three.
const LONGEST_SUSPENSION: Duration = Duration::from_secs(10);

pub struct Limits {
    stop: Stop,
    timeout: Option<Duration>,
    started: Stopwatch,
    excused: Mutex<Duration>,
}

impl Limits {
    pub fn new(stop: Stop, timeout: Option<Duration>) -> Self {
        Self { stop, timeout, started: Stopwatch::start(), excused: Mutex::default() }
    }

    /// The time that `work` takes does not count towards the timeout.
    pub fn excuse<T>(&self, work: impl FnOnce() -> T) -> T {
        let (start, result) = (Stopwatch::start(), work());
        self.extend(start.elapsed());
        result
    }

    pub fn extend(&self, time: Duration) {
        *self.excused.lock() += time;
    }

    pub fn check(&self, session: Option<&Session>) -> Result<()> {
        self.stop.check()?;
        let in_real_time = session.is_some_and(|session| !session.api.clock.is_virtual());
        let is_simulated = session.is_some_and(|session| session.backend.fleet().is_some());
        let suspended = self.started.suspended();
        if in_real_time && is_simulated && suspended > LONGEST_SUSPENSION {
            return Err(Error::cluster(format!(
                "the run was suspended for {}, and in real time its simulated nodes then seem to have failed",
                duration::format(suspended)
            ))
            .help("run it again; only the virtual clock stands still during Ctrl-Z"));
        }
        let timeout = self.timeout.unwrap_or(if in_real_time { REAL_TIMEOUT } else { VIRTUAL_TIMEOUT });
        if self.started.elapsed() <= timeout + *self.excused.lock() {
            return Ok(());
        }
        Err(Error::violation(format!("timed out after {} of real time", duration::format(timeout)))
            .help("look for an endless loop, or raise --timeout"))
    }
}
