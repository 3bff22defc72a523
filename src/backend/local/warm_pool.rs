//! Control planes that start while an earlier scenario runs. Each is new, and serves one scenario.

use std::{
    collections::VecDeque,
    sync::{
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{Receiver, RecvTimeoutError, channel},
    },
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    boot::{Boot, Booted},
    children::Children,
};
use crate::{
    backend::control_plane::Parts,
    base::{Result, Stop},
    spec::ClusterSpec,
};

struct Standby {
    booted: Receiver<Booted>,
    cancel: Stop,
}

impl Standby {
    fn start(boot: Boot) -> Option<Self> {
        let ((deliver, booted), cancel) = (channel(), Stop::default());
        let stop = cancel.clone();
        let keep = move || {
            let mut result = boot.run(&ClusterSpec::default(), &stop);
            let in_use = result.as_mut().ok().map(|parts| parts.control_plane.watch_for_end());
            // Moved, so that the channel closes.
            drop({ deliver }.send(result));
            // The processes end with this thread.
            let _ = in_use.map(|in_use| in_use.recv());
        };
        std::thread::Builder::new().name("standby".into()).spawn(keep).ok().map(|_| Self { booted, cancel })
    }
}

/// Returns once its processes and its folder are gone.
impl Drop for Standby {
    fn drop(&mut self) {
        self.cancel.interrupt();
        drop(self.booted.recv());
    }
}

#[derive(Default)]
pub struct WarmPool {
    standbys: Mutex<VecDeque<Standby>>,
    expected: AtomicUsize,
}

impl WarmPool {
    /// See [`Launcher::expect`](crate::backend::Launcher::expect).
    pub fn expect(&self, launches: usize) {
        self.expected.store(launches, SeqCst);
        if launches == 0 {
            self.standbys.lock().clear();
        }
    }

    /// The oldest standby, unless there is none or it has failed. Meanwhile `boot` starts the next ones.
    pub(super) fn take(&self, boot: &Boot, stop: &Stop) -> Result<Option<Parts<Children>>> {
        let oldest = {
            let mut standbys = self.standbys.lock();
            let oldest = standbys.pop_front();
            let lacking = self.expected.load(SeqCst).saturating_sub(1 + standbys.len());
            standbys.extend((0..lacking).filter_map(|_| Standby::start(boot.clone())));
            oldest
        };
        let Some(standby) = oldest else { return Ok(None) };
        loop {
            match standby.booted.recv_timeout(Duration::from_millis(50)) {
                Err(RecvTimeoutError::Timeout) => stop.check()?,
                booted => return Ok(booted.ok().and_then(Result::ok)),
            }
        }
    }
}
