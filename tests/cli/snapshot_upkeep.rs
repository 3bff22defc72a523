//! Reviewing, rejecting and pruning snapshots. No scenario here starts a cluster.

use std::{
    fs::{self, File},
    process::Command,
};

use crate::project::{Project, Run};

const FOREIGN: &str = "---\nsource: tests/own.rs\nexpression: read(\"a.rhai\")\n---\ntext\n";

/// The names in `folder`, sorted.
fn names(project: &Project, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(project.path(folder)).unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn answering(project: &Project, mut command: Command, answers: &str) -> Run {
    project.write("answers", answers);
    command.stdin(File::open(project.path("answers")).unwrap()).output().unwrap().into()
}

/// `a` has changed, and `b`, `c` and `d` are new.
fn with_pending() -> Project {
    let project = Project::new();
    project.write("scenarios/s.rhai", r#"snapshot("a", "old");"#);
    project.kubedrill(&["run", "--update"]).exits(0);
    project.write("scenarios/s.rhai", r#"for name in ["b", "c", "d", "a"] { snapshot(name, `new ${name}`); }"#);
    project.kubedrill(&["run"]).exits(1);
    project
}

#[test]
fn review_asks_about_each_and_reject_drops_the_rest() {
    let project = with_pending();
    project.write("snapshots/own.snap.new", FOREIGN);
    let review = |answers| answering(&project, project.command(&["snapshot", "review"]), answers).exits(0);
    review("").says("0 accepted, 0 rejected, 4 still pending");
    review("what\n\nA\r\nreject\ns\nq\na\n")
        .says("[1/4] snapshots/s__a.snap has changed\ndiff:\n  -old\n  +new a\n")
        .says("[2/4] snapshots/s__b.snap is new")
        .says("1 accepted, 1 rejected, 2 still pending");
    assert!(project.read("snapshots/s__a.snap").ends_with("new a\n"));
    assert_eq!(names(&project, "snapshots"), ["own.snap.new", "s__a.snap", "s__c.snap.new", "s__d.snap.new"]);

    project.kubedrill(&["snapshot", "reject", "snapshots/s__d.snap.new"]).exits(0).never_says("s__c");
    project.kubedrill(&["snapshot", "reject"]).exits(0).says("rejected snapshots/s__c.snap.new");
    assert_eq!(names(&project, "snapshots"), ["own.snap.new", "s__a.snap"]);
    review("a\n").says("no snapshot is pending");
}

#[test]
fn one_round_cannot_undo_the_snapshots_of_another() {
    let project = Project::with(r#"snapshot("chosen", pick([1, 2]));"#);
    project.run(&["--seed", "1", "--repeat", "8", "--jobs", "4", "--update"]).exits(1).says("flaky");
    for last in ["7", "8", "9", "10"] {
        project.run(&["--seed", "1", "--repeat", last]).exits(1);
        assert_eq!(names(&project, "snapshots"), ["drill__chosen.snap", "drill__chosen.snap.new"]);
    }
}

#[test]
fn prune_deletes_only_what_no_script_can_use() {
    let project = Project::new();
    let write = |name: &str, script: &str| project.write(&format!("scenarios/{name}.rhai"), script);
    let take = |names: &[&str]| names.iter().map(|name| format!("snapshot({name:?}, 1);")).collect::<String>();
    for name in ["computed", "gone", "imports", "moved", "plain", "renamed", "skipped", "unfinished"] {
        write(name, &take(&["a/b", "old"]));
    }
    write("plain__x", &take(&["y"]));
    project.kubedrill(&["run", "--update"]).exits(0);
    project.write("snapshots/own__a.snap", FOREIGN);

    write("computed", r#"snapshot("a" + "/b", 1);"#);
    write("imports", r#"import "lib/_outer" as outer;"#);
    write("lib/_outer", r#"import "_inner" as inner;"#);
    write("lib/_inner", &take(&["a/b"]));
    write("plain", &format!("{} // {}", take(&["a/b"]), take(&["old"])));
    write("skipped", &format!(r#"requires("real-pods"); if false {{ {} }}"#, take(&["a/b", "old"])));
    write("unfinished", r#"snapshot("a"#);
    let rename = |from: &str, to: &str| fs::rename(project.path(from), project.path(to)).unwrap();
    rename("scenarios/gone.rhai", "scenarios/gone.txt.bak");
    rename("scenarios/moved.rhai", "scenarios/lib/moved.rhai");
    rename("scenarios/renamed.rhai", "scenarios/titled.rhai");
    rename("snapshots/renamed__old.snap", "snapshots/titled__old.snap");
    project.write("kubedrill.yaml", "scenarios: scenarios/lib\nfilter: moved\n");

    let before = names(&project, "snapshots");
    project.kubedrill(&["snapshot", "prune", "--dry-run"]).exits(0).says("would delete 7 of 17 snapshots");
    assert_eq!(names(&project, "snapshots"), before);
    project
        .kubedrill(&["snapshot", "prune"])
        .exits(0)
        .says("deleted snapshots/gone__old.snap: its scenario is gone")
        .says("plain.rhai does not take it")
        .says("computed.rhai computes a snapshot's name");
    let after = names(&project, "snapshots");
    let deleted: Vec<&str> =
        before.iter().filter(|name| !after.contains(name)).map(|name| &name[..name.len() - 5]).collect();
    assert_eq!(
        deleted,
        ["gone__a%2Fb", "gone__old", "imports__old", "moved__a%2Fb", "moved__old", "plain__old", "renamed__a%2Fb"]
    );
}

#[test]
fn prune_keeps_what_scripts_elsewhere_may_use() {
    let project = Project::new();
    project.write("one/a.rhai", r#"snapshot("x", 1);"#);
    project.write(".two/b.rhai", r#"snapshot("x", 1);"#);
    project.kubedrill(&["run", "one", ".two", "--update", "--snapshot-dir", "kept"]).exits(0);
    let prune_from = |folder: &str, options: &[&str]| {
        let mut command = project.command(&[&["snapshot", "prune"], options].concat());
        Run::from(command.current_dir(project.path(folder)).output().unwrap()).exits(0)
    };
    prune_from("one", &["--snapshot-dir", "../kept"]).says("may be somewhere else").says("deleted 0 of 2");
    prune_from("kept", &[]).says("deleted 0 of 2");
    prune_from("", &["--snapshot-dir", "kept"]).says("deleted 0 of 2");
    fs::remove_file(project.path(".two/b.rhai")).unwrap();
    prune_from("", &["--snapshot-dir", "kept"]).says("deleted 1 of 2");
    assert_eq!(names(&project, "kept"), ["a__x.snap"]);

    project.write("inner/kubedrill.yaml", "scenarios: ../one\nsnapshot-dir: kept\n");
    project.write("inner/unrelated.rhai", "");
    project.kubedrill(&["run", "--update", "--config", "inner/kubedrill.yaml"]).exits(0);
    prune_from("inner", &[]).says("deleted 0 of 1");
}

#[test]
#[ignore = "needs cargo-insta"]
fn cargo_insta_reviews_our_files() {
    let project = with_pending();
    project.write("Cargo.toml", "[package]\nname = \"user\"\nedition = \"2021\"\n[workspace]\n");
    project.write("src/lib.rs", "");
    // Its review wants a terminal, which util-linux's `script` gives it.
    let mut review = Command::new("script");
    review.args(["-qec", "cargo-insta review", "/dev/null"]).current_dir(project.path("")).env("NO_COLOR", "1");
    review.env_remove("INSTA_WORKSPACE_ROOT").env_remove("CARGO_MANIFEST_DIR");
    answering(&project, review, "aaaa").exits(0).says("scenarios/s.rhai").says("old").says("new a").says("accepted");
    assert_eq!(names(&project, "snapshots"), ["s__a.snap", "s__b.snap", "s__c.snap", "s__d.snap"]);
    project.kubedrill(&["run"]).exits(0);
    project.kubedrill(&["snapshot", "prune"]).exits(0).says("deleted 0 of 4");
}
