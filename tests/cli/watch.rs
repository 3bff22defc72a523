//! `kubedrill run --watch`.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use crate::{background::Background, project::Project};

fn config_map(value: &str) -> String {
    format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: a}}, data: {{value: {value}}}}}")
}

/// The summary of the next run, and the line that follows it.
fn next_run(watch: &mut Background) -> (String, String) {
    (watch.await_summary(), watch.await_line("watching "))
}

#[test]
fn it_reruns_only_the_scenarios_whose_files_are_saved() {
    let project = Project::new();
    let check = r#"assert_eq(resource("ConfigMap", "a").get(".data.value"), wanted::VALUE);"#;
    project.write("scenarios/_wanted.rhai", r#"export const VALUE = "one";"#);
    project.write("scenarios/plain.rhai", format!(r#"import "_wanted" as wanted; apply("../plain"); {check}"#));
    project.write("scenarios/layered.rhai", format!(r#"import "_wanted" as wanted; kustomize("../overlay"); {check}"#));
    project.write("plain/a.yaml", config_map("one"));
    project.write("overlay/kustomization.yaml", "resources: [../base]");
    project.write("base/kustomization.yaml", "resources: [a.yaml]");
    project.write("base/a.yaml", config_map("one"));
    let mut watch = Background::start(project.command(&["run", "--watch", "--json", "report.json"]));
    let mut expect = |summary: &str, status: &str| assert_eq!(next_run(&mut watch), (summary.into(), status.into()));
    expect("2 passed, 0 failed", "2 scenarios until Ctrl-C");

    project.write("base/a.yaml", config_map("two"));
    expect("0 passed, 1 failed", "2 scenarios until Ctrl-C; failing: scenarios/layered.rhai");
    project.write("plain/b.yaml", "{apiVersion: v1, kind: ConfigMap, metadata: {name: b}}");
    expect("1 passed, 0 failed", "2 scenarios until Ctrl-C; failing: scenarios/layered.rhai");
    assert_eq!(project.json("report.json")["scenarios"][0]["path"], "scenarios/plain.rhai");
    // As an editor that saves by renaming.
    project.write("scenarios/.draft", r#"export const VALUE = "two";"#);
    fs::rename(project.path("scenarios/.draft"), project.path("scenarios/_wanted.rhai")).unwrap();
    expect("1 passed, 1 failed", "2 scenarios until Ctrl-C; failing: scenarios/plain.rhai");
    project.write("scenarios/new.rhai", r#"apply("later.yaml"); assert(true);"#);
    expect(
        "0 passed, 0 failed, 1 error",
        "3 scenarios until Ctrl-C; failing: scenarios/new.rhai, scenarios/plain.rhai",
    );
    project.write("scenarios/later.yaml", config_map("one"));
    expect("1 passed, 0 failed", "3 scenarios until Ctrl-C; failing: scenarios/plain.rhai");

    watch.interrupt().exits(1);
    assert!(project.leftovers().is_empty());
}

#[test]
fn a_control_plane_that_dies_while_idle_is_replaced() {
    let script = "assert_eq(workers().len(), 3);";
    let project = Project::with(script);
    let mut watch = Background::start(project.command(&["run", "drill.rhai", "--watch"]));
    next_run(&mut watch);
    // The controllers start again once the reset is over.
    while watch.children().len() < 4 {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    let etcd = watch.children().into_iter().find(|(name, _)| name == "etcd").unwrap().1;
    kill_process(Pid::from_raw(etcd).unwrap(), Signal::KILL).unwrap();
    project.write("drill.rhai", format!("{script}\n"));
    assert_eq!(next_run(&mut watch).0, "1 passed, 0 failed");
    watch.interrupt().exits(0);
}

#[test]
fn a_scenario_that_writes_its_own_input_does_not_run_for_ever() {
    let project = Project::with(r#"apply("a.yaml"); exec(["sh", "-c", "echo >>a.yaml"]); assert(true);"#);
    project.write("a.yaml", config_map("one"));
    let mut watch = Background::start(project.command(&["run", "drill.rhai", "--watch"]));
    watch.await_line("watching ");
    let run = watch.interrupt().exits(0).says("a.yaml changed during each of the last runs");
    assert_eq!(run.stdout.matches("PASS").count(), 3);
}

#[test]
fn it_is_refused_on_an_existing_cluster_and_in_a_file() {
    let project = Project::with("assert(true);");
    project.run(&["--watch", "--context", "staging"]).exits(2).says("cannot be used with");
    project.write("kubedrill.yaml", "watch: true");
    project.run(&[]).exits(2).says("wait for ever");
}
