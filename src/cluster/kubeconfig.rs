//! Connecting to a cluster that a kubeconfig names, by kubectl's rules.

mod client;
mod load;
mod proxy;

use std::path::Path;

pub(super) use client::credential_failure;
use serde_json::Value;

use super::{Api, Request, Runtime, install_cryptography};
use crate::{
    clock::Clock,
    model::{Error, Json, Result},
};

/// A cluster that has answered. Fields drop in order, the runtime after its user.
pub struct Connection {
    pub api: Api,
    _runtime: Runtime,
    pub context: String,
    /// The server's URL, fit to be shown.
    pub server: String,
    /// For child processes: this context alone, first and current, with absolute paths. It holds credentials.
    pub kubeconfig: Value,
}

impl Connection {
    /// Reads `kubeconfig`, else the files of `KUBECONFIG`, else `~/.kube/config`.
    pub fn open(kubeconfig: Option<&Path>, context: &str) -> Result<Self> {
        install_cryptography();
        let kubeconfig = load::context(kubeconfig, context)?;
        let (cluster, user) = (&kubeconfig["clusters"][0]["cluster"], &kubeconfig["users"][0]["user"]);
        let about = |error: Error| error.context(format_args!("context {context}"));
        let config = client::configure(cluster, user).map_err(about)?;
        let server = shown(&config.cluster_url);
        let route =
            config.proxy_url.as_ref().map(|proxy| format!(" through the proxy {}", shown(proxy))).unwrap_or_default();
        let runtime = Runtime::new()?;
        let client = runtime.handle().block_on(async { kube::Client::try_from(config) });
        let client = client.map_err(|error| about(client::unusable(&error, user)))?;
        let api = Api::new(client, Clock::new(runtime.handle()), runtime.handle().clone());
        match api.call(&Request::path("/version")) {
            Ok(reply) if !reply.body["gitVersion"].text().is_empty() => {
                Ok(Self { api, _runtime: runtime, context: context.into(), server, kubeconfig })
            }
            Ok(_) => Err(about(Error::cluster(format!("{server} is not a Kubernetes API server")))),
            Err(error) => Err(about(match error.code() {
                Some(401 | 403) => Error::cluster(format!("{server} does not accept its credentials"))
                    .help("log in again, or renew the token or certificate"),
                // The page of some other server could echo the request's headers.
                Some(code) => Error::cluster(format!("{server}{route} answered with HTTP status {code}")),
                None => Error::cluster(format!("cannot reach {server}{route}: {error}")),
            })),
        }
    }
}

/// A URL without its user, password and query.
fn shown(url: &http::Uri) -> String {
    let authority = url.authority().map_or("", |authority| authority.as_str());
    let host = authority.rsplit('@').next().unwrap_or_default();
    format!("{}://{host}{}", url.scheme_str().unwrap_or_default(), url.path().trim_end_matches('/'))
}
