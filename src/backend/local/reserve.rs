//! Control planes that start while an earlier scenario runs. Each is new, and serves one scenario.

use std::{
    collections::VecDeque,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{Receiver, RecvTimeoutError, channel},
    },
    time::Duration,
};

use super::{
    boot::{Boot, Booted},
    children::Children,
};
use crate::{
    backend::simulated::Parts,
    clock::{Stop, lock},
    model::{Result, spec::ClusterSpec},
};

struct Spare {
    booted: Receiver<Booted>,
    cancel: Stop,
}

impl Spare {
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
        std::thread::Builder::new().name("spare".into()).spawn(keep).ok().map(|_| Self { booted, cancel })
    }
}

/// Returns once its processes and its folder are gone.
impl Drop for Spare {
    fn drop(&mut self) {
        self.cancel.interrupt();
        drop(self.booted.recv());
    }
}

#[derive(Default)]
pub struct Reserve {
    spares: Mutex<VecDeque<Spare>>,
    expected: AtomicUsize,
}

impl Reserve {
    /// See [`Launcher::expect`](crate::backend::Launcher::expect).
    pub fn expect(&self, launches: usize) {
        self.expected.store(launches, SeqCst);
        if launches == 0 {
            lock(&self.spares).clear();
        }
    }

    /// The oldest spare, unless there is none or it has failed. Meanwhile `boot` starts the next ones.
    pub(super) fn take(&self, boot: &Boot, stop: &Stop) -> Result<Option<Parts<Children>>> {
        let oldest = {
            let mut spares = lock(&self.spares);
            let oldest = spares.pop_front();
            let lacking = self.expected.load(SeqCst).saturating_sub(1 + spares.len());
            spares.extend((0..lacking).filter_map(|_| Spare::start(boot.clone())));
            oldest
        };
        let Some(spare) = oldest else { return Ok(None) };
        loop {
            match spare.booted.recv_timeout(Duration::from_millis(50)) {
                Err(RecvTimeoutError::Timeout) => stop.check()?,
                booted => return Ok(booted.ok().and_then(Result::ok)),
            }
        }
    }
}
