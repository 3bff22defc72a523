//! Scenarios that share a control plane see nothing of each other. The scripts are in tests/reset.

use std::{collections::BTreeMap, fs};

use regex::Regex;
use serde_json::{Value, json};

use crate::project::{Project, REPOSITORY, Run};

/// With `1.rhai` and `3.rhai` that look for traces, and `2.rhai` that leaves them.
pub fn project() -> Project {
    let project = Project::new();
    let looks = "find-no-trace.rhai";
    let scripts = [("1.rhai", looks), ("2.rhai", "leave-traces.rhai"), ("3.rhai", looks)];
    for (name, source) in scripts.into_iter().chain(["_server.rhai", "traces.yaml"].map(|name| (name, name))) {
        project.write(name, fs::read(format!("{REPOSITORY}/tests/reset/{source}")).unwrap());
    }
    project
}

/// For each scenario, the number of its API server, in the order of their first use.
pub fn servers(run: &Run) -> Vec<usize> {
    let used: Vec<_> = run.stdout.lines().filter_map(|line| line.trim().strip_prefix("served by ")).collect();
    let mut known = vec![];
    let number = |server| {
        known.extend((!known.contains(&server)).then_some(server));
        known.iter().position(|known| *known == server).unwrap()
    };
    used.into_iter().map(number).collect()
}

/// Each object, less what differs between any two clusters.
fn objects(census: &str) -> BTreeMap<String, Value> {
    let varying =
        Regex::new(r"drill-\d-[a-z]{5}|\d{4}-\d\d-\d\dT[\d:.]+Z|[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap();
    let list: Value = serde_json::from_str(&varying.replace_all(census, "")).unwrap();
    let entry = |mut object: Value| {
        object["metadata"]["resourceVersion"] = json!("");
        (format!("{} {} {}", object["kind"], object["metadata"]["namespace"], object["metadata"]["name"]), object)
    };
    let is_api_servers_lease =
        |object: &Value| object["metadata"]["labels"]["apiserver.kubernetes.io/identity"].is_string();
    list["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|object| !is_api_servers_lease(object))
        .cloned()
        .map(entry)
        .collect()
}

#[track_caller]
pub fn assert_isolated(project: &Project, run: Run) {
    let run = run.exits(0).says("3 passed").never_says("a reset failed");
    assert_eq!(servers(&run), [0, 0, 0]);
    let censuses: Vec<_> = project.read("census.jsonl").lines().map(objects).collect();
    let [fresh, reset] = &censuses[..] else { panic!("{} censuses", censuses.len()) };
    assert!(fresh.len() > 150);
    for name in fresh.keys().chain(reset.keys()) {
        assert_eq!(fresh.get(name), reset.get(name), "{name}");
    }
}

#[test]
fn a_reset_leaves_nothing_of_what_exec_did() {
    for options in [&[][..], &["--real-time"]] {
        let project = project();
        assert_isolated(&project, project.kubedrill(&[&["run", "."], options].concat()));
        assert!(project.leftovers().is_empty());
    }
}

#[test]
fn each_scenario_gets_its_own_flags_and_logs() {
    let project = project();
    let script = |timings: &str, seconds: u32, rest: &str| {
        format!(
            r#"import "_server" as server;
            cluster(#{{ timings: #{{ {timings} }} }});
            print(`served by ${{server::identity()}}`);
            apply("web.yaml");
            deployment("web").wait_ready();
            assert_eq(deployment("web").pods()[0].get(".spec.tolerations[0].tolerationSeconds"), {seconds});
            node("worker-1").partition();
            {rest}"#
        )
    };
    let (soon, late) =
        (r#"eventually("30s", || !node("worker-1").ready);"#, r#"consistently("35s", || node("worker-1").ready);"#);
    project.write("1.rhai", script(r#"node_grace: "20s""#, 300, soon));
    project.write("2.rhai", script(r#"default_toleration: "30s""#, 30, late));
    project.write("3.rhai", script("", 300, &format!("{late} assert(false, `for the artifacts`);")));
    let run =
        project.kubedrill(&["run", ".", "--artifacts", "kept"]).exits(1).says("2 passed").says("for the artifacts");
    assert_eq!(servers(&run), [0, 1, 0]);
    let files = walkdir::WalkDir::new(project.path("kept")).into_iter().map(|entry| entry.unwrap().into_path());
    let log = files.into_iter().find(|path| path.ends_with("kube-controller-manager.log")).unwrap();
    assert_eq!(fs::read_to_string(log).unwrap().matches(r#""Starting" version"#).count(), 1);
}
