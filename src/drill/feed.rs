//! Watch events on their way from the I/O thread to the view.

use std::{
    collections::{HashMap, HashSet, VecDeque},
    sync::mpsc::{Receiver, Sender, channel},
    time::Duration,
};

use parking_lot::Mutex;

use super::live::Live;
use crate::{
    base::{Error, Result},
    cluster::watch::{self, Link, Update},
    k8s::Kind,
};

/// With the cluster time at which it reached us.
type Arrival = (Kind, Update, Duration);

pub struct Feed {
    sender: Sender<Arrival>,
    receiver: Mutex<Receiver<Arrival>>,
    backlog: Mutex<VecDeque<Arrival>>,
    /// The kinds that this account may watch only in the scenario's namespace.
    home_only: Mutex<HashSet<Kind>>,
    links: Mutex<HashMap<Kind, Link>>,
    latest_arrival: Mutex<Duration>,
}

impl Feed {
    pub fn new() -> Self {
        let (sender, receiver) = channel();
        let (backlog, home_only, links, latest_arrival) = Default::default();
        Self { sender, receiver: Mutex::new(receiver), backlog, home_only, links, latest_arrival }
    }

    /// Moves what has arrived into the backlog, and returns the backlog's length. Watches of
    /// different kinds race, so the order of the writes is restored from their versions.
    pub fn gather(&self) -> usize {
        let mut backlog = self.backlog.lock();
        let known = backlog.len();
        backlog.extend(self.receiver.lock().try_iter());
        if backlog.len() > known {
            backlog.make_contiguous().sort_by_key(|(_, update, _)| match update {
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

    /// By when everything that has been taken from the backlog had happened.
    pub fn latest_arrival(&self) -> Duration {
        *self.latest_arrival.lock()
    }

    pub fn is_connected(&self, kind: &Kind) -> bool {
        self.links.lock().get(kind).is_some_and(Link::is_up)
    }
}

impl Live {
    /// The namespace in which `kind` is watched; empty for all of them.
    pub fn watched_in(&self, kind: &Kind) -> &str {
        if self.feed.home_only.lock().contains(kind) { &self.namespace } else { "" }
    }

    /// Fails if the view cannot show `kind` in `namespace`, where it would seem to have none.
    pub fn check_sight(&self, kind: &Kind, namespace: &str) -> Result<()> {
        if ["", namespace].contains(&self.watched_in(kind)) {
            return Ok(());
        }
        Err(Error::usage(format!("cannot see the {} in {namespace}", kind.plural))
            .help("outside the scenario's namespace, that takes `list` and `watch` on them in the whole cluster"))
    }
    /// Makes sure that the view follows `kind`.
    pub fn watch(&self, kind: &Kind) -> Result<()> {
        if self.view().has(kind) {
            return Ok(());
        }
        let start = |namespace| {
            let (sender, own, clock) = (self.feed.sender.clone(), kind.clone(), self.api.clock.clone());
            let deliver = move |update| drop(sender.send((own.clone(), update, clock.now())));
            watch::start_in(&self.api, kind, namespace, deliver)
        };
        let listing = match start("") {
            Err(error) if error.code() == Some(403) && kind.namespaced => {
                self.feed.home_only.lock().insert(kind.clone());
                start(&self.namespace)
            }
            listing => listing,
        };
        let (listing, link) =
            listing.map_err(|error| Error::from(error).context(format_args!("cannot list {}", kind.plural)))?;
        for baseline in self.baselines.lock().iter_mut() {
            baseline.objects.entry(kind.clone()).or_insert_with(|| listing.objects.clone());
        }
        self.feed.links.lock().insert(kind.clone(), link);
        self.view().reset(kind, listing);
        Ok(())
    }
}
