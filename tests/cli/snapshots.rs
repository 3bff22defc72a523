//! The life of a snapshot file.

use crate::project::{Project, WITH_WEB};

const FILE: &str = "snapshots/topic/sizes__size.snap";

#[test]
fn new_accepted_changed_and_updated() {
    let project = Project::new();
    project.write(
        "scenarios/topic/sizes.rhai",
        r#"snapshot("size", #{ size: param("size", 1), unit: "pods" }); snapshot("other", "text");"#,
    );
    let pending = project.path(format!("{FILE}.new"));

    project.kubedrill(&["run"]).exits(1).says(r#"the snapshot "size" is new"#).says(r#"the snapshot "other" is new"#);
    assert!(pending.exists() && !project.path(FILE).exists());
    project.kubedrill(&["snapshot", "accept"]).exits(0).says(&format!("accepted {FILE}"));
    let stored = project.read(FILE);
    assert_eq!(
        stored,
        "---\nexpression: snapshot(\"size\")\nsource: scenarios/topic/sizes.rhai\n---\nsize: 1\nunit: pods\n"
    );
    project.kubedrill(&["run"]).exits(0);

    project.kubedrill(&["run", "--set", "size=2"]).exits(1).matches_snapshot("changed_snapshot");
    assert!(pending.exists() && project.read(FILE) == stored);
    let coloured = project.command(&["run", "--set", "size=2"]).env("CLICOLOR_FORCE", "1").output().unwrap();
    crate::project::Run::from(coloured).says("\x1b[31m-size: 1").says("\x1b[32m+size: 2");

    project.write(FILE, format!("\u{FEFF}{}", stored.replace('\n', "\r\n")));
    project.kubedrill(&["run"]).exits(0);
    assert!(!pending.exists(), "a pass removes the stale pending file");

    project.kubedrill(&["run", "--set", "size=2", "--update"]).exits(0).says(&format!("wrote {FILE}"));
    project.kubedrill(&["run", "--set", "size=2"]).exits(0);

    project.write(FILE, "<<<<<<< HEAD\n");
    project.kubedrill(&["run"]).exits(2).says("is not a snapshot file");
}

#[test]
fn a_name_used_twice_must_mean_one_text_even_when_updating() {
    let project = Project::with(r#"snapshot("a", 1); snapshot("a", 1); snapshot("a", 2);"#);
    project.run(&["--update", "--snapshot-dir", "kept"]).exits(1).says("differs from when it was first taken");
    assert!(project.read("kept/drill__a.snap").ends_with("---\n1\n"));
}

#[test]
fn a_changed_placement_fails() {
    let project = Project::with(&format!(r#"{WITH_WEB}web.pods()[0].node.taint(param("taint")); snapshot("placed");"#));
    project.run(&["--set", "taint=a:NoSchedule", "--update"]).exits(0);
    project.run(&["--set", "taint=a:NoExecute"]).exits(1).matches_snapshot("changed_placement");
}

#[test]
fn a_cluster_that_never_settles_fails() {
    let script = format!(
        r#"{WITH_WEB}simulate(#{{ image: "busybox*", state: "complete", after: "3s" }});
        apply_yaml(`{{apiVersion: batch/v1, kind: Job, metadata: {{name: endless}}, spec: {{completions: 999,
            template: {{spec: {{restartPolicy: Never, containers: [{{name: a, image: busybox}}]}}}}}}}}`);
        snapshot("moving");"#
    );
    let project = Project::with(&script);
    project.run(&["--update"]).exits(1).says("did not settle").says("job/endless");
    assert!(!project.path("snapshots").exists());
}
