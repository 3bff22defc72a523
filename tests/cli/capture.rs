//! Capturing a cluster, reading the file, and the twin.

use std::fs;

use serde_json::{Value, json};

use crate::project::{Project, REPOSITORY};

/// Written by the first release. Every later one must read it, so it is never regenerated.
const FORMAT_1: &str = include_str!("../formats/capture-1.json");

#[test]
fn a_twin_is_like_its_original_and_the_file_holds_no_secret() {
    let project = Project::new();
    for entry in fs::read_dir(format!("{REPOSITORY}/tests/scripts/capture")).unwrap().flatten() {
        fs::copy(entry.path(), project.path(entry.file_name())).unwrap();
    }
    let role = format!("role={REPOSITORY}/docs/capture-role.yaml");
    let binary = format!("kubedrill={}", env!("CARGO_BIN_EXE_kubedrill"));
    project.kubedrill(&["run", "original.rhai", "--set", &role, "--set", &binary]).exits(0).says("captured 8 nodes");
    let capture = project.read("capture.json");
    assert!(capture.contains("PASSWORD") && !capture.contains("LEAK"), "{capture}");

    project
        .kubedrill(&["run", "twin.rhai"])
        .exits(0)
        .says("pods of a Cluster become plain pods, which nothing replaces: shop/pod/operated")
        .says("static pods become plain pods")
        .never_says("changed since the capture")
        .never_says("scheduler found one");
    let (original, twin) = (project.read("original.txt"), project.read("twin.txt"));
    assert!(original == twin, "{}", similar::TextDiff::from_lines(&original, &twin).unified_diff());
}

#[test]
fn the_first_format_is_still_read_also_in_real_time_and_as_windows_saves_it() {
    let project = Project::with(
        r#"cluster(#{ capture: "capture.json" });
        assert_eq(deployment("shop/web").nodes().map(|node| node.name), ["worker-1", "worker-2"]);
        assert_eq(pdb("shop/web").disruptions_allowed, 1);
        assert_eq(pod("shop/db-0").node.zone, "b");
        assert_eq(pods().len(), 3);
        assert(pods().all(|pod| pod.ready));"#,
    );
    project.write("capture.json", format!("\u{FEFF}{}", FORMAT_1.replace('\n', "\r\n")));
    project.run(&["--real-time"]).exits(0);
}

fn edited(edit: impl Fn(&mut Value)) -> String {
    let mut capture = serde_json::from_str(FORMAT_1).unwrap();
    edit(&mut capture);
    capture.to_string()
}

fn first<'a>(capture: &'a mut Value, kind: &str) -> &'a mut Value {
    capture["objects"].as_array_mut().unwrap().iter_mut().find(|object| object["kind"] == kind).unwrap()
}

#[test]
fn a_twin_that_differs_is_refused() {
    let project = Project::with(r#"cluster(#{ capture: "capture.json" }); assert(true);"#);
    project.write("capture.json", edited(|capture| first(capture, "StatefulSet")["spec"]["replicas"] = json!(2)));
    project.run(&[]).exits(3).says("the twin does not match the capture").says("shop/pod/db-1 is not in the capture");
}

#[test]
fn a_bad_capture_is_refused_before_a_cluster_starts() {
    let project = Project::with(r#"cluster(#{ capture: "capture.json" }); assert(true);"#);
    project.run(&[]).exits(2).says("capture.json does not exist");
    for (contents, complaint) in [
        (String::new(), "capture.json is not a capture"),
        (project.read("web.yaml"), "capture.json is not a capture"),
        (r#"{ "kind": "List" }"#.into(), "capture.json is not a capture"),
        (r#"{ "format": 1, "scenarios": [] }"#.into(), "missing field"),
        (r#"{ "format": 2, "all": "new" }"#.into(), "has format 2, and this kubedrill reads up to 1"),
        (FORMAT_1[..FORMAT_1.len() / 2].into(), "is damaged: EOF while parsing"),
        (format!(r#"{{ "objects": {}"#, "[".repeat(100_000)), "recursion limit exceeded"),
        (edited(|capture| capture["objects"][1] = json!(7)), "object 2 is malformed"),
        (edited(|capture| first(capture, "Deployment")["spec"] = json!([])), "is malformed"),
        (edited(|capture| first(capture, "Service")["kind"] = json!("Secret")), "of an unknown kind"),
        (edited(|capture| capture["objects"][1] = capture["objects"][0].clone()), "stands twice"),
        (edited(|capture| first(capture, "Pod")["spec"]["nodeName"] = json!("gone")), "needs node/gone"),
    ] {
        project.write("capture.json", contents);
        project.run(&[]).exits(2).says(complaint);
    }
    fs::File::create(project.path("capture.json")).unwrap().set_len(129 << 20).unwrap();
    project.run(&[]).exits(2).says("larger than the limit of 128 MiB");
    project.write("drill.rhai", r#"cluster(#{ capture: "capture.json", workers: 2 });"#);
    project.run(&[]).exits(2).says("a capture brings its own nodes");
}
