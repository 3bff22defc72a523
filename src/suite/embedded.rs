//! Running a scenario from Rust.

use std::{path::PathBuf, sync::Arc};

use super::{Scenario, Suite};
use crate::{
    backend::{binaries::BinarySource, local::Local},
    base::text::shell_line,
    event::{Outcome, Status},
    k8s::version::Version,
    report,
};

/// Runs one scenario file on a fresh `local` cluster, rolls it back, and prints nothing.
///
/// It blocks until then. Snapshots are compared, never updated. `kubedrill.yaml` is not read.
pub fn run_scenario(path: impl Into<PathBuf>) -> Outcome {
    run_seeded(path.into()).0
}

/// Runs one scenario file as [`run_scenario`] does, for a `#[test]`.
///
/// # Panics
///
/// On anything but a pass, a skip included, with the diagnostic that `kubedrill run` would show.
#[track_caller]
pub fn assert_scenario(path: impl Into<PathBuf>) {
    let path = path.into();
    let (outcome, seed) = run_seeded(path.clone());
    let verdict = match outcome.status {
        Status::Passed => return,
        Status::Failed => "failed",
        Status::Error => "ended in an error",
        Status::Skipped => "was skipped, and a skip is not a pass",
    };
    let path = report::printable(&path.to_string_lossy());
    let diagnostics: String = outcome.errors.iter().map(|error| report::diagnostic(error) + "\n\n").collect();
    let replay = shell_line(&["kubedrill", "run", &path, "--seed", &seed.to_string()]);
    panic!("{path} {verdict}\n\n{}replay: {replay}", anstream::adapter::strip_str(&diagnostics));
}

fn run_seeded(path: PathBuf) -> (Outcome, u64) {
    let suite = Suite::new(vec![Arc::new(Local::new(BinarySource::from_environment(), Version::default(), false))]);
    let scenarios = [Scenario::load(path)];
    (suite.run(&scenarios).remove(0).1, suite.seed)
}
