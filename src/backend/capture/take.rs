//! Reading a cluster. Every request is a GET.

use k8s_openapi::jiff::Timestamp;

use super::distil::distil;
use crate::{
    backend::Notify,
    clock::Stop,
    cluster::{Api, ApiError},
    model::{
        Error, Kind, Object, Result,
        capture::{Capture, KINDS},
        event::Event,
        kind::{CRON_JOB, REPLICATION_CONTROLLER, RUNTIME_CLASS},
    },
};

/// How often to start a list over when the server has forgotten where its pages were.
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
        let (objects, mut notes) = distil(&listed);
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
    let has_expired = |result: &Result<_, ApiError>| result.as_ref().is_err_and(|error| error.code() == Some(410));
    let mut attempts = (1..LIST_ATTEMPTS).map(|_| api.list(kind, ""));
    attempts.find(|result| !has_expired(result)).unwrap_or_else(|| api.list(kind, ""))
}
