//! An audit for CI systems: JUnit, and GitHub's annotations and step summary.

use anstream::adapter::strip_str;
use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus};

use super::{assumptions, coverage, effort, groups, table, terminal, upgrades};
use crate::{
    base::Result,
    event::finding::{Audit, Finding, Severity, Stage},
    report::{
        github::{Locate, as_many_as_fit, command_data, command_property, fenced, inline},
        junit::{document, legal},
    },
};

fn plain(group: &[&Finding]) -> String {
    strip_str(&terminal::describe(group)).to_string()
}

fn case(audit: &Audit, object: &str, name: &str, status: TestCaseStatus) -> TestCase {
    let mut case = TestCase::new(legal(name), status);
    // JUnit viewers treat dots as package separators.
    case.set_classname(legal(&format!("{}.{}", audit.command(), object.replace('.', "_"))));
    case
}

/// A case for each finding, and one for each workload that has none. Names omit measurements, to stay stable.
pub fn junit(audit: &Audit) -> Result<String> {
    let mut cases = vec![];
    for (index, finding) in audit.findings.iter().enumerate() {
        let mut status = match &finding.accepted {
            Some(_) => TestCaseStatus::skipped(),
            None if audit.fails_for(finding) => TestCaseStatus::non_success(NonSuccessKind::Failure),
            None => TestCaseStatus::success(),
        };
        match &finding.accepted {
            Some(reason) => status.set_message(legal(format!("accepted: {reason}").trim_end_matches(": "))),
            None => status
                .set_message(legal(&finding.effect))
                .set_type(finding.severity.to_string())
                .set_description(legal(&plain(&[finding]))),
        };
        let earlier = audit.findings[..index]
            .iter()
            .filter(|other| (other.kind, &other.object) == (finding.kind, &finding.object));
        let number = Some(earlier.count() + 1).filter(|number| *number > 1).map(|number| format!(" #{number}"));
        let mut test_case = case(
            audit,
            &finding.object,
            &format!("{}: {}{}", finding.object, finding.kind, number.unwrap_or_default()),
            status,
        );
        if !audit.fails_for(finding) {
            test_case.set_system_out(legal(&plain(&[finding])));
        }
        cases.push(test_case);
    }
    for (object, reason) in &audit.not_audited {
        let mut status = TestCaseStatus::skipped();
        status.set_message(legal(&format!("not audited: {reason}")));
        cases.push(case(audit, object, &format!("{object}: not audited"), status));
    }
    if audit.is_complete {
        let sound = audit.workloads.keys().filter(|name| audit.findings.iter().all(|finding| finding.object != **name));
        let mut status = TestCaseStatus::success();
        if let Some(exploration) = audit.exploration.as_ref().filter(|exploration| exploration.is_shallow()) {
            status = TestCaseStatus::skipped();
            status.set_message(legal(&exploration.coverage()));
        }
        cases.extend(sound.map(|name| case(audit, name, name, status.clone())));
    } else {
        let mut status = TestCaseStatus::non_success(NonSuccessKind::Error);
        status.set_message(legal(&audit.tally()));
        cases.push(case(audit, "kubedrill", &format!("the rest of the {}", audit.noun()), status));
    }
    // They belong to no case, and viewers show only the output of cases.
    let asides: Vec<String> = coverage(audit).into_iter().chain(assumptions(audit)).collect();
    if let Some(first) = cases.first_mut().filter(|_| !asides.is_empty()) {
        let own = first.system_out.as_deref().map(String::from);
        first.set_system_out(legal(&own.into_iter().chain(asides).collect::<Vec<_>>().join("\n")));
    }
    document([(format!("kubedrill {}", audit.command()), cases)].into(), Some(audit.wall_time))
}

pub fn annotation(finding: &Finding, locate: Locate) -> String {
    let level = if finding.severity == Severity::Note { "notice".into() } else { finding.severity.to_string() };
    let place = finding.file.as_deref().and_then(locate).zip(finding.line);
    let place = place.map(|(file, line)| format!("file={},line={line},", command_property(&file))).unwrap_or_default();
    let title = command_property(&format!("{}: {}", finding.object, finding.kind));
    let message = command_data(&format!("{}\n{}", finding.effect, finding.explanation()));
    format!("::{level} {place}title={title}::{message}")
}

fn plain_gaps(audit: &Audit) -> Option<String> {
    terminal::describe_gaps(audit).map(|text| strip_str(&text).to_string())
}

pub fn gaps_notice(audit: &Audit) -> Option<String> {
    plain_gaps(audit).map(|text| format!("::notice title=kubedrill {}::{}", audit.command(), command_data(&text)))
}

fn row(row: &table::Row) -> String {
    let cell = |cell: &table::Cell| match cell.severity() {
        Some(Severity::Error) => format!(" ❌ {} |", inline(&cell.text)),
        Some(Severity::Warning) => format!(" ⚠️ {} |", inline(&cell.text)),
        _ => format!(" {} |", inline(&cell.text)),
    };
    format!("| {} |{}\n", inline(row.name), row.cells.iter().map(cell).collect::<String>())
}

fn overview(audit: &Audit) -> String {
    if audit.exploration.is_some() {
        return coverage(audit).iter().map(|line| format!("- {}\n", inline(line))).collect();
    }
    format!(
        "| workload | {} |\n|---|{}\n{}",
        audit.stages().into_iter().map(Stage::heading).collect::<Vec<_>>().join(" | "),
        "---|".repeat(audit.stages().len()),
        as_many_as_fit(&table::rows(audit).iter().collect::<Vec<_>>(), row),
    )
}

pub fn summary(audit: &Audit) -> String {
    let groups = groups(audit.open_findings());
    format!(
        "\n## kubedrill {}: {}\n\n{}\n\n{}{}{}",
        audit.command(),
        audit.tally(),
        [effort(audit)].into_iter().chain(upgrades(audit).map(|text| inline(&text))).collect::<Vec<_>>().join("; "),
        overview(audit),
        as_many_as_fit(&groups.iter().collect::<Vec<_>>(), |group| format!("\n{}\n", fenced(&plain(group)))),
        plain_gaps(audit).map(|text| format!("\n{}\n", fenced(&text))).unwrap_or_default(),
    )
}
