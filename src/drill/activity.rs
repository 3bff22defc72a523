//! Typed records of what a scenario does and checks. A listener gets each one before the cluster's state moves on.

use std::{
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    time::Duration,
};

use parking_lot::Mutex;
use serde_json::Value;

use super::{Drill, Handle};
use crate::{
    base::Result,
    change::{Change, Effect, Subject, Wording, fault::Fault},
    event::{Event, Reach, procedure::Timing},
    k8s::{Kind, Target},
};

/// One thing that a check read. In a value, a handle is its name.
pub enum Reading {
    /// `member` is as a script writes it: `ready`, `condition("Ready")`.
    Member {
        handle: Handle,
        member: String,
        value: Value,
    },
    List {
        kind: Kind,
        selector: String,
        names: Value,
    },
}

#[derive(Default)]
pub struct Evidence {
    /// The condition, as the script has it.
    pub criterion: String,
    /// Oldest first.
    pub readings: Vec<Reading>,
}

pub struct HelmCall<'a> {
    pub release: &'a str,
    pub namespace: &'a str,
    pub is_upgrade: bool,
    /// What a person would run in the script's folder.
    pub command: &'a [String],
}

pub enum Activity<'a> {
    /// An event, with its secret values not yet redacted.
    Event(&'a Event),
    /// A change was made or refused. `position` is the journal's position before the change.
    Changed {
        change: &'a Change,
        result: &'a Result<Effect>,
        position: u64,
    },
    /// The changes up to `GroupEnded` amount to one manual command, such as the evictions of one `kubectl drain`.
    GroupStarted {
        target: &'a Target,
        reach: Reach,
        wording: &'a Wording,
    },
    /// The same for the changes of one `helm upgrade --install`, which Helm also undoes as one.
    HelmStarted(&'a HelmCall<'a>),
    GroupEnded {
        has_succeeded: bool,
    },
    /// A fault has ended by itself.
    FaultEnded(&'a Fault),
    /// A check has held. Its evidence is worked out only if the listener asks.
    Checked(Timing, Box<dyn FnOnce() -> Evidence + 'a>),
    Awaited {
        handle: &'a Handle,
        timeout: Duration,
        is_ready: bool,
    },
    /// An `assert_fails` that began at the [moment](Drill::moment) `since` caught a failure matching `words`.
    FailedAsExpected {
        since: usize,
        words: &'a str,
    },
    /// The script's own `rollback()` has undone changes.
    RolledBack,
    /// After `RolledBack`, the rollback has waited for these workloads to be healthy.
    Recovered(&'a [Subject]),
    Paused(Duration),
    /// `setup()` begins or ends.
    Setup(bool),
    /// A snapshot was taken, after the placement had been watched for `idle`.
    Placed {
        name: &'a str,
        placement: &'a Value,
        idle: Duration,
    },
    /// The script is about to change this object, or to put its name into a string.
    Used(&'a Handle),
    Aliased(&'a Handle),
    /// The last rollback is over.
    Ended,
}

pub trait Listener: Send {
    /// The listener may read from the cluster; the view is frozen during the call.
    fn hear(&mut self, drill: &Drill, activity: Activity);
}

pub struct Audience {
    listener: Mutex<Option<Box<dyn Listener>>>,
    count: AtomicUsize,
}

impl Audience {
    pub fn new(listener: Option<Box<dyn Listener>>) -> Self {
        Self { listener: Mutex::new(listener), count: AtomicUsize::new(0) }
    }

    pub fn count(&self) -> usize {
        self.count.load(SeqCst)
    }

    /// Nothing is announced inside a condition, which may run many times. The listener itself runs as a condition.
    pub fn announce(&self, drill: &Drill, activity: Activity) {
        if drill.waiter().is_in_condition() {
            return;
        }
        if let Some(listener) = &mut *self.listener.lock() {
            drill.waiter().evaluate(|| listener.hear(drill, activity));
            self.count.fetch_add(1, SeqCst);
        }
    }

    /// Drops the listener, because the handles that it holds would keep the cluster alive.
    pub fn dismiss(&self, drill: &Drill) {
        self.announce(drill, Activity::Ended);
        self.listener.lock().take();
    }
}
