//! Between the end of the script and its rollback: keeping evidence, and holding the cluster for a person.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Drill, artifacts};
use crate::{
    base::{Error, ErrorKind},
    event::Event,
};

/// The title of the detail that says where they are.
pub(super) const ARTIFACTS: &str = "artifacts";
const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct OnFailure {
    /// The folder for the objects, events and logs of a failure.
    pub artifacts: Option<PathBuf>,
    pub hold: Option<Hold>,
}

/// Keeps a simulated cluster running until a signal comes. Any other outlives us without help.
pub struct Hold {
    pub only_after_failure: bool,
    pub announce: Announce,
}

pub type Announce = Arc<dyn Fn(&Held) + Send + Sync>;

/// A cluster that waits for a person.
pub struct Held<'a> {
    pub kubeconfig: PathBuf,
    pub namespace: &'a str,
    /// What is wrong so far.
    pub errors: &'a [Error],
}

impl Drill {
    /// Saves the cluster's state if one of `errors` is about it, and says where in that error.
    pub(super) fn keep_artifacts(&self, errors: &mut [Error]) {
        let is_about_the_cluster = |error: &&mut Error| {
            !matches!(error.kind, ErrorKind::Usage | ErrorKind::Rejected | ErrorKind::Skipped | ErrorKind::Interrupted)
        };
        let (Some(live), Some(folder)) = (self.0.live.get(), &self.settings().on_failure.artifacts) else { return };
        let Some(error) = errors.iter_mut().rfind(is_about_the_cluster) else { return };
        if std::mem::replace(&mut self.state().has_artifacts, true) {
            return;
        }
        self.emit(Event::Progress { activity: "saving artifacts".into() });
        let secrets = self.secrets().clone();
        match artifacts::write(live, folder, &secrets) {
            Ok(()) => *error = error.clone().detail(ARTIFACTS, vec![folder.display().to_string()]),
            Err(cause) => self.warn(format!("the artifacts were not kept: {cause}")),
        }
    }

    /// Nothing steps the clock here, so time passes at its real rate.
    pub(super) fn hold(&self, errors: &[Error]) {
        let settings = self.settings();
        let has_failed = errors.iter().any(|error| error.kind != ErrorKind::Skipped);
        let hold = settings.on_failure.hold.as_ref().filter(|hold| has_failed || !hold.only_after_failure);
        let (Some(live), Some(hold)) = (self.0.live.get(), hold) else { return };
        let goes_on = || !settings.stop.is_interrupted() && live.backend.check().is_ok();
        if live.backend.fleet().is_none() || !goes_on() {
            return;
        }
        let kubeconfig = match live.backend.write_kubeconfig(&live.namespace) {
            Ok(kubeconfig) => kubeconfig,
            Err(cause) => return self.warn(format!("the cluster cannot be held: {cause}")),
        };
        let mut errors = errors.to_vec();
        errors.iter_mut().for_each(|error| self.secrets().hide_in_error(error));
        (hold.announce)(&Held { kubeconfig, namespace: &live.namespace, errors: &errors });
        let since = Instant::now();
        while goes_on() {
            // Unread events would pile up. If reading fails for good, the rollback will say so.
            let _ = self.refresh();
            self.emit(Event::Progress { activity: "holding the cluster until Ctrl-C".into() });
            std::thread::sleep(POLL_INTERVAL);
        }
        self.state().held_for = since.elapsed();
    }
}
