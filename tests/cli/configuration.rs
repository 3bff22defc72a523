//! `kubedrill.yaml`. No scenario here starts a cluster.

use crate::project::{Project, Run};

const SHOW: &str = r#"print(`a=${param("a", "-")} b=${param("b", "-")}`); assert(true);"#;

#[test]
fn the_file_gives_options_and_the_command_line_wins() {
    let project = Project::new();
    project.write("drills/show.rhai", SHOW);
    let file = "format: 1\nscenarios: drills\nk8s: 1.30\nseed: 7\nfail_fast: true\nkubectl: true\n\
                json: out/report.json\nset:\n  a: 1.10\n  b: no\n";
    project.write("kubedrill.yaml", format!("\u{FEFF}{}", file.replace('\n', "\r\n")));
    project.kubedrill(&["run"]).exits(0).says("local 1.30.3, seed 7").says("a=1.10 b=no");
    assert_eq!(project.json("out/report.json")["scenarios"][0]["path"], "drills/show.rhai");

    let given = ["run", "--k8s", "1.33", "--seed", "8", "--set", "b=x", "--", "drills"];
    project.kubedrill(&given).exits(0).says("local 1.33.4, seed 8").says("a=1.10 b=x").says("1 passed");

    let from_below = project.command(&["run", "--seed", "9"]).current_dir(project.path("tmp")).output().unwrap();
    Run::from(from_below).exits(0).says("../drills/show.rhai");
    assert_eq!(project.json("out/report.json")["scenarios"][0]["seed"], 9);

    project.write("other/named.yaml", "scenarios: [../drills]\nk8s: [1.30, '1.31']\njson: report.json\n");
    project.kubedrill(&["run", "--config", "other/named.yaml"]).exits(0).says("a=- b=-").says("2 passed");
    assert_eq!(project.json("other/report.json")["scenarios"][1]["kubernetes"], "1.31.4");
    project.kubedrill(&["--config", "/dev/null", "run", "drills"]).exits(0).says("a=- b=-");
    project.kubedrill(&["run", "--config", "other/name.yaml"]).exits(2).says("did you mean `named.yaml`?");
}

#[test]
fn a_dry_run_in_the_file_never_gives_way_to_a_real_one() {
    let project = Project::with("assert(true);");
    project.write("kubedrill.yaml", "dry-run: true\n");
    project.run(&["--update"]).exits(0);
    let real = ["--update", "--context", "staging", "--kubeconfig", "/dev/null", "--yes"];
    project.run(&real).exits(2).says("`dry-run` cannot be used with `update`");
}

#[test]
fn a_tag_or_a_parameter_that_nothing_has_is_pointed_out() {
    let project = Project::with(&format!("//! tags: quick\n{SHOW}"));
    let run = project.run(&["--tag", "quick,slwo", "--set", "a=1", "--set", "c=1"]).exits(0);
    run.says(r#"has the tag "slwo""#).says(r#"read the parameter "c""#).never_says(r#"parameter "a""#);
}

#[test]
fn the_environment_wins_too() {
    let project = Project::with("workers();");
    project.write("kubedrill.yaml", "bin-dir: from-the-file\n");
    let mut command = project.command(&["run", "drill.rhai"]);
    Run::from(command.env_remove("KUBEDRILL_BIN_DIR").output().unwrap()).exits(3).says("from-the-file");
    Run::from(command.env("KUBEDRILL_BIN_DIR", "from-outside").output().unwrap()).exits(3).says("from-outside");
}

#[test]
fn mistakes_are_refused_with_their_line() {
    let project = Project::with(SHOW);
    let deep = format!("tag: {}", "[".repeat(500_000));
    for (mistake, complaint) in [
        ("fial-fast: true", "did you mean `fail-fast`?"),
        ("--seed: 1", "did you mean `seed`?"),
        ("backend: locla", "did you mean `local`?"),
        ("repeat: 0", "`repeat` cannot be \"0\": 0 is not in 1.."),
        ("k8s: 1.3", "Kubernetes 1.3 is too old"),
        ("timeout: soon", "expected a duration"),
        ("update: yes", "`update` must be true or false"),
        ("kubectl: 3", "`kubectl` must be true or false"),
        ("seed:", "`seed` has no value"),
        ("seed: [1, 2]", "`seed` takes a single value"),
        ("tag: {a: b}", "`tag` takes a value or a list"),
        ("set: {a: [1]}", "set.a: invalid type: sequence"),
        ("scenarios: []", "takes a path or a list of paths"),
        ("real_time: false", "`real-time` is given twice"),
        ("context: production", "a file must not be able to send a run to a real cluster"),
        ("yes: true", "a file cannot consent"),
        ("format: 2\nnovelty: 1", "upgrade kubedrill"),
        ("format: one", "`format` must be 1"),
        ("seed: 1: 2", "mapping values are not allowed"),
        (&deep, "the limit of 64"),
    ] {
        project.write("kubedrill.yaml", format!("# A comment\nreal-time: true\n{mistake}\n"));
        project.run(&[]).exits(2).says(complaint).says("kubedrill.yaml:3:").never_says("PASS");
    }
    project.write("kubedrill.yaml", "tag: a\nseed: 1\nseed: 2\n");
    project.run(&[]).exits(2).says("duplicate entry with key \"seed\"").says("kubedrill.yaml:2:");
    project.write("kubedrill.yaml", "- seed\n");
    project.run(&[]).exits(2).says("expected options by name");
    project.kubedrill(&["run", "--help"]).exits(0);
    project.write("kubedrill.yaml", "# Nothing yet\n");
    project.run(&[]).exits(0);
    std::fs::rename(project.path("kubedrill.yaml"), project.path("kubedrill.yml")).unwrap();
    project.run(&[]).exits(2).says("rename it to kubedrill.yaml");
}
