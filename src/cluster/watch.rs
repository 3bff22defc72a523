//! Watches that deliver every change, or report that they may have missed some.

use std::{
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::{AsyncBufReadExt, StreamExt, TryStreamExt};
use http_body_util::BodyExt;
use serde_json::Value;

use super::{
    Api, ApiError, Request,
    api::{Listing, unreachable},
    retry::Deadline,
};
use crate::{
    base::suspend,
    clock::Busy,
    k8s::{Json, Kind, Object, kind::POD},
};

/// How long a watch may stay disconnected, in real time, before it counts as lost.
const TIMEOUT: Duration = Duration::from_secs(30);
/// Real time for a resumed watch to deliver what it had missed, or to say that it cannot.
const RESUMING: Duration = Duration::from_millis(250);

/// Whether a watch is following its kind just now.
#[derive(Clone)]
pub struct Link(Arc<AtomicBool>);

impl Link {
    pub fn is_up(&self) -> bool {
        self.0.load(SeqCst)
    }
}

#[derive(Debug)]
pub enum Update {
    Changed(Object),
    Deleted(Object),
    /// The watch could not be resumed, so states before this listing may have been missed.
    Relisted(Listing),
    /// The kind itself is gone, with its CRD. The watch has ended.
    KindRemoved,
    /// The watch has ended for this reason.
    Lost(String),
}

/// Hands each object of `kind` to `deliver`, and then every change, in order, on the runtime's thread. Returns at once.
pub fn spawn(api: &Api, kind: &Kind, deliver: impl Fn(Update) + Send + Sync + 'static) {
    api.runtime.spawn(Watch::new(api, kind, "", Box::new(deliver)).list_and_run());
}

/// Lists `kind` in a namespace, or in all if that is empty, and then hands every later change to `deliver`.
pub fn start_in(
    api: &Api,
    kind: &Kind,
    namespace: &str,
    deliver: impl Fn(Update) + Send + Sync + 'static,
) -> Result<(Listing, Link), ApiError> {
    let listing = api.runtime.block_on(api.listing(kind, Request::list(kind, namespace)))?;
    let watch = Watch { version: listing.version, ..Watch::new(api, kind, namespace, Box::new(deliver)) };
    let link = watch.link.clone();
    api.runtime.spawn(watch.run());
    Ok((listing, link))
}

struct Watch {
    api: Api,
    kind: Kind,
    namespace: String,
    version: u64,
    /// Holds the virtual clock while the watch is disconnected.
    disconnected: Option<(Busy, Deadline)>,
    link: Link,
    deliver: Box<dyn Fn(Update) + Send + Sync>,
}

impl Watch {
    fn new(api: &Api, kind: &Kind, namespace: &str, deliver: Box<dyn Fn(Update) + Send + Sync>) -> Self {
        Self {
            api: api.clone(),
            kind: kind.clone(),
            namespace: namespace.into(),
            version: 0,
            disconnected: Some((api.clock.busy(), Deadline::after(TIMEOUT))),
            link: Link(Arc::new(true.into())),
            deliver,
        }
    }

    async fn list_and_run(mut self) {
        match self.api.listing(&self.kind, Request::list(&self.kind, &self.namespace)).await {
            Ok(listing) => {
                self.version = listing.version;
                listing.objects.into_iter().for_each(|object| (self.deliver)(Update::Changed(object)));
                self.run().await;
            }
            Err(error) => (self.deliver)(Update::Lost(error.to_string())),
        }
    }

    async fn run(mut self) {
        loop {
            let mut result = self.follow().await;
            self.link.0.store(false, SeqCst);
            let mut outage =
                self.disconnected.take().unwrap_or_else(|| (self.api.clock.busy(), Deadline::after(TIMEOUT)));
            if result.as_ref().is_err_and(|error| error.code() == Some(410)) {
                result = self.relist().await;
            }
            if result.as_ref().is_err_and(|error| error.code() == Some(404)) {
                match self.api.confirm_gone(&self.kind).await {
                    Ok(()) => return (self.deliver)(Update::KindRemoved),
                    Err(error) => result = Err(error),
                }
            }
            if let Err(error) = result {
                if matches!(error.code(), Some(403 | 405)) || outage.1.is_over_after(&error) {
                    return (self.deliver)(Update::Lost(error.to_string()));
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            self.disconnected = Some(outage);
        }
    }

    async fn relist(&mut self) -> Result<(), ApiError> {
        let listing = self.api.listing(&self.kind, Request::list(&self.kind, &self.namespace)).await?;
        self.version = listing.version;
        (self.deliver)(Update::Relisted(listing));
        Ok(())
    }

    /// Reads one connection to its end.
    async fn follow(&mut self) -> Result<(), ApiError> {
        let request = Request::list(&self.kind, &self.namespace)
            .param("watch", "true")
            .param("allowWatchBookmarks", "true")
            .param("resourceVersion", &self.version.to_string());
        self.api.await_turn().await;
        let response = suspend::timeout(TIMEOUT, self.api.open(&request)).await;
        let chunks = response.map_err(|elapsed| unreachable(&elapsed))??.into_body().into_data_stream();
        let mut lines = pin!(chunks.map_err(io::Error::other).into_async_read().lines().peekable());
        self.disconnected = None;
        let connected = std::time::Instant::now();
        loop {
            if !self.link.is_up() && tokio::time::timeout(RESUMING, lines.as_mut().peek()).await.is_err() {
                self.link.0.store(true, SeqCst);
            }
            let Some(line) = lines.try_next().await.map_err(|error| unreachable(&error))? else { return Ok(()) };
            let mut event: Value = serde_json::from_str(&line).map_err(|error| unreachable(&error))?;
            let object = event.remove_key("object").unwrap_or_default();
            match event["type"].text() {
                "ADDED" | "MODIFIED" => self.pass_on(object, Update::Changed),
                "DELETED" => self.pass_on(object, Update::Deleted),
                "BOOKMARK" => self.version = self.version.max(Object::new(object).version()),
                _ => return Err(ApiError::Refused { code: object["code"].int() as u16, status: object }),
            }
            // A busy stream never pauses for `RESUMING`, so also mark the link up once that long has passed.
            self.link.0.fetch_or(connected.elapsed() > RESUMING, SeqCst);
        }
    }

    fn pass_on(&mut self, value: Value, update: fn(Object) -> Update) {
        let object = Object::new(value);
        self.version = object.version();
        // Pack pods to save memory, since thousands of updates may be queued.
        (self.deliver)(update(if self.kind == POD { object.packed() } else { object }));
    }
}
