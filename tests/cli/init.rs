//! `kubedrill init` and `kubedrill completions`. The tutorial's test runs the example.

use std::{fs, process::Command};

use crate::project::{Project, Run};

const DEFINITIONS: &str = ".rhai/definitions/_kubedrill.d.rhai";

#[test]
fn a_new_suite_has_one_scenario_and_definitions_for_editors() {
    let project = Project::new();
    project.kubedrill(&["init", "my drills"]).exits(0).says("next: cd 'my drills' && kubedrill run");
    project.kubedrill(&["check", "my drills"]).exits(0).says("no mistakes in 1 script");
    project.kubedrill(&["run", "my drills/.rhai"]).exits(2).says("there is no scenario");
    assert_eq!(project.read("my drills/.gitignore"), "*.snap.new\nkubedrill-artifacts\n");
    let definitions = project.read(&format!("my drills/{DEFINITIONS}"));
    for line in [
        "module static;",
        "/// ```\nfn eventually(timeout: Duration, condition: FnPtr) -> float;",
        "fn taint(node: Handle, spec: String, options: Map) -> ();",
        "/// How many of its pods are Terminating.",
        "fn get ready_replicas(workload: Handle) -> int;",
    ] {
        assert!(definitions.contains(line), "no {line:?} in:\n{definitions}");
    }
    assert!(project.read("my drills/.rhai/definitions/_standard.d.rhai").contains("fn push("));
}

#[test]
fn a_second_time_refreshes_only_the_definitions() {
    let project = Project::new();
    project.kubedrill(&["init"]).exits(0);
    let definitions = project.read(DEFINITIONS);
    project.write(DEFINITIONS, definitions.replace("fn eventually", "fn outdated"));
    project.write("kubedrill.yaml", "# mine\n");
    fs::remove_dir_all(project.path("scenarios")).unwrap();
    project.kubedrill(&["init"]).exits(0).says("refreshed").never_says("created");
    assert_eq!((project.read(DEFINITIONS), &*project.read("kubedrill.yaml")), (definitions, "# mine\n"));
    assert!(!project.path("scenarios").exists());
}

#[test]
fn every_commented_option_is_a_real_one() {
    let project = Project::new();
    project.kubedrill(&["init"]).exits(0);
    let commented = project.read("kubedrill.yaml");
    let options: Vec<&str> =
        commented.lines().filter(|line| line.contains(": ")).map(|line| line.trim_start_matches("# ")).collect();
    assert!(options.contains(&"jobs: 2"), "{options:?}");
    project.write("kubedrill.yaml", options.join("\n"));
    project.kubedrill(&["check"]).exits(0);
}

#[test]
fn a_users_files_are_kept() {
    let project = Project::new();
    let existing = ["scenarios/example.rhai", "kubedrill.yaml", DEFINITIONS];
    existing.iter().for_each(|name| project.write(name, "# mine\n"));
    project.write(".gitignore", "target\r\n/kubedrill-artifacts/");
    for _ in 0..2 {
        project.kubedrill(&["init"]).exits(0).says("kept      kubedrill.yaml");
        assert_eq!(existing.map(|name| project.read(name)), ["# mine\n"; 3]);
        assert_eq!(project.read(".gitignore"), "target\r\n/kubedrill-artifacts/\r\n*.snap.new\r\n");
    }
    assert!(!project.path("snapshots").exists());
    project.kubedrill(&["init", "web.yaml"]).exits(2).says("cannot write web.yaml/");
}

#[test]
fn bash_completes_commands_and_options() {
    let project = Project::new();
    project.write("completions", project.kubedrill(&["completions", "bash"]).exits(0).stdout);
    let complete = r#"source completions; COMP_WORDS=(kubedrill "$@"); COMP_CWORD=$#
        _kubedrill kubedrill "${COMP_WORDS[$#]}" "${COMP_WORDS[$# - 1]}"; echo "${COMPREPLY[*]}""#;
    for (typed, offered) in [(&["che"][..], "check\n"), (&["run", "--fail"], "--fail-fast\n")] {
        let bash =
            Command::new("bash").args(["-c", complete, "bash"]).args(typed).current_dir(project.path("")).output();
        assert_eq!(Run::from(bash.unwrap()).exits(0).stdout, offered);
    }
    for shell in ["zsh", "fish", "elvish", "powershell"] {
        project.kubedrill(&["completions", shell]).exits(0).says("fail-fast");
    }
    project.kubedrill(&["completions", "csh"]).exits(2).says("possible values");
}
