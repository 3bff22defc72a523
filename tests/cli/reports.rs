//! What a run tells, in the terminal and as JSON.

use serde_json::{Value, json};

use crate::project::{Project, REPOSITORY, Run};

#[test]
fn an_outage_keeps_upstreams_timings() {
    let project = Project::new();
    let scenario = format!("{REPOSITORY}/scenarios/outages/unreachable-node.rhai");
    project.kubedrill(&["run", &scenario, "--json", "report.json"]).exits(0);
    let report = project.json("report.json");
    let timeline = report["scenarios"][0]["timeline"].as_array().unwrap();
    let first =
        |text: &str| timeline.iter().find(|entry| entry.to_string().contains(text)).unwrap()["at"].as_f64().unwrap();
    let (cut, taint, eviction) = (first("partition on"), first("unreachable:NoExecute"), first(r#""terminating""#));
    assert!((40.0..=60.0).contains(&(taint - cut)), "tainted {} s after the cut", taint - cut);
    assert!((299.0..=301.0).contains(&(eviction - taint)), "evicted {} s after the taint", eviction - taint);
    assert_eq!(timeline[0]["virtual_clock"], cfg!(target_arch = "x86_64"));
}

#[test]
fn the_json_report_has_every_outcome() {
    let project = Project::new();
    project.write("scenarios/a.rhai", "//! Passes\n//! tags: x\nstep(\"outer\", || step(\"inner\", || assert(true)));\nsave(\"kept\", #{ kind: \"Secret\", data: #{ key: \"hunter2\" } });");
    project.write("scenarios/b.rhai", "step(\"only\", || assert(false));");
    project.write("scenarios/c.rhai", "nonsense(");
    project.write("scenarios/d.rhai", "requires(\"real-pods\");");
    project.kubedrill(&["run", "--seed", "7", "--json", "out/report.json"]).exits(2);
    let mut report = project.json("out/report.json");
    for scenario in report["scenarios"].as_array_mut().unwrap() {
        assert!(scenario["wall_seconds"].take().is_f64());
    }
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!("json_report", format!("{report:#}"));
    });
}

#[test]
fn a_seed_repeats_its_choices() {
    let project =
        Project::with("let all = []; for n in 0..1000 { all.push(n); } save(\"chosen\", pick(all, 5)); assert(true);");
    let chosen = |options: &[&str]| -> Vec<Value> {
        project.run(&[options, &["--json", "report.json"]].concat()).exits(0);
        project.json("report.json")["scenarios"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| json!([run["seed"], run["saved"]]))
            .collect()
    };
    let rounds = chosen(&["--seed", "1", "--repeat", "2"]);
    assert_ne!(rounds[0][1], rounds[1][1]);
    assert_eq!(chosen(&["--seed", "2"])[0], rounds[1]);
}

#[test]
fn selection_and_fail_fast() {
    let project = Project::new();
    project.write("scenarios/a.rhai", "//! First\n//! tags: slow, risky\nassert(false);");
    project.write("scenarios/b.rhai", "//! Second\n//! tags: quick\nassert(true);");
    project.kubedrill(&["run", "--tag", "quick,other"]).exits(0).says("1 passed, 0 failed:");
    project.kubedrill(&["run", "--filter", "First"]).exits(1).says("0 passed, 1 failed:");
    project.kubedrill(&["run", "--fail-fast"]).exits(1).says("0 passed, 1 failed, 1 not started");
    project
        .kubedrill(&["run", "scenarios/b.rhai", "scenarios/../scenarios/b.rhai", "--k8s", "1.33,1.34"])
        .exits(0)
        .says("2 passed")
        .says("1.33.4");
}

#[test]
fn a_scripts_text_cannot_drive_the_terminal() {
    let project = Project::with(r#"step("\x1b[2J", || print("\x1b]0;title\x07")); assert(false, "\x1b[2J");"#);
    project.run(&[]).exits(1).never_says("\x1b");
    let coloured = Run::from(project.command(&["run", "drill.rhai"]).env("CLICOLOR_FORCE", "1").output().unwrap());
    coloured.says("\x1b[32m").never_says("\x1b[2J").never_says("\x1b]");
}
