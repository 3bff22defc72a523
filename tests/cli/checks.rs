//! Every kind of check can fail, and says what it saw.

use crate::project::{Project, WITH_WEB};

/// A label that is there only between two back-to-back writes of another program.
const FLICKER: &str = r#"exec(["kubectl", "apply", "--server-side", "-f", "flicker.yaml"]);"#;

fn with_flicker(script: &str) -> Project {
    let project = Project::with(&format!("let own = node(\"worker-1\");\n{script}"));
    let labelled = |labels| format!("{{apiVersion: v1, kind: Node, metadata: {{name: worker-1, labels: {labels}}}}}");
    project.write("flicker.yaml", format!("{}\n---\n{}\n", labelled("{blink: a}"), labelled("{blink: b}")));
    project
}

#[test]
fn a_false_eventually_shows_values_events_and_why_pods_wait() {
    let script = format!(
        r#"//! Nowhere to go
{WITH_WEB}workers().taint("maintenance=true:NoSchedule");
step("Scale up", || {{
    web.scale(4);
    eventually("30s", || web.ready_replicas == 4);
}});"#
    );
    Project::with(&script).run(&[]).exits(1).says("FailedScheduling").matches_snapshot("false_eventually");
}

#[test]
fn an_invariant_broken_for_an_instant_fails_even_inside_assert_fails() {
    let project = with_flicker(&format!(
        "invariant(\"steady\", || own.labels.blink != \"a\");\nassert_fails(|| {{\n    {FLICKER}\n}});"
    ));
    project.run(&[]).exits(1).matches_snapshot("broken_invariant");
}

#[test]
fn an_invariant_sees_what_happens_just_before_its_end_in_real_time() {
    let script = format!(
        r#"{WITH_WEB}step("Lose a pod", || {{ invariant("whole", || web.ready_replicas == 3); web.pods()[0].delete(); }});"#
    );
    Project::with(&script)
        .run(&["--real-time"])
        .exits(1)
        .says(r#"the invariant "whole" broke"#)
        .says("web.ready_replicas was 2");
}

#[test]
fn a_failure_tells_apart_what_it_read_from_two_objects_with_one_name() {
    let script = format!(r#"{WITH_WEB}assert(web.pods() != service("web").pods());"#);
    Project::with(&script).run(&[]).exits(1).says("deployment/web.pods() was").says("service/web.pods() was");
}

#[test]
fn consistently_catches_a_state_that_lasts_between_two_events() {
    // A new pod is unbound for the few milliseconds that the scheduler takes.
    let script = format!(r#"{WITH_WEB}web.scale(4); consistently("1m", || web.pods().all(|pod| pod.node != ()));"#);
    Project::with(&script).run(&[]).exits(1).says("held for only").says(".node was ()");
}

#[test]
fn each_assertion_can_fail() {
    let project = Project::new();
    for (name, script) in [
        ("assert", r#"assert(1 > 2, "one is small");"#),
        ("assert-contains", r#"assert_contains(["a", "b"], "c");"#),
        ("assert-contains-text", r#"assert_contains("abc", "d");"#),
        ("assert-eq", "assert_eq(#{ a: [1] }, #{ a: [2] });"),
        ("assert-eq-long", r#"let long = ""; long.pad(80, "x"); assert_eq([long, 1], [long, 2]);"#),
        ("assert-fails", "assert_fails(|| assert(true));"),
        ("assert-fails-text", r#"assert_fails("budget", || assert(false));"#),
        ("assert-in-comparer", "[2, 1].sort(|a, b| { assert(false); 0 });\nassert(true);"),
        ("assert-matches", "assert_matches(#{ a: 1, b: [1, 2], c: 3 }, #{ a: 2, b: [3] });"),
        ("assert-ne", "assert_ne(1, 1.0);"),
        ("no-check", r#"step("Idle", || note("nothing"));"#),
        ("throw", "throw \"given up\";"),
    ] {
        project.write(&format!("scenarios/{name}.rhai"), script);
    }
    project.kubedrill(&["run"]).exits(1).says("0 passed, 12 failed").matches_snapshot("failed_assertions");
}

#[test]
#[ignore = "slow; unit tests cover its rules"]
fn a_runaway_workload_is_named() {
    let script = format!(
        r#"cluster(#{{ workers: 21 }});
{WITH_WEB}node("worker-1").taint("closed:NoExecute");
web.patch(#{{ spec: #{{ template: #{{ spec: #{{ nodeName: "worker-1" }} }} }} }});
consistently("1h", || true);"#
    );
    Project::with(&script).run(&[]).exits(1).says("deployment/web created").says("pods, one after another");
}

#[test]
fn an_endless_loop_ends_at_the_timeout() {
    let project = Project::with("assert(true);\nassert_fails(|| { loop { } });");
    project.run(&["--timeout", "200ms"]).exits(1).says("timed out after 0.2s").says("drill.rhai:2");
}

#[test]
fn a_skip_is_never_a_pass() {
    let project = Project::with("requires(\"real-pods\"); assert(true);");
    project.run(&[]).exits(2).says("SKIP it needs real pods").says("nothing ran");
    project.write("old.rhai", "requires(\"<1.30\"); assert(true);");
    project.write("plain.rhai", "requires(\">=1.30\"); requires(\"simulated\"); assert(true);");
    project.write("logs.rhai", "assert_fails(|| pod(\"web\").logs());");
    project.write("http.rhai", "assert_fails(|| service(\"web\").http_get(\"/\"));");
    project.kubedrill(&["run", "."]).exits(0).says("1 passed, 0 failed, 4 skipped");
}

#[test]
fn an_incomplete_rollback_outranks_a_failure() {
    let script = r#"
        apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "held" } });
        exec(["kubectl", "patch", "configmap", "held", "-p", `{"metadata":{"finalizers":["example.com/hold"]}}`]);
        exec(["true"], #{ undo: ["sh", "-c", "echo no way back >&2; exit 7"] });
        assert(false);"#;
    let run = Project::with(script).run(&[]).exits(4).says("the assertion is false");
    run.says("exited with status 7: no way back").says(r#"configmap/held still exists, held by ["example.com/hold"]"#);
}
