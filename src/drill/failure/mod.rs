//! Between the end of the script and its rollback: saving artifacts, and holding the cluster for inspection.

mod artifacts;
mod diagnose;

pub use diagnose::diagnosed;

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Drill, Session};
use crate::{
    base::{Error, ErrorKind, error::Detail},
    event::Event,
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct OnFailure {
    /// The folder for the objects, events and logs of a failure.
    pub artifacts: Option<PathBuf>,
    pub hold: Option<Hold>,
}

/// Keeps a simulated cluster running until a signal comes. Other clusters outlive this process anyway.
pub struct Hold {
    pub only_after_failure: bool,
    pub announce: Announce,
}

pub type Announce = Arc<dyn Fn(&Held) + Send + Sync>;

/// A cluster that is kept running for the user to inspect.
pub struct Held<'a> {
    pub kubeconfig: PathBuf,
    pub namespace: &'a str,
    /// What is wrong so far.
    pub errors: &'a [Error],
}

pub struct FailureHandler {
    /// Taken once the artifacts have been written.
    folder: Option<PathBuf>,
    /// The error detail that says where the artifacts are.
    kept: Option<Detail>,
    held_for: Duration,
}

impl FailureHandler {
    pub fn new(settings: &OnFailure) -> Self {
        if let Some(folder) = &settings.artifacts {
            artifacts::clear(folder);
        }
        Self { folder: settings.artifacts.clone(), kept: None, held_for: Duration::ZERO }
    }

    /// Real time spent holding the cluster, which does not count as the scenario's run time.
    pub fn held_for(&self) -> Duration {
        self.held_for
    }

    /// Saves the cluster's state if one of `errors` concerns the cluster, and adds the artifacts' path to that error.
    pub fn keep_artifacts(&mut self, drill: &Drill, session: &Session, errors: &mut [Error]) {
        let is_about_the_cluster = |error: &&mut Error| {
            !matches!(error.kind, ErrorKind::Usage | ErrorKind::Rejected | ErrorKind::Skipped | ErrorKind::Interrupted)
        };
        let Some(error) = errors.iter_mut().rfind(is_about_the_cluster) else { return };
        let Some(folder) = self.folder.take() else { return };
        drill.emit(Event::Progress { activity: "saving artifacts".into() });
        match artifacts::write(session, &folder, &drill.redactor().secrets()) {
            Ok(()) => {
                self.kept = Some(Detail { title: "artifacts".into(), lines: vec![folder.display().to_string()] });
                error.details.extend(self.kept.clone());
            }
            Err(cause) => drill.warn(format!("the artifacts were not kept: {cause}")),
        }
    }

    /// Replaces the cluster errors with `death`, since they are only consequences of the cluster having died.
    pub fn blame(&self, mut death: Error, errors: &mut Vec<Error>) {
        for follower in errors.extract_if(.., |error| error.kind == ErrorKind::Cluster) {
            death.locations.extend(follower.locations);
            death.details.extend(follower.details.into_iter().filter(|detail| Some(detail) == self.kept.as_ref()));
        }
        errors.push(death);
    }

    /// Nothing steps the clock here, so time passes at its real rate.
    pub fn hold(&mut self, drill: &Drill, session: &Session, errors: &[Error]) {
        let settings = drill.settings();
        let has_failed = errors.iter().any(|error| error.kind != ErrorKind::Skipped);
        let hold = settings.on_failure.hold.as_ref().filter(|hold| has_failed || !hold.only_after_failure);
        let Some(hold) = hold else { return };
        let goes_on = || !settings.stop.is_interrupted() && session.backend.check().is_ok();
        if session.backend.fleet().is_none() || !goes_on() {
            return;
        }
        let kubeconfig = match session.backend.write_kubeconfig(&session.namespace) {
            Ok(kubeconfig) => kubeconfig,
            Err(cause) => return drill.warn(format!("the cluster cannot be held: {cause}")),
        };
        let mut errors = errors.to_vec();
        errors.iter_mut().for_each(|error| drill.redactor().secrets().hide_in_error(error));
        (hold.announce)(&Held { kubeconfig, namespace: &session.namespace, errors: &errors });
        let since = Instant::now();
        while goes_on() {
            // Unread events would pile up. If reading fails for good, the rollback will say so.
            let _ = drill.waiter().refresh();
            drill.emit(Event::Progress { activity: "holding the cluster until Ctrl-C".into() });
            std::thread::sleep(POLL_INTERVAL);
        }
        self.held_for = since.elapsed();
    }
}
