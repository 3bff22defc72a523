//! Timers in cluster time, for the simulated machines.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Punctuality {
    /// A step of the clock ends at this timer.
    Exact,
    /// May be late by a step. For heartbeats, which would otherwise cut every step short.
    Loose,
}

type Key = (Duration, u64);

#[derive(Default)]
struct Queue {
    waiting: BTreeMap<Key, (Punctuality, oneshot::Sender<()>)>,
    serial: u64,
}

#[derive(Default)]
pub struct Timers {
    queue: Mutex<Queue>,
    changed: Notify,
}

/// Takes an abandoned timer off the queue.
struct Registration<'a>(&'a Timers, Key);

impl Drop for Registration<'_> {
    fn drop(&mut self) {
        self.0.queue.lock().waiting.remove(&self.1);
    }
}

impl Timers {
    pub async fn wait(&self, due: Duration, punctuality: Punctuality) {
        let (fire, fired) = oneshot::channel();
        let _registration = {
            let mut queue = self.queue.lock();
            queue.serial += 1;
            let key = (due, queue.serial);
            queue.waiting.insert(key, (punctuality, fire));
            Registration(self, key)
        };
        self.changed.notify_one();
        let _ = fired.await;
    }

    pub fn next_exact(&self) -> Option<Duration> {
        let queue = self.queue.lock();
        queue.waiting.iter().find(|(_, (punctuality, _))| *punctuality == Punctuality::Exact).map(|((due, _), _)| *due)
    }

    pub fn time_jumped(&self) {
        self.changed.notify_one();
    }

    /// Fires timers as they come due, whether by real time or by a jump.
    pub async fn drive(&self, now: impl Fn() -> Duration) {
        loop {
            let now = now();
            match self.fire_due(now) {
                Some(next) => drop(tokio::time::timeout(next - now, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    fn fire_due(&self, now: Duration) -> Option<Duration> {
        let mut queue = self.queue.lock();
        loop {
            let first = queue.waiting.first_entry()?;
            if first.key().0 > now {
                return Some(first.key().0);
            }
            let _ = first.remove().1.send(());
        }
    }
}
