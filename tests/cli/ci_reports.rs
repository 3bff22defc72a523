//! What CI systems read: JUnit XML, and on GitHub Actions annotations and the step summary.

use std::process::Command;

use crate::project::{Project, Run};

/// One scenario of each outcome, full of text that means something to XML, Markdown or GitHub's runner.
fn suite() -> Project {
    let project = Project::new();
    project.write(
        "scenarios/fails,100%.rhai",
        r####"//! ::notice::<b>"A" & [b](c) | `d`</b>
print("::add-mask::x\n  ::stop-commands::x\na ##[error]b ]]> \x00 \uFFFF");
step("::group::x", ||
    assert(false, "50%0A\n::error::forged\n```"));"####,
    );
    project.write("scenarios/passes.rhai", "//! Passes\nassert(true);");
    project.write("scenarios/skips.rhai", "requires(\"real-pods\");");
    project.write("scenarios/typo.rhai", "nonsense(");
    project
}

fn junit(project: &Project) -> String {
    project
        .kubedrill(&["run", "--seed", "7", "--repeat", "2", "--k8s", "1.33,1.34", "--junit", "out/junit.xml"])
        .exits(2);
    project.read("out/junit.xml")
}

#[test]
fn junit_tells_versions_repeats_and_outcomes_apart() {
    let xml = junit(&suite());
    let names = xml.split("<testcase name=\"").skip(1).map(|case| case.split_once('"').unwrap().0);
    let names: std::collections::BTreeSet<&str> = names.collect();
    assert_eq!(names.len(), 16);
    assert!(names.contains("Passes [local 1.33.4] #1") && names.contains("Passes [local 1.34.3] #2"), "{names:?}");
    let first_round = &xml[..xml.match_indices("<testcase").nth(4).unwrap().0];
    insta::with_settings!({ filters => vec![(r#"time="[\d.]+""#, "[time]")], prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("junit", first_round);
    });
}

/// What the schema of Jenkins's xUnit plugin, `junit-10.xsd`, allows for each element that we write: its parent, the
/// attributes that it needs, and its other attributes.
const ALLOWED: [(&str, &str, &[&str], &[&str]); 7] = [
    ("testsuites", "", &[], &["name", "time", "tests", "failures", "errors"]),
    ("testsuite", "testsuites", &["name", "tests", "failures", "errors"], &["skipped", "time"]),
    ("testcase", "testsuite", &["name"], &["classname", "time"]),
    ("failure", "testcase", &[], &["type", "message"]),
    ("error", "testcase", &[], &["type", "message"]),
    ("skipped", "testcase", &[], &["type", "message"]),
    ("system-out", "testcase", &[], &[]),
];

/// With `JENKINS_XSD` naming a copy of the schema, xmllint checks against that too.
#[test]
#[ignore = "needs xmllint"]
fn junit_is_within_the_jenkins_schema() {
    let project = suite();
    junit(&project);
    let xmllint = |options: &[&str]| {
        let output = Command::new("xmllint").arg("--nonet").args(options).arg(project.path("out/junit.xml")).output();
        Run::from(output.unwrap()).exits(0).stdout.trim().to_owned()
    };
    let valid = ALLOWED.map(|(element, parent, needed, optional)| {
        let has_needed: String = needed.iter().map(|name| format!("[@{name}]")).collect();
        let known: String = needed.iter().chain(optional).map(|name| format!("[name()!='{name}']")).collect();
        format!("count(//{element}[name(..)='{parent}']{has_needed}[not(@*{known})])")
    });
    assert_eq!(xmllint(&["--xpath", &valid.join("+")]), xmllint(&["--xpath", "count(//*)"]));
    let title = xmllint(&["--xpath", "string(//testcase/@name)"]);
    assert_eq!(title, r#"::notice::<b>"A" & [b](c) | `d`</b> [local 1.33.4] #1"#);
    if let Ok(schema) = std::env::var("JENKINS_XSD") {
        xmllint(&["--noout", "--schema", &schema]);
    }
}

#[test]
fn github_gets_annotations_and_a_summary_and_no_other_command() {
    let project = suite();
    project.write("summary.md", "earlier\n");
    let run_with_summary = |summary: &str| {
        let mut command = project.command(&["run", ".", "--seed", "7", "--verbose"]);
        command.current_dir(project.path("scenarios")).env("GITHUB_ACTIONS", "true");
        command.env("GITHUB_WORKSPACE", project.path("")).env("GITHUB_STEP_SUMMARY", project.path(summary));
        Run::from(command.output().unwrap()).exits(2)
    };
    run_with_summary("web.yaml/summary.md").says("GITHUB_STEP_SUMMARY").never_says("passed");
    let run = run_with_summary("summary.md").says("add-mask::x").never_says("##[");
    let commands = run.stdout.lines().chain(run.stderr.lines()).filter(|line| line.trim_start().starts_with("::"));
    let told = format!("{}\n\n{}", commands.collect::<Vec<_>>().join("\n"), project.read("summary.md"));
    insta::with_settings!({ filters => vec![(r"(?m)[\d.ms]+ \|$", "[time] |")], prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("github", told);
    });
}
