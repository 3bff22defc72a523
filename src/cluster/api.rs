//! The connection to an API server. Every request holds the clock still while it is in flight.

use std::{
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use backon::Retryable;
use http::header::RETRY_AFTER;
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use k8s_openapi::jiff::{Timestamp, fmt::rfc2822::DateTimeParser};
use kube::{
    client::{Body, ConfigExt},
    config::{KubeConfigOptions, Kubeconfig},
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{runtime::Handle, sync::Semaphore};
use tower::{BoxError, ServiceBuilder};

use super::{Request, retry::backoff, session::Session};
use crate::{
    base::{Error, ErrorKind, Result, error::Cause, suspend},
    clock::{self, Clock},
    k8s::{Json, Kind, Object, Target},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);
const READ_ATTEMPTS: usize = 8;
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// rustls panics if it has to choose between providers, as it would in a program that links a second one.
pub fn install_cryptography() {
    #[allow(deprecated, reason = "ring is the provider that kube is built with")]
    // An error only means that one is installed already.
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// kube's own client leaves Nagle's algorithm on, which delays the first request of each connection by 40 ms.
/// This one also has no proxy, no compression, and no silent retry of the 429 with which a PDB refuses an eviction.
fn loopback_client(config: &kube::Config) -> kube::Result<kube::Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    let https = legacy::Client::builder(TokioExecutor::new()).build(config.rustls_https_connector_with_connector(tcp)?);
    let layers = ServiceBuilder::new().layer(config.base_uri_layer()).option_layer(config.auth_layer()?);
    let layers = layers.layer(config.extra_headers_layer()?).map_err(BoxError::from);
    Ok(kube::Client::new(layers.service(https), "default"))
}

/// One cluster's I/O, on a single thread, so that the virtual clock can tell when it is idle.
pub struct Runtime {
    tokio: tokio::runtime::Runtime,
    pub thread: u32,
}

impl Runtime {
    pub fn new() -> Result<Self> {
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let tokio = builder.worker_threads(1).thread_name("cluster-io").enable_all().build();
        let tokio = tokio.map_err(|error| Error::cluster(format!("cannot start a thread: {error}")))?;
        let (tell, told) = mpsc::channel();
        tokio.spawn(async move { tell.send(clock::current_thread()) });
        let thread = told.recv().map_err(|_| Error::cluster("the I/O thread did not start"))?;
        Ok(Self { tokio, thread })
    }

    pub fn handle(&self) -> &Handle {
        self.tokio.handle()
    }
}

#[derive(Debug)]
pub struct Reply {
    pub code: u16,
    /// JSON, or else the body as a string.
    pub body: Value,
    pub warnings: Vec<String>,
    /// The server's own time, in whole seconds.
    pub date: Option<Timestamp>,
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    /// The server said no. `status` is its Status object.
    #[error("{}", status["message"].text())]
    Refused { code: u16, status: Value },
    /// No answer came, so a write may or may not have happened.
    #[error("the API server did not answer: {0}")]
    Unreachable(String),
}

impl ApiError {
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Refused { code, .. } => Some(*code),
            Self::Unreachable(_) => None,
        }
    }

    /// Whether the server found fault with the object itself.
    pub fn is_rejection(&self) -> bool {
        // Server-side apply reports a schema violation as an internal error.
        matches!(self.code(), Some(400 | 413 | 415 | 422))
            || ["failed to create typed patch object", "failed to convert new object"]
                .iter()
                .any(|words| self.to_string().contains(words))
    }

    /// Whether the same request may succeed in a moment.
    pub fn is_transient(&self) -> bool {
        matches!(self.code(), None | Some(409 | 429 | 500..)) && !self.is_rejection() && !self.is_from_webhook()
    }

    pub fn is_from_webhook(&self) -> bool {
        ["failed calling webhook", "denied the request"].iter().any(|words| self.to_string().contains(words))
    }

    /// How long the server asked us to wait.
    pub fn retry_after(&self) -> Duration {
        let Self::Refused { status, .. } = self else { return Duration::ZERO };
        Duration::from_secs(status["details"]["retryAfterSeconds"].as_u64().unwrap_or_default())
            .min(LONGEST_RETRY_AFTER)
    }

    /// What a PodDisruptionBudget says, if it is one that refuses an eviction.
    pub fn pdb_refusal(&self) -> Option<&str> {
        let Self::Refused { status, .. } = self else { return None };
        let causes = status["details"]["causes"].items();
        causes.iter().find(|cause| cause["reason"] == "DisruptionBudget").map(|cause| cause["message"].text())
    }

    fn reason(&self) -> Option<Cause> {
        let says = |words: &[&str]| words.iter().any(|word| self.to_string().contains(word));
        match self.code() {
            Some(404) => Some(Cause::MissingObject),
            Some(403) if says(&["is forbidden: User "]) => Some(Cause::MissingPermission),
            _ => says(&["unknown field", "field not declared in schema"]).then_some(Cause::UnknownField),
        }
    }

    /// Whether a write certainly did not happen.
    pub fn is_definite(&self) -> bool {
        self.code().is_some_and(|code| code < 500) || self.is_rejection() || self.is_from_webhook()
    }
}

impl From<ApiError> for Error {
    fn from(error: ApiError) -> Self {
        let message = error.to_string();
        let kind = match error.code() {
            _ if error.is_rejection() => ErrorKind::Rejected,
            _ if error.is_from_webhook() => ErrorKind::Refused,
            // Trouble with the server must never satisfy `assert_fails`.
            None | Some(401 | 409 | 429 | 500..) => ErrorKind::Cluster,
            Some(_) => ErrorKind::Refused,
        };
        Error { cause: error.reason().map(Box::new), ..Error::new(kind, message) }
    }
}

pub(super) fn unreachable(error: &(dyn std::error::Error + 'static)) -> ApiError {
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    ApiError::Unreachable(super::kubeconfig::credential_failure(error).unwrap_or_else(|| root.to_string()))
}

#[derive(Clone)]
pub struct Api {
    session: Arc<Session>,
    pub clock: Clock,
    pub runtime: Handle,
    lanes: Arc<Semaphore>,
    /// Until when the server has asked for no more requests.
    throttled_until: Arc<Mutex<Instant>>,
}

impl Api {
    pub(super) fn new(session: Session, clock: Clock, runtime: Handle) -> Self {
        let (lanes, throttled_until) =
            (Semaphore::new(Semaphore::MAX_PERMITS).into(), Mutex::new(Instant::now()).into());
        Self { session: session.into(), clock, runtime, lanes, throttled_until }
    }

    /// The same server, for callers who between them may have only `lanes` requests in flight. Each takes a connection.
    pub fn narrowed(&self, lanes: usize) -> Self {
        Self { lanes: Semaphore::new(lanes).into(), ..self.clone() }
    }

    /// Connects to a cluster on this machine, for which no proxy may be used.
    pub fn on_loopback(kubeconfig: &Value, clock: Clock, runtime: Handle) -> Result<Self> {
        install_cryptography();
        let unusable = |error: &dyn std::fmt::Display| Error::cluster(format!("cannot use the kubeconfig: {error}"));
        let kubeconfig: Kubeconfig = serde_json::from_value(kubeconfig.clone()).map_err(|error| unusable(&error))?;
        let client = runtime.block_on(async {
            let config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
            loopback_client(&config.map_err(|error| unusable(&error))?).map_err(|error| unusable(&error))
        })?;
        Ok(Self::new(Session::new(client, None), clock, runtime))
    }

    /// Reads are retried, since they are safe to repeat. Writes are sent once.
    pub async fn send(&self, request: &Request) -> Result<Reply, ApiError> {
        let _busy = self.clock.busy();
        let _lane = self.lanes.acquire().await;
        // A timeout is wrapped in `Ok` so that it is not retried: another attempt could take another minute.
        let attempt = || async {
            self.await_turn().await;
            match suspend::timeout(REQUEST_TIMEOUT, self.exchange(request)).await {
                Ok(answer) => answer.map(Ok),
                Err(elapsed) => Ok(Err(unreachable(&elapsed))),
            }
        };
        let may_pass = |error: &ApiError| request.may_be_repeated() && error.is_transient();
        attempt.retry(backoff(Duration::from_millis(10), READ_ATTEMPTS)).when(may_pass).await?
    }

    /// Obeys the latest `Retry-After`.
    pub(super) async fn await_turn(&self) {
        let until = *self.throttled_until.lock();
        if until > Instant::now() {
            tokio::time::sleep_until(until.into()).await;
        }
    }

    /// A successful answer, with its body still to be read. A 401 did nothing, so it is repeated with new credentials.
    pub(super) async fn open(&self, request: &Request) -> Result<http::Response<Body>, ApiError> {
        let current = self.session.current().await;
        match self.open_with(&current.client, request).await {
            Err(ApiError::Refused { code: 401, status })
                if self.session.is_remote() && (!request.verbatim || status["kind"] == "Status") =>
            {
                self.open_with(&self.session.renew(&current).await?.client, request).await
            }
            result => result,
        }
    }

    async fn open_with(&self, client: &kube::Client, request: &Request) -> Result<http::Response<Body>, ApiError> {
        let sent = request.to_http().map_err(|error| unreachable(&error))?;
        let response = client.send(sent.map(Into::into)).await.map_err(|error| unreachable(&error))?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (head, body) = response.into_parts();
        let error = refusal(&head, &body.collect_bytes().await.map_err(|error| unreachable(&error))?, request.verbatim);
        // Ignore `Retry-After` from our own control plane: at start-up it asks for 1 s but is ready in milliseconds.
        if self.session.is_remote() && error.pdb_refusal().is_none() && !request.verbatim {
            let mut until = self.throttled_until.lock();
            *until = (Instant::now() + error.retry_after()).max(*until);
        }
        Err(error)
    }

    async fn exchange(&self, request: &Request) -> Result<Reply, ApiError> {
        let (head, body) = self.open(request).await?.into_parts();
        let bytes = body.collect_bytes().await.map_err(|error| unreachable(&error))?;
        let parsed = serde_json::from_slice::<Value>(&bytes).ok().filter(|_| !request.verbatim);
        let (code, body) = (head.status.as_u16(), parsed.unwrap_or_else(|| json!(String::from_utf8_lossy(&bytes))));
        // A warning reads `299 - "text"`.
        let text = |header: &http::HeaderValue| serde_json::from_str(header.to_str().ok()?.splitn(3, ' ').nth(2)?).ok();
        let warnings = head.headers.get_all(http::header::WARNING).iter().filter_map(text).collect();
        let date = date_in(&head, http::header::DATE);
        Ok(Reply { code, body, warnings, date })
    }

    /// Sends from a thread outside the runtime.
    pub fn call(&self, request: &Request) -> Result<Reply, ApiError> {
        self.runtime.block_on(self.send(request))
    }

    /// As the server spells it, with any vendor's suffix.
    pub fn git_version(&self) -> Result<String, ApiError> {
        Ok(self.call(&Request::path("/version"))?.body["gitVersion"].text().into())
    }

    pub fn get(&self, target: &Target) -> Result<Option<Object>, ApiError> {
        Ok(self.get_whole(target)?.map(Object::new))
    }

    /// With its managed fields. It is `None` only on the API server's own word that there is no such object or kind.
    pub fn get_whole(&self, target: &Target) -> Result<Option<Value>, ApiError> {
        match self.call(&Request::get(target)) {
            Ok(reply) => Ok(Some(reply.body)),
            Err(ApiError::Refused { code: 404, status }) if status["details"]["name"] == target.name => Ok(None),
            Err(error) if error.code() == Some(404) => {
                self.runtime.block_on(self.confirm_gone(&target.kind)).map(|()| None)
            }
            Err(error) => Err(error),
        }
    }

    /// After a 404 that names no object: fails unless discovery agrees that the kind is no longer served.
    pub(super) async fn confirm_gone(&self, kind: &Kind) -> Result<(), ApiError> {
        let is_served = match self.send(&Request::path(kind.api_path())).await {
            Ok(reply) => reply.body["resources"].items().iter().any(|resource| resource["name"] == *kind.plural),
            Err(error) if error.code() == Some(404) => {
                // A gateway that has lost the whole cluster answers 404 here too.
                self.send(&Request::path("/api")).await.is_err()
            }
            Err(error) => return Err(error),
        };
        if is_served {
            return Err(ApiError::Unreachable(format!(
                "something answered 404 for {}, which are still served",
                kind.plural
            )));
        }
        Ok(())
    }

    pub fn list(&self, kind: &Kind, namespace: &str) -> Result<Vec<Object>, ApiError> {
        Ok(self.runtime.block_on(self.listing(kind, Request::list(kind, namespace)))?.objects)
    }

    /// Follows a list request through all its pages.
    pub async fn listing(&self, kind: &Kind, request: Request) -> Result<Listing, ApiError> {
        let _busy = self.clock.busy();
        let (mut objects, mut token) = (vec![], String::new());
        loop {
            let mut page = self.send(&request.clone().param("limit", "500").param("continue", &token)).await?.body;
            let Some(Value::Array(items)) =
                page.remove_key("items").map(|items| if items.is_null() { json!([]) } else { items })
            else {
                return Err(ApiError::Unreachable(format!("its answer was not a list of {}", kind.plural)));
            };
            objects.extend(items.into_iter().filter(Value::is_object).map(|mut item| {
                // Items of built-in kinds do not say what they are.
                item["apiVersion"] = json!(kind.api_version());
                item["kind"] = json!(kind.name);
                Object::new(item)
            }));
            token = page["metadata"]["continue"].text().to_owned();
            if token.is_empty() {
                return Ok(Listing { objects, version: Object::new(page).version() });
            }
        }
    }
}

fn date_in(head: &http::response::Parts, header: http::HeaderName) -> Option<Timestamp> {
    DateTimeParser::new().parse_timestamp(head.headers.get(header)?.as_bytes()).ok()
}

/// Builds the error for a non-2xx response. With `verbatim`, the response may come from a container.
fn refusal(head: &http::response::Parts, bytes: &[u8], verbatim: bool) -> ApiError {
    let (code, text) = (head.status.as_u16(), String::from_utf8_lossy(bytes));
    let parsed = serde_json::from_slice::<Value>(bytes).ok();
    let parsed = parsed.filter(|body| if verbatim { body["kind"] == "Status" } else { body.is_object() });
    let is_not_found = parsed.as_ref().is_some_and(|body| body["kind"] == "Status" && body["reason"] == "NotFound");
    // Every answer of the API server has an audit id. Without one this is a proxy's trouble, and says nothing of
    // a container or of whether an object exists.
    if !head.headers.contains_key("audit-id") && (verbatim || (code == 404 && !is_not_found)) {
        return ApiError::Unreachable(format!("something on the way answered {}", head.status));
    }
    let message = if verbatim { text.to_string() } else { format!("{}: {}", head.status, text.trim()) };
    let mut status = parsed.unwrap_or_else(|| json!({ "message": message }));
    let in_seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.trim().parse().ok());
    let by_date = || {
        let now = date_in(head, http::header::DATE).unwrap_or_else(Timestamp::now);
        Some(date_in(head, RETRY_AFTER)?.as_second() - now.as_second())
    };
    if let Some(seconds) =
        in_seconds.or_else(by_date).filter(|_| status["details"].is_object() || status["details"].is_null())
    {
        status["details"]["retryAfterSeconds"] = json!(seconds);
    }
    ApiError::Refused { code, status }
}

/// All objects of a kind, as of one resourceVersion.
#[derive(Debug)]
pub struct Listing {
    pub objects: Vec<Object>,
    pub version: u64,
}
