//! Watches that miss nothing, or say that they did.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use futures::{AsyncBufReadExt, TryStreamExt};
use serde_json::Value;

use super::{
    Api, ApiError, Request,
    api::{Listing, unreachable},
};
use crate::{
    clock::Busy,
    model::{Json, Kind, Object, kind::POD},
};

/// How long a watch may stay disconnected, in real time, before it counts as lost.
const PATIENCE: Duration = Duration::from_secs(30);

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

/// Lists `kind`, then hands every later change to `deliver`, in order, on the runtime's thread.
pub fn start(api: &Api, kind: &Kind, deliver: impl Fn(Update) + Send + Sync + 'static) -> Result<Listing, ApiError> {
    start_in(api, kind, "", deliver)
}

/// The same for one namespace.
pub fn start_in(
    api: &Api,
    kind: &Kind,
    namespace: &str,
    deliver: impl Fn(Update) + Send + Sync + 'static,
) -> Result<Listing, ApiError> {
    let listing = api.runtime.block_on(api.listing(kind, Request::list(kind, namespace)))?;
    let watch = Watch {
        api: api.clone(),
        kind: kind.clone(),
        namespace: namespace.into(),
        version: listing.version,
        disconnected: Some((api.clock.busy(), Instant::now())),
        deliver,
    };
    api.runtime.spawn(watch.run());
    Ok(listing)
}

struct Watch<F> {
    api: Api,
    kind: Kind,
    namespace: String,
    version: u64,
    /// Time must not jump while we cannot see.
    disconnected: Option<(Busy, Instant)>,
    deliver: F,
}

impl<F: Fn(Update)> Watch<F> {
    async fn run(mut self) {
        loop {
            let mut result = self.follow().await;
            let since = self.disconnected.get_or_insert_with(|| (self.api.clock.busy(), Instant::now())).1;
            if result.as_ref().is_err_and(|error| error.code() == Some(410)) {
                result = self.relist().await;
            }
            match result {
                Ok(()) => {}
                Err(error) if error.code() == Some(404) => return (self.deliver)(Update::KindRemoved),
                Err(error) if matches!(error.code(), Some(403 | 405)) || since.elapsed() > PATIENCE => {
                    return (self.deliver)(Update::Lost(error.to_string()));
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(50)).await,
            }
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
        let request = request.to_http().map_err(|error| unreachable(&error))?;
        let client = self.api.client.clone();
        let connecting = tokio::time::timeout(PATIENCE, client.request_stream(request));
        let mut lines = pin!(connecting.await.map_err(|elapsed| unreachable(&elapsed))?.map_err(from_kube)?.lines());
        self.disconnected = None;
        while let Some(line) = lines.try_next().await.map_err(|error| unreachable(&error))? {
            let mut event: Value = serde_json::from_str(&line).map_err(|error| unreachable(&error))?;
            let object = event.remove_key("object").unwrap_or_default();
            match event["type"].text() {
                "ADDED" | "MODIFIED" => self.pass_on(object, Update::Changed),
                "DELETED" => self.pass_on(object, Update::Deleted),
                "BOOKMARK" => self.version = self.version.max(Object::new(object).version()),
                _ => return Err(ApiError::Refused { code: object["code"].int() as u16, status: object }),
            }
        }
        Ok(())
    }

    fn pass_on(&mut self, value: Value, update: fn(Object) -> Update) {
        let object = Object::new(value);
        self.version = object.version();
        // Thousands of them may wait in a queue.
        (self.deliver)(update(if self.kind == POD { object.packed() } else { object }));
    }
}

fn from_kube(error: kube::Error) -> ApiError {
    match error {
        kube::Error::Api(status) => {
            ApiError::Refused { code: status.code, status: serde_json::json!({ "message": status.message }) }
        }
        other => unreachable(&other),
    }
}
