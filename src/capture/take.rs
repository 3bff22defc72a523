//! Reading a cluster. Every request is a GET.

use std::time::Duration;

use backon::BlockingRetryable;
use k8s_openapi::jiff::Timestamp;

use super::sanitize::sanitize;
use crate::{
    base::{Error, Result, Stop},
    cluster::{Api, ApiError, backoff},
    event::{Event, Notify},
    k8s::{
        Kind, Object,
        kind::{CRON_JOB, REPLICATION_CONTROLLER, RUNTIME_CLASS},
    },
    spec::capture::{Capture, KINDS},
};

/// How many times to try a list whose continue token expires (410 Gone).
const LIST_ATTEMPTS: usize = 3;

impl Capture {
    pub fn take(api: &Api, notify: Notify, stop: &Stop) -> Result<Self> {
        let kubernetes = api.git_version()?;
        let (mut listed, mut forbidden, mut skipped) = (vec![], vec![], vec![]);
        for kind in KINDS {
            stop.check()?;
            notify(Event::Progress { activity: format!("reading {}", kind.plural) });
            match list(api, kind) {
                Ok(objects) => listed.extend(objects),
                Err(error) if error.code() != Some(403) => {
                    return Err(Error::cluster(format!("cannot list {}: {error}", kind.plural)));
                }
                // A twin is still of use without these.
                Err(_) if [&CRON_JOB, &REPLICATION_CONTROLLER, &RUNTIME_CLASS].contains(&kind) => {
                    skipped.push(&*kind.plural)
                }
                Err(_) => forbidden.push(&*kind.plural),
            }
        }
        stop.check()?;
        if !forbidden.is_empty() {
            return Err(Error::usage(format!("the account may not list {}", forbidden.join(", ")))
                .help("a capture needs `list` on these in all namespaces; docs/capture-role.yaml is such a role"));
        }
        let (objects, mut notes) = sanitize(&listed);
        if !skipped.is_empty() {
            notes.push(format!("left out, since the account may not list them: {}", skipped.join(", ")));
        }
        let capture = Self { kubernetes, taken: format!("{:.0}", Timestamp::now()), notes, objects };
        capture.validate().map_err(|error| {
            Error::cluster(format!("the cluster changed while it was read: {error}")).help("capture it again")
        })?;
        Ok(capture)
    }
}

fn list(api: &Api, kind: &Kind) -> Result<Vec<Object>, ApiError> {
    let has_expired = |error: &ApiError| error.code() == Some(410);
    (|| api.list(kind, "")).retry(backoff(Duration::ZERO, LIST_ATTEMPTS)).when(has_expired).call()
}
