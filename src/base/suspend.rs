//! Ctrl-Z: stopping every simulated cluster together with this process, and leaving that time out afterwards.

use std::{
    pin::pin,
    sync::Weak,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, RwLock, RwLockReadGuard};

/// How long this process has been suspended in all. It is locked throughout a suspension, so that no thread can read
/// a clock between waking up and that clock being set back.
static SUSPENDED: RwLock<Duration> = RwLock::new(Duration::ZERO);
static FOLLOWERS: Mutex<Vec<Weak<dyn Follower>>> = Mutex::new(vec![]);

/// The stages of one suspension, in their order.
#[derive(Clone, Copy)]
#[cfg_attr(not(unix), allow(dead_code, reason = "only Unix suspends a process"))]
pub enum Stage {
    Stop,
    /// The programs are still stopped, and have been for at least this long.
    SetBack(Duration),
    Continue,
}

/// Something that must be paused while this process is suspended.
#[cfg_attr(not(unix), allow(dead_code, reason = "only Unix suspends a process"))]
pub trait Follower: Send + Sync {
    fn follow(&self, stage: Stage);
}

pub fn enlist(follower: Weak<dyn Follower>) {
    let mut followers = FOLLOWERS.lock();
    followers.retain(|known| known.strong_count() > 0);
    followers.push(follower);
}

/// Keeps a suspension from starting until it is dropped. Its holder may not read a clock.
pub fn defer() -> RwLockReadGuard<'static, Duration> {
    SUSPENDED.read()
}

/// `stop_process` returns when this process has been continued.
#[cfg(unix)]
pub fn suspend(stop_process: impl FnOnce()) {
    /// Time for the child processes to stop. Setting a clock back too far would make their time run backwards.
    const STOPPING: Duration = Duration::from_millis(20);
    let mut suspended = SUSPENDED.write();
    let followers: Vec<_> = FOLLOWERS.lock().iter().filter_map(Weak::upgrade).collect();
    let enter = |stage| followers.iter().for_each(|follower| follower.follow(stage));
    enter(Stage::Stop);
    std::thread::sleep(STOPPING);
    let start = Instant::now();
    stop_process();
    let length = start.elapsed();
    *suspended += length;
    enter(Stage::SetBack(length));
    enter(Stage::Continue);
}

/// Measures real time, less that for which this process was suspended.
#[derive(Clone, Copy, Debug)]
pub struct Stopwatch {
    started: Instant,
    suspended_before: Duration,
}

impl Stopwatch {
    pub fn start() -> Self {
        let suspended = defer();
        Self { started: Instant::now(), suspended_before: *suspended }
    }

    pub fn elapsed(&self) -> Duration {
        let suspended = defer();
        self.started.elapsed().saturating_sub(*suspended - self.suspended_before)
    }

    pub fn suspended(&self) -> Duration {
        *defer() - self.suspended_before
    }
}

/// Like tokio's timeout, but time spent suspended does not count.
pub async fn timeout<T>(limit: Duration, work: impl Future<Output = T>) -> Result<T, tokio::time::error::Elapsed> {
    let (watch, mut work) = (Stopwatch::start(), pin!(work));
    loop {
        match tokio::time::timeout(limit.saturating_sub(watch.elapsed()), &mut work).await {
            Err(_) if watch.elapsed() < limit => {}
            result => return result,
        }
    }
}
