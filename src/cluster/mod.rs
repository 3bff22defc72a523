//! Talking to a cluster: requests, discovery, watches, the cached view, and reading manifests.

mod access;
mod api;
mod discovery;
mod kubeconfig;
pub mod manifest;
mod queries;
mod request;
mod retry;
mod schemas;
mod session;
mod site;
mod view;
pub mod watch;

pub use api::{Api, ApiError, Reply, Runtime, install_cryptography};
pub use discovery::Discovery;
pub use kubeconfig::Connection;
pub use request::{PatchType, Request};
pub use retry::{Setback, backoff, retry};
pub use schemas::Schemas;
pub use site::Site;
pub use view::{PodCounts, Slot, View};
