//! kube's client, made anew whenever its credentials run out. kube itself renews only tokens that state an expiry.

use std::{sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use tokio::sync::Mutex;

use super::ApiError;
use crate::base::Result;

/// Credentials are renewed this long before they run out, so that none expires in flight.
pub const MARGIN: Duration = Duration::from_secs(10);
/// Credentials that are always about to run out must not be renewed for every request.
const SHORTEST_USE: Duration = Duration::from_secs(1);

/// Reads the credentials again, which may block, and makes a client that says until when it is valid.
pub type Login = Arc<dyn Fn() -> Result<kube::Client> + Send + Sync>;

#[derive(Clone)]
pub struct Current {
    pub client: kube::Client,
    made: Timestamp,
}

pub struct Session {
    current: Mutex<Current>,
    /// Absent for a control plane of our own, whose token never changes.
    login: Option<Login>,
}

impl Session {
    pub fn new(client: kube::Client, login: Option<Login>) -> Self {
        Self { current: Mutex::new(Current { client, made: Timestamp::now() }), login }
    }

    pub fn is_remote(&self) -> bool {
        self.login.is_some()
    }

    pub async fn current(&self) -> Current {
        let (current, now) = (self.current.lock().await.clone(), Timestamp::now());
        let is_due =
            current.client.valid_until().is_some_and(|end| end < now + MARGIN && current.made + SHORTEST_USE < now);
        // If renewal fails, the old credentials may still work. If they do not, the 401 triggers another renewal.
        if is_due { self.renew(&current).await.unwrap_or(current) } else { current }
    }

    /// Renews the credentials, unless another request has already replaced `spent`.
    pub async fn renew(&self, spent: &Current) -> Result<Current, ApiError> {
        let mut current = self.current.lock().await;
        if let Some(login) = self.login.clone().filter(|_| current.made == spent.made) {
            let client = tokio::task::spawn_blocking(move || login()).await.map_err(|error| error.to_string());
            current.made = Timestamp::now();
            current.client =
                client.and_then(|client| client.map_err(|error| error.message)).map_err(ApiError::Unreachable)?;
        }
        Ok(current.clone())
    }
}
