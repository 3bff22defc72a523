//! Scripts that could pass by accident: mistakes, doubts, assumptions and late answers.

use std::{os::unix::process::CommandExt, thread, time::Duration};

use rustix::process::Signal;

use crate::{
    background::Background,
    project::{Project, Run, WITH_WEB},
};

/// A line, the status that it ends a scenario with, and what is said.
const WRONG: [(&str, &str, &str); 20] = [
    (r#"assert(web.get(".status.readyReplcas") != 3);"#, "error", "did you mean `readyReplicas`?"),
    ("assert_ne(web.object.status.readyReplcas, 3);", "error", "did you mean `readyReplicas`?"),
    (r#"assert(web.rollout_state != "Complete");"#, "error", "complete"),
    (r#"assert(web.pods().all(|p| p.phase != "running"));"#, "error", "Running"),
    (r#"assert(web.condition("Available") != "true");"#, "error", "True"),
    (r#"assert_ne([web.replicas], ["3"]);"#, "error", "compare"),
    (r#"assert(#{ a: web.replicas } != #{ a: "3" });"#, "error", "compare"),
    (r#"assert_fails(|| node("wroker-1").drain());"#, "error", "wroker-1"),
    (r#"assert_fails(|| deployment("wbe").wait_ready("10s"));"#, "error", "wbe"),
    ("assert_fails(|| web.patch(#{ spec: #{ replcas: 0 } }));", "error", "replcas"),
    (r#"assert(!pod("wbe").evict().evicted);"#, "error", "pod/wbe"),
    ("web.ready_replicas == 99; assert(true);", "error", "thrown away"),
    (r#"eventually("10s", || { web.ready_replicas == 99; web.replicas == 3 });"#, "error", "thrown away"),
    (r#"step("99 are ready", || web.ready_replicas == 99);"#, "failed", "false"),
    (
        r#"let n = node("worker-1"); invariant("bare", || { if n.labels.a != () { throw "broken"; } true }); assert_fails(|| n.label("a=b")); n.label("a-");"#,
        "failed",
        "broken",
    ),
    (
        r#"let n = node("worker-1"); invariant("bare", || n.labels.a == ()); assert_fails("broke", || n.label("a=b"));"#,
        "failed",
        "broke",
    ),
    ("assert_fails(|| assert_matches(web, #{ spec: #{ replicsa: 3 } }));", "error", "did you mean `replicas`?"),
    (r#"let s = "x"; s.pad(1000000, "x"); let t = s; s.replace("x", t);"#, "error", "MiB"),
    (r#"let s = "x"; s.pad(60000000, "x"); let m = #{}; for i in 0..1000 { m["k" + i] = s + i; }"#, "error", "iB"),
    (
        r#"assert(web.get(".spec.paused") == () && web.object.spec.paused == ()); assert(false, "unset is fine");"#,
        "failed",
        "unset is fine",
    ),
];

/// A line that passes, and the doubt about it.
const DOUBTFUL: [(&str, &str); 9] = [
    (r#"assert(pods("app=wbe").all(|p| p.ready));"#, "did you mean `app=web`?"),
    (r#"eventually("1m", || !deployment("wbe").exists);"#, "deployment/wbe never existed"),
    (r#"assert(!deployment("nowhere/web").exists);"#, "nowhere/deployment/web never existed"),
    (r#"assert(web.condition("available") != "True");"#, "did you mean `Available`?"),
    (r#"simulate(#{ image: "bsybox*", state: "never-ready" });"#, "matched no image"),
    (r#"let ready = web.ready_replicas; invariant("three", || ready == 3); web.scale(0);"#, "nothing live"),
    (r#"let all = web.pods(); web.scale(0); consistently("1m", || all.len() == 3);"#, "nothing live"),
    (r#"invariant("served", || web.ready_replicas >= 1); workers().power_off();"#, "noticed"),
    (
        r#"assert_ne(web.get(`.status.conditions[?(@.type=="Availabel")].status`), "False");"#,
        "did you mean `Available`?",
    ),
];

#[test]
fn mistakes_never_pass() {
    let project = Project::new();
    for (number, (line, ..)) in WRONG.iter().enumerate() {
        project.write(&format!("{number:02}.rhai"), format!("{WITH_WEB}{line}\nassert(web.exists);"));
    }
    project.kubedrill(&["run", ".", "--json", "r.json"]).exits(2).says("0 passed");
    let report = project.json("r.json");
    for (number, (line, status, said)) in WRONG.into_iter().enumerate() {
        let scenario = &report["scenarios"][number];
        assert!(
            scenario["status"] == status && scenario["errors"][0].to_string().contains(said),
            "{line}\n{scenario:#}"
        );
    }
    let check = project.kubedrill(&["check", "."]).exits(2);
    ["02", "03", "04", "11", "12"].iter().fold(check, |run, name| run.says(&format!("{name}.rhai:4")));
}

#[test]
fn doubts_are_in_every_report_and_fail_a_strict_run() {
    let project = Project::new();
    for (number, (line, _)) in DOUBTFUL.iter().enumerate() {
        project.write(&format!("{number}.rhai"), format!("{WITH_WEB}{line}\nassert(web.exists);"));
    }
    let run = project.kubedrill(&["run", ".", "--json", "r.json", "--html", "r.html", "--junit", "r.xml"]).exits(0);
    let (run, report) = (run.says("9 passed"), project.json("r.json"));
    for (number, (line, said)) in DOUBTFUL.into_iter().enumerate() {
        let warning = &report["scenarios"][number]["warnings"][0];
        assert!(warning["line"] == 4 && warning["message"].as_str().unwrap().contains(said), "{line}\n{warning}");
        assert!(run.stdout.contains(said), "{}", run.stdout);
    }
    for file in ["r.html", "r.xml"] {
        assert!(project.read(file).contains("wbe never existed"), "{}", project.read(file));
    }
    project.kubedrill(&["run", "--strict", "0.rhai", "7.rhai"]).exits(1).says("0 passed, 2 failed");
}

#[test]
fn an_assumption_is_told_once_and_fails_nothing() {
    let from = r#"#{ name: "side", image: "side", envFrom: [#{ secretRef: #{ name: "absent" } }] }"#;
    let project = Project::with(&format!(
        "{WITH_WEB}web.patch(#{{ spec: #{{ template: #{{ spec: #{{ containers: [{from}] }} }} }} }}); web.wait_ready(); assert(web.exists);"
    ));
    project.run(&["--strict", "--json", "r.json"]).exits(0).says("assumption: secret/absent: it does not exist");
    assert_eq!(project.json("r.json")["scenarios"][0]["assumptions"].as_array().unwrap().len(), 1);
}

#[test]
fn placement_catches_pods_that_pile_up() {
    let zones = r#"cluster(#{ pools: #{ worker: #{ count: 3, zones: ["a", "b", "c"] } } });"#;
    let project =
        Project::with(&format!(r#"{zones}{WITH_WEB}snapshot("zones", placement("topology.kubernetes.io/zone"));"#));
    project.run(&["--update"]).exits(0);
    let pinned = "      nodeSelector: {kubernetes.io/hostname: worker-1}\n      containers:";
    project.write("web.yaml", project.read("web.yaml").replace("      containers:", pinned));
    project.run(&[]).exits(1).says("zones");
}

#[test]
fn in_ci_only_the_command_line_updates_snapshots() {
    let project = Project::with(r#"snapshot("v", "good");"#);
    project.write("kubedrill.yaml", "update: true");
    project.run(&[]).exits(0);
    project.write("drill.rhai", r#"snapshot("v", "worse");"#);
    let in_ci = |options: &[&str]| Run::from(project.command(options).env("CI", "true").output().unwrap());
    in_ci(&["run", "drill.rhai"]).exits(1).says("worse");
    in_ci(&["run", "drill.rhai", "--update"]).exits(0);
}

#[test]
fn no_scenario_drops_out_of_a_tag_in_silence() {
    let project = Project::new();
    for header in [
        "// Licence\n//! T\n//! tags: smoke",
        "//! T\n\n//! tags: smoke",
        "//! tags: [smoke, slow]",
        "//! Tags: smoke",
        "//! tag: smoke",
    ] {
        project.write("scenarios/a.rhai", format!("{header}\nassert(true);"));
        project.kubedrill(&["list", "--tag", "smoke"]).exits(0).says("a.rhai");
    }
}

#[test]
fn yaml_is_read_as_kubectl_reads_it_and_its_faults_are_named() {
    let project = Project::with(
        r#"assert_eq(apply("m.yaml")[0].object.data, #{ "true": "a", "false": "b", commit: "12e4567" });"#,
    );
    project.write(
        "m.yaml",
        "{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, data: {on: a, n: b, commit: 12e4567}}",
    );
    project.run(&[]).exits(0);
    project.write("scenarios/a.rhai", "assert(true);");
    std::os::unix::fs::symlink("nowhere", project.path("scenarios/broken.rhai")).unwrap();
    project.kubedrill(&["list"]).exits(2).says("nowhere").never_says("did you mean");
    project.write("kubedrill.yaml", "set:\n\ta: b\n");
    project.kubedrill(&["list"]).exits(2).says("tab");
}

#[test]
fn a_condition_that_came_true_after_its_deadline_fails() {
    let project = Project::with(
        r#"apply(#{ apiVersion: "v1", kind: "Pod", metadata: #{ name: "p" }, spec: #{ containers: [#{ name: "c", image: "c",
            readinessProbe: #{ tcpSocket: #{ port: 1 }, initialDelaySeconds: 5 } }] } });
        eventually("30s", || pod("p").phase == "Running");
        print("waiting");
        eventually("2s", || pod("p").ready);"#,
    );
    let mut run = Background::start(project.command(&["run", "drill.rhai", "--real-time"]));
    run.await_line("  waiting");
    thread::sleep(Duration::from_millis(500));
    run.signal(Signal::STOP);
    thread::sleep(Duration::from_secs(7));
    run.signal(Signal::CONT);
    run.finish().exits(1).says("drill.rhai:5");
}

#[test]
fn ctrl_z_pauses_the_whole_cluster() {
    // The pause is longer than the nodes' grace period.
    let project = Project::with(
        r#"cluster(#{ timings: #{ node_grace: "15s" } });
        assert(workers().all(|n| n.ready));
        print("waiting");
        consistently("5m", || workers().all(|n| n.ready));"#,
    );
    let mut command = project.command(&["run", "drill.rhai"]);
    command.process_group(0);
    let mut run = Background::start(command);
    run.await_line("  waiting");
    run.signal(Signal::TSTP);
    thread::sleep(Duration::from_secs(25));
    run.signal(Signal::CONT);
    run.finish().exits(0).says("5m");
}

#[test]
fn what_the_run_itself_made_does_not_block_its_rollback() {
    let project = Project::with(include_str!("static-volume.rhai"));
    let finalizer = r#"let own = apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "c" } })[0];
        own.patch(#{ metadata: #{ finalizers: ["example.com/hold"] } });
        assert(own.exists);"#;
    project.write("finalizer.rhai", finalizer);
    project.kubedrill(&["run", "."]).exits(0).says("2 passed");
}
