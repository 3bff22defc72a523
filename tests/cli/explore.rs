//! `kubedrill explore` and `explore()`. Each folder of tests/explore has a manifest that only a sequence breaks, and its
//! fixed twin.

use std::{
    fs,
    io::{BufRead, BufReader, Read},
    process::{Output, Stdio},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::project::{Project, REPOSITORY, Run};

/// With the case's `broken.yaml` or `fixed.yaml` as `app.yaml`.
fn install(project: &Project, case: &str, manifest: &str) {
    for (from, to) in [("kubedrill.yaml", "kubedrill.yaml"), (manifest, "app.yaml")] {
        project.write(to, fs::read(format!("{REPOSITORY}/tests/explore/{case}/{from}")).unwrap());
    }
}

/// Explores until a line of the progress has `text`, so that the result does not depend on the machine's speed.
fn explore_until(project: &Project, text: &str, options: &[&str]) -> (Run, Value) {
    let mut command =
        project.command(&[&["explore", "app.yaml", "--budget", "10m", "--json", "found.json"], options].concat());
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let (mut progress, mut stderr) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    while !stderr.contains(text) {
        assert!(progress.read_line(&mut stderr).unwrap() > 0, "expected {text:?} in:\n{stderr}");
    }
    kill_process(Pid::from_child(&child), Signal::INT).unwrap();
    progress.read_to_string(&mut stderr).unwrap();
    let run = Run::from(Output { stderr: stderr.into(), ..child.wait_with_output().unwrap() });
    (run.exits(130), project.json("found.json"))
}

/// The only finding has this cause, and an action for each of `verbs`. Its scenario fails until the manifest is fixed.
fn finds(project: &Project, case: &str, options: &[&str], cause: &str, verbs: [&str; 2]) -> (Run, Value) {
    install(project, case, "broken.yaml");
    let (run, report) = explore_until(project, "it takes ", &[options, &["--emit", "drills"]].concat());
    let [finding] = &report["findings"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!((&finding["cause_id"], &finding["shrunk"]), (&json!(cause), &json!(true)), "{report:#}");
    let actions = finding["actions"].as_array().unwrap();
    let is_as_told = actions.iter().zip(verbs).all(|(action, verb)| action.as_str().unwrap().starts_with(verb));
    assert!(actions.len() == verbs.len() && is_as_told, "{report:#}");
    assert!(finding["replays"]["failed"].as_u64() > Some(0) && finding["replays"]["of"].as_u64() >= Some(10));
    let script = finding["script"].as_str().unwrap();
    project.kubedrill(&["run", script]).exits(1);
    install(project, case, "fixed.yaml");
    project.kubedrill(&["run", "--strict", script]).exits(0);
    (run, report)
}

#[test]
fn a_node_lost_in_mid_rollout_reaches_every_report_and_the_fixed_twin_is_clean() {
    let (project, actions) = (Project::new(), ["--actions", "restart,partition"]);
    let options = [&actions[..], &["--html", "found.html", "--junit", "found.xml", "--sarif", "found.sarif"]].concat();
    let (run, report) = finds(&project, "mid-rollout", &options, "mid-rollout", ["restart", "cut off worker-"]);
    run.says("  1. Restart deployment/web.\n  2. In mid-rollout, ").says("Set `maxUnavailable: 0`").says("timeline:");
    assert_eq!([&report["exhausted_depth"], &report["complete"]], [&json!(1), &json!(false)]);
    assert!(crate::formats::has_shape(&report, &crate::formats::sample("explore-1.json")), "{report:#}");
    for file in ["found.html", "found.xml", "found.sarif"] {
        assert!(project.read(file).contains("In mid-rollout, "), "{file}");
    }
    assert!(project.read("found.html").contains(r#"<section class="timeline">"#));

    let (_, report) = explore_until(&project, "depth 2 is exhausted", &[&actions[..], &["--depth", "2"]].concat());
    assert_eq!([&report["findings"], &report["exhausted_depth"]], [&json!([]), &json!(2)], "{report:#}");
    let restarts = &report["actions"]["restart"];
    assert!(restarts["tried"].as_u64() > Some(2) && restarts["took_effect"] == restarts["tried"], "{report:#}");
}

#[test]
fn what_one_action_shows_is_named_but_is_no_finding() {
    let project = Project::new();
    install(&project, "mid-rollout", "broken.yaml");
    project.write("app.yaml", project.read("app.yaml").replace("replicas: 2", "replicas: 1"));
    let explore = |actions| project.kubedrill(&["explore", "app.yaml", "--depth", "1", "--actions", actions]);
    explore("drain")
        .exits(0)
        .says("one action is enough: downtime of deployment/web (drain worker-")
        .says("not counted: 1 problem");
    explore("reclaim").exits(2).says("none of the actions applies").never_says("PASS");
}

#[test]
fn wrong_options_are_refused_before_any_cluster_starts() {
    let project = Project::new();
    for (option, value, complaint) in [
        ("--actions", "drain,rebot", "did you mean `reboot`?"),
        ("--depth", "0", "expected 1 to 8"),
        ("--budget", "0s", "expected 1s to"),
        ("--tolerate", "region", "possible values: node, zone"),
    ] {
        project.kubedrill(&["explore", "app.yaml", option, value]).exits(2).says(complaint);
    }
    for (script, complaint) in [
        ("explore(#{ depht: 2 });", "did you mean `depth`?"),
        ("explore(#{ actions: [] });", "name at least one action"),
        ("explore();\nassert(nodes().len() > 0);", "nothing may follow explore()"),
    ] {
        project.write("wrong.rhai", script);
        project.kubedrill(&["check", "wrong.rhai"]).exits(2).says(complaint);
    }
}

const SCRIPT: &str = r#"
cluster(#{ workers: 4 });
apply("app.yaml");
let web = deployment("web");
web.wait_ready();
invariant("a pod works", || web.working_replicas > 0);
explore(#{ actions: ["restart", "kill"], depth: 2, budget: "10m" });
"#;

#[test]
fn in_a_script_the_invariants_judge() {
    let project = Project::with(SCRIPT);
    install(&project, "mid-rollout", "broken.yaml");
    project
        .run(&[])
        .exits(1)
        .says(r#"the invariant "a pod works" broke after 2 actions (failed "#)
        .says("2. In mid-rollout, ")
        .says("✗ 2. kill a pod of deployment/web");
}

#[test]
fn a_script_is_not_blamed_for_what_an_earlier_episode_left_behind() {
    let run = |invariant: &str, action: &str, budget: &str| {
        let script = SCRIPT.replace("web.working_replicas > 0", invariant).replace(r#""restart", "kill""#, action);
        let project = Project::with(&script.replace("depth: 2", "depth: 1").replace("10m", budget));
        install(&project, "mid-rollout", "fixed.yaml");
        project.run(&[])
    };
    run("web.pods().all(|p| p.restarts < 2)", r#""kill""#, "4s").exits(0).never_says("broke after");
    run("web.revision <= 1", r#""restart""#, "10m").exits(2).says("does not hold at the start of an episode");
    let without_judge = Project::with("explore();");
    without_judge.run(&[]).exits(2).says("explore() has nothing to judge by");
}

/// With every action. They take too long for CI, so `just explorations` runs them.
mod cases {
    use super::*;

    fn check(case: &str, verbs: [&str; 2]) {
        let project = Project::new();
        install(&project, case, "broken.yaml");
        project.kubedrill(&["audit", "app.yaml"]).exits(0);
        finds(&project, case, &[], case, verbs);
        project.kubedrill(&["explore", "app.yaml"]).exits(0).says("PASS no findings");
    }

    #[test]
    #[ignore = "slow; run it with `just explorations`"]
    fn replicas_pile_up_after_a_drain() {
        check("piled-up", ["drain", "cut off"]);
    }

    #[test]
    #[ignore = "slow; run it with `just explorations`"]
    fn a_node_is_lost_in_mid_rollout() {
        check("mid-rollout", ["restart", "cut off"]);
    }

    #[test]
    #[ignore = "slow; run it with `just explorations`"]
    fn a_rollout_skews_a_zone_spread() {
        check("rollout-skew", ["restart", "cut off"]);
    }

    #[test]
    #[ignore = "slow; run it with `just explorations`"]
    fn two_spreads_leave_no_place_for_the_next_replica() {
        // Any action that moves a pod can come first.
        check("conflicting-spreads", ["", "scale"]);
    }

    #[test]
    #[ignore = "slow; run it with `just explorations`"]
    fn applying_again_undoes_the_scaling_of_an_hpa() {
        check("replicas-in-manifest", ["apply", "cut off"]);
    }
}
