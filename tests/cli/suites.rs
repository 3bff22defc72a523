//! Choosing scenarios, and running many. No scenario here starts a cluster.

use serde_json::Value;

use crate::{background::Background, project::Project};

fn five() -> Project {
    let project = Project::new();
    project.write("scenarios/a.rhai", "//! First\tone\n//! tags: slow, risky\nassert(true);");
    project.write("scenarios/b.rhai", "//! Second \x1b[2J\n//! tags: quick\nassert(true);");
    for name in ["deep/c", "deep/d", "deep/e", "deep/_module"] {
        project.write(&format!("scenarios/{name}.rhai"), "assert(true);");
    }
    project
}

/// One field of each run in the JSON report.
fn reported(project: &Project, field: &str) -> Vec<Value> {
    project.json("report.json")["scenarios"].as_array().unwrap().iter().map(|run| run[field].clone()).collect()
}

/// The files' names, without folder and extension.
fn listed(project: &Project, options: &[&str]) -> String {
    let run = project.kubedrill(&[&["list"], options].concat()).exits(0);
    run.stdout.lines().map(|line| line.split(".rhai").next().unwrap().rsplit('/').next().unwrap()).collect()
}

#[test]
fn list_shows_what_run_would_run() {
    let project = five();
    assert_eq!(
        project.kubedrill(&["list", "--tag", "risky,quick"]).exits(0).stdout,
        "scenarios/a.rhai\tFirst\\tone\tslow,risky\nscenarios/b.rhai\tSecond \\u{1b}[2J\tquick\n"
    );
    for (options, names) in [
        (&[][..], "abcde"),
        (&["--tag", "quick", "--tag", "slow"], "ab"),
        (&["--filter", "deep/"], "cde"),
        (&["--filter", "Second", "--tag", "quick,slow"], "b"),
        (&["--filter", "deep", "--shard", "1/2"], "ce"),
    ] {
        assert_eq!(listed(&project, options), names);
        project.kubedrill(&[&["run", "--json", "report.json"], options].concat()).exits(0);
        let paths = reported(&project, "path");
        assert_eq!(paths.len(), names.len());
        assert!(
            paths.iter().zip(names.chars()).all(|(path, name)| path.to_string().contains(&format!("/{name}.rhai")))
        );
    }
    project.kubedrill(&["list", "--tag", "quik"]).exits(2).says("did you mean `quick`?");
    project.kubedrill(&["run", "--tag", "quick", "--filter", "First"]).exits(2).says("no scenario matches");
    project.write("scenarios/broken.rhai", b"//! caf\xE9");
    project.kubedrill(&["list", "--tag", "quick"]).exits(2).says("neither UTF-8").says("Second");
}

#[test]
fn shards_are_complete_disjoint_and_stable() {
    let project = five();
    assert_eq!(["1/3", "2/3", "3/3"].map(|shard| listed(&project, &["--shard", shard])), ["ad", "be", "c"]);
    let absolute = project.path("scenarios/deep");
    assert_eq!(listed(&project, &[absolute.to_str().unwrap(), "tmp/../scenarios", "--shard", "1/3"]), "da");
    project.kubedrill(&["run", "--shard", "6/6"]).exits(2).says("shard 6/6 is empty");
    for shard in ["0/3", "4/3", "1/0", "1", "a/b"] {
        project.kubedrill(&["run", "--shard", shard]).exits(2).says("expected a shard like 1/4");
    }
}

#[test]
fn jobs_report_the_same_as_one_job() {
    let project = Project::new();
    for number in 0..12 {
        // The earlier the scenario, the later it ends.
        let script =
            format!("for n in 0..{} {{ print(`{number}:${{n}}`); }} assert({number} != 5);", 240 - 20 * number);
        project.write(&format!("scenarios/{number:02}.rhai"), script);
    }
    let story = |jobs| {
        let options =
            ["run", "--seed", "1", "--repeat", "2", "--k8s", "1.33,1.34", "--json", "report.json", "--jobs", jobs];
        let run = project.kubedrill(&options).exits(1).says("44 passed, 4 failed").never_says("flaky");
        let lines: Vec<String> =
            run.stdout.lines().filter(|line| !line.contains("cluster time")).map(Into::into).collect();
        (lines, ["path", "seed", "kubernetes", "status", "timeline"].map(|field| reported(&project, field)))
    };
    assert!(story("1") == story("5"));
    project.kubedrill(&["run", "--jobs", "0"]).exits(2);
}

#[test]
fn fail_fast_starts_nothing_new_and_a_signal_reaches_every_job() {
    let project = Project::new();
    project.write("scenarios/a.rhai", r#"print("looping"); loop {}"#);
    project.write("scenarios/b.rhai", "assert(false);");
    project.write("scenarios/c.rhai", "loop {}");
    let options = ["run", "--jobs", "2", "--fail-fast", "--timeout", "2s", "--json", "report.json"];
    project.kubedrill(&options).exits(1).says("timed out after 2s").says("0 passed, 2 failed, 1 not started");
    assert_eq!(reported(&project, "path"), ["scenarios/a.rhai", "scenarios/b.rhai"]);

    let mut run = Background::start(project.command(&["run", "--jobs", "3", "--repeat", "9", "--json", "report.json"]));
    run.await_line("looping");
    run.interrupt().exits(130).says("not started").never_says("flaky");
    assert_eq!(reported(&project, "errors")[0][0]["kind"], "interrupted");
}

#[test]
fn a_flaky_scenario_is_told_with_a_command_that_replays_it() {
    let project = Project::new();
    project.write("scenarios/it's chance.rhai", r#"assert(pick([1, 2]) == 1 || param("mode") != "a b");"#);
    project.write("scenarios/broken.rhai", "assert(false);");
    project.write("scenarios/sound.rhai", "assert(true);");
    project.write("kubedrill.yaml", "repeat: 8\n");
    let options = ["run", "--seed", "1", "--set", "mode=a b", "--k8s", "1.32,1.33", "-j", "2", "--json", "report.json"];
    let run = project.kubedrill(&options).exits(1);
    let report = project.json("report.json");
    let failed = report["scenarios"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|run| run["title"] == "it's chance" && run["kubernetes"] == "1.32.3" && run["status"] == "failed");
    let seeds: Vec<String> = failed.map(|run| run["seed"].to_string()).collect();
    let run = run.says(&format!(
        "flaky  scenarios/it's chance.rhai failed {} of 8 runs on local 1.32.3, with seeds {}\n",
        seeds.len(),
        seeds.join(", ")
    ));
    assert_eq!(run.stdout.matches("flaky").count(), 2, "one for each version, and none for a steady failure");

    let replay = run.stdout.lines().find_map(|line| line.split_once("replay: kubedrill ")).unwrap().1;
    let words = shlex::split(replay).unwrap();
    let replayed = project.kubedrill(&words.iter().map(String::as_str).collect::<Vec<_>>()).exits(1);
    replayed.says(&format!("local 1.32.3, seed {}", seeds[0])).says("0 passed, 1 failed:");
    assert_eq!(project.json("report.json"), report);
}

#[test]
fn each_version_of_a_matrix_has_its_own_result() {
    let project = Project::with(r#"requires(">=1.33"); assert(true);"#);
    project.run(&["--k8s", "1.32,1.34.1", "--json", "report.json"]).exits(0).says("1 passed, 0 failed, 1 skipped");
    assert_eq!(reported(&project, "kubernetes"), ["1.32.3", "1.34.1"]);
    assert_eq!(reported(&project, "status"), ["skipped", "passed"]);
    project.run(&["--k8s", "1.31,1.32"]).exits(2).says("nothing ran");
}

#[test]
fn set_gives_parameters_and_the_last_wins() {
    let project = Project::with(r#"assert_eq([param("text"), param("size", 1), param("other", 2)], ["a=b,c", 5, 2]);"#);
    project.run(&["--set", "size=4", "--set", "text=a=b,c", "--set", "size=5"]).exits(0);
    project.run(&["--set", "size=5"]).exits(2).says("text");
    project.run(&["--set", "size"]).exits(2).says("expected NAME=VALUE");
}
