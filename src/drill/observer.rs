//! The view of the cluster, and the watch events that are on their way to it from the I/O thread.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::mpsc::{Receiver, Sender, channel},
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};

use crate::{
    base::{Error, Order, Result},
    cluster::{
        Api, View,
        watch::{self, Link, Update},
    },
    k8s::Kind,
};

/// A watch update, with the cluster time at which it arrived.
type Arrival = (Kind, Update, Duration);

pub struct Observer {
    api: Api,
    home: String,
    view: Mutex<View>,
    sender: Sender<Arrival>,
    receiver: Mutex<Receiver<Arrival>>,
    backlog: Mutex<VecDeque<Arrival>>,
    /// The kinds that this account may watch only in the scenario's namespace.
    home_only: Mutex<HashSet<Kind>>,
    links: Mutex<HashMap<Kind, Link>>,
    latest_arrival: Mutex<Duration>,
}

impl Observer {
    pub fn new(api: Api, home: String) -> Self {
        let (sender, receiver) = channel();
        let (view, backlog, home_only, links, latest_arrival) = Default::default();
        Self { api, home, view, sender, receiver: Mutex::new(receiver), backlog, home_only, links, latest_arrival }
    }

    pub fn view(&self) -> MutexGuard<'_, View> {
        self.view.lock()
    }

    /// Moves what has arrived into the backlog, and returns the backlog's length. Watches of
    /// different kinds race, so the order of the writes is restored from their versions.
    pub fn gather(&self) -> usize {
        let mut backlog = self.backlog.lock();
        let known = backlog.len();
        backlog.extend(self.receiver.lock().try_iter());
        if backlog.len() > known {
            backlog.make_contiguous().order_by_key(|(_, update, _)| match update {
                Update::Changed(object) | Update::Deleted(object) => object.version(),
                Update::Relisted(listing) => listing.version,
                Update::KindRemoved | Update::Lost(_) => u64::MAX,
            });
        }
        backlog.len()
    }

    /// Blocks until there is a backlog, for at most `timeout` of real time.
    pub fn await_any(&self, timeout: Duration) -> bool {
        let mut backlog = self.backlog.lock();
        if backlog.is_empty() {
            backlog.extend(self.receiver.lock().recv_timeout(timeout));
        }
        !backlog.is_empty()
    }

    pub fn next(&self) -> Option<(Kind, Update)> {
        let (kind, update, arrived) = self.backlog.lock().pop_front()?;
        let mut latest = self.latest_arrival.lock();
        *latest = arrived.max(*latest);
        Some((kind, update))
    }

    /// An upper bound on the cluster time of every event taken from the backlog so far.
    pub fn latest_arrival(&self) -> Duration {
        *self.latest_arrival.lock()
    }

    pub fn is_connected(&self, kind: &Kind) -> bool {
        self.links.lock().get(kind).is_some_and(Link::is_up)
    }

    /// The namespace in which `kind` is watched; empty for all of them.
    pub fn watched_in(&self, kind: &Kind) -> &str {
        if self.home_only.lock().contains(kind) { &self.home } else { "" }
    }

    /// Fails if `kind` is not watched in `namespace`, which would otherwise look empty.
    pub fn check_sight(&self, kind: &Kind, namespace: &str) -> Result<()> {
        if ["", namespace].contains(&self.watched_in(kind)) {
            return Ok(());
        }
        Err(Error::usage(format!("cannot see the {} in {namespace}", kind.plural))
            .help("outside the scenario's namespace, that takes `list` and `watch` on them in the whole cluster"))
    }
    /// Makes sure that the view follows `kind`, and returns whether that is new.
    pub fn watch(&self, kind: &Kind) -> Result<bool> {
        if self.view().has(kind) {
            return Ok(false);
        }
        let start = |namespace| {
            let (sender, watched, clock) = (self.sender.clone(), kind.clone(), self.api.clock.clone());
            let deliver = move |update| drop(sender.send((watched.clone(), update, clock.now())));
            watch::start_in(&self.api, kind, namespace, deliver)
        };
        let listing = match start("") {
            Err(error) if error.code() == Some(403) && kind.namespaced => {
                self.home_only.lock().insert(kind.clone());
                start(&self.home)
            }
            listing => listing,
        };
        let (listing, link) =
            listing.map_err(|error| Error::from(error).context(format_args!("cannot list {}", kind.plural)))?;
        self.links.lock().insert(kind.clone(), link);
        self.view().reset(kind, listing);
        Ok(true)
    }
}
