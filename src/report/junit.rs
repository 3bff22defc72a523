//! The `--junit` report, within the schema of Jenkins's xUnit plugin.

use std::{collections::BTreeMap, time::Duration};

use quick_junit::{NonSuccessKind, Report, TestCase, TestCaseStatus, TestSuite};
use serde_json::json;

use super::{
    record::{Record, Run},
    style::printable,
};
use crate::{
    base::{Error, Result, text::count},
    event::Status,
    k8s::Json,
};

const NAME: &str = "kubedrill";

/// XML cannot hold control characters or these two, however they are escaped.
pub(super) fn legal(text: &str) -> String {
    printable(text).replace(['\u{FFFE}', '\u{FFFF}'], "\u{FFFD}")
}

/// JUnit viewers treat the dots of a class name as package separators, and show a tree.
fn class_name(path: &str) -> String {
    let parts = path.strip_suffix(".rhai").unwrap_or(path).split(['/', '\\']);
    let parts = parts.filter(|part| !["", ".", ".."].contains(part)).map(|part| part.replace('.', "_"));
    parts.collect::<Vec<_>>().join(".")
}

fn status(run: &Run) -> TestCaseStatus {
    let mut status = match run.outcome.status {
        Status::Passed => TestCaseStatus::success(),
        Status::Failed => TestCaseStatus::non_success(NonSuccessKind::Failure),
        Status::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
        Status::Skipped => TestCaseStatus::skipped(),
    };
    if let Some(first) = run.outcome.errors.first() {
        status.set_message(legal(&first.message));
        if run.went_wrong() {
            status.set_type(json!(first.kind).text()).set_description(legal(&run.diagnostics()));
        }
    }
    status
}

/// The seed stays out of the name, because CI systems track a test across builds by its name.
fn test_case(run: &Run, round: Option<usize>) -> TestCase {
    let heading = &run.heading;
    let round = round.map(|round| format!(" #{round}")).unwrap_or_default();
    let mut case = TestCase::new(legal(&format!("{} [{}]{round}", heading.title, run.setting())), status(run));
    let log: String =
        run.log().iter().map(|entry| format!("\n{:>6}  {}: {}", entry.time, entry.kind, entry.text)).collect();
    case.set_classname(legal(&class_name(&heading.path)))
        .set_time(run.outcome.wall_time)
        .set_system_out(legal(&format!("{}, seed {}{log}", heading.path, heading.seed)));
    case
}

/// Without this, the report of a run that was killed or cut short would look complete.
fn shortfall(record: &Record) -> Option<TestCase> {
    let (mut status, message) = match record.ending.map(|ending| ending.unstarted) {
        Some(0) => return None,
        Some(unstarted) => (TestCaseStatus::skipped(), format!("{} not started", count(unstarted, "scenario"))),
        None => (TestCaseStatus::non_success(NonSuccessKind::Error), "the run has not finished".into()),
    };
    status.set_message(message);
    let mut case = TestCase::new("the rest of the run", status);
    case.set_classname(NAME);
    Some(case)
}

pub fn render(record: &Record) -> Result<String> {
    let mut suites = BTreeMap::<String, Vec<TestCase>>::new();
    for run in &record.runs {
        suites.entry(format!("{NAME} [{}]", run.setting())).or_default().push(test_case(run, record.round_of(run)));
    }
    suites.extend(shortfall(record).map(|case| (NAME.into(), vec![case])));
    document(suites, record.ending.map(|ending| ending.wall_time))
}

pub(super) fn document(suites: BTreeMap<String, Vec<TestCase>>, time: Option<Duration>) -> Result<String> {
    let mut report = Report::new(NAME);
    report.time = time;
    for (name, cases) in suites {
        let mut suite = TestSuite::new(legal(&name));
        suite.set_time(cases.iter().filter_map(|case| case.time).sum()).add_test_cases(cases);
        report.add_test_suite(suite);
    }
    let text = report.to_string().map_err(|error| Error::usage(format!("cannot make the JUnit report: {error}")))?;
    // quick-junit always counts skips on the root element, where the schema does not allow it.
    Ok(text.replacen(&format!(r#" skipped="{}""#, report.skipped), "", 1) + "\n")
}
