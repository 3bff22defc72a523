//! What a run leaves for a person to look at: artifacts, and a held cluster.

use std::{fs, process::Command, time::Duration};

use crate::{
    background::Background,
    project::{Project, Run, WITH_WEB},
};

const FOLDER: &str = "kubedrill-artifacts/scenarios/b/local-1.34.3";

const WAITS: &str = r#"
    print("waiting");
    exec(["sh", "-c", "until [ -e go ]; do sleep 0.1; done"]);
    assert_eq(workers().len(), 3);"#;

const FAILS: &str = r#"
    apply(#{ apiVersion: "v1", kind: "Secret", stringData: #{ password: "hunter2" },
             metadata: #{ name: "login", annotations: #{ "tool/original": "hunter2" } } });
    apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "settings" } });
    exec(["kubectl", "--namespace=default", "create", "deployment", "bystander", "--image=other"]);
    node("worker-1").taint("drill=yes:NoSchedule");
    sleep("5s");
    assert(false);"#;

#[test]
fn a_failure_keeps_its_evidence_while_another_job_runs() {
    let project = Project::new();
    project.write("scenarios/a.rhai", WAITS);
    project.write("scenarios/b.rhai", format!("{WITH_WEB}{FAILS}").replace("web.yaml", "../web.yaml"));
    let mut run = Background::start(project.command(&["run", "--jobs", "2", "--json", "report.json"]));
    run.await_line("waiting");
    let mut looks = (0..3000).inspect(|_| std::thread::sleep(Duration::from_millis(100)));
    assert!(looks.any(|_| project.path(FOLDER).exists()), "the second scenario did not run beside the first");
    project.write("scenarios/go", "");
    run.finish().exits(1).says("1 passed, 1 failed").says(&format!("artifacts:\n    {FOLDER}\n"));
    assert!(project.read("report.json").contains(FOLDER));
    assert!(!project.path("kubedrill-artifacts/scenarios/a").exists() && project.leftovers().is_empty());

    let read = |name: &str| project.read(&format!("{FOLDER}/{name}"));
    let objects = read("objects.yaml");
    for (kind, count) in [("Namespace", 1), ("Deployment", 1), ("Pod", 3), ("Secret", 1), ("ConfigMap", 1)] {
        assert!(objects.matches(&format!("\nkind: {kind}\n")).count() >= count, "{kind} in:\n{objects}");
    }
    assert!(objects.contains("password: <hidden>") && !objects.contains("kube-system"));
    assert!(read("nodes.yaml").contains("key: drill"), "the state is from before the rollback");
    let events = read("events.txt");
    assert!(events.contains("/deployment/web ScalingReplicaSet") && events.contains(" node/worker-1 "), "{events}");
    for log in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        assert!(!read(&format!("{log}.log")).is_empty());
    }
    assert!(!objects.contains("bystander") && !events.contains("bystander"));
    for file in fs::read_dir(project.path(FOLDER)).unwrap() {
        let text = fs::read_to_string(file.unwrap().path()).unwrap();
        assert!(!text.contains("hunter2") && !text.contains("aHVudGVyMg"));
    }

    project.write("scenarios/b.rhai", "assert(true);");
    project.kubedrill(&["run", "scenarios/b.rhai"]).exits(0);
    assert!(!project.path(FOLDER).exists(), "a pass removes the older failure's artifacts");
    project.write(&format!("{FOLDER}/mine.txt"), "");
    project.kubedrill(&["run", "scenarios/b.rhai"]).exits(0);
    assert!(project.path(FOLDER).exists(), "a folder that is not ours stays");
    project
        .kubedrill(&["run", "--artifacts", "web.yaml/kept"])
        .exits(2)
        .says("cannot write artifacts to web.yaml/kept");
}

fn kubectl(project: &Project, kubeconfig: &str, arguments: &[&str]) -> Run {
    let environment = project.command(&[]);
    let path = environment.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
    let mut command = Command::new("kubectl");
    command.env("PATH", path).env("HOME", project.path("")).env("KUBECONFIG", kubeconfig).args(arguments);
    Run::from(command.output().unwrap()).exits(0)
}

#[test]
fn keep_holds_a_working_cluster_and_ends_with_the_scenarios_status() {
    let changes = r#"node("worker-1").cordon(); exec(["touch", "changed"], #{ undo: ["rm", "changed"] });"#;
    let project = Project::with(&format!("{WITH_WEB}{changes} assert(true);"));
    let mut run = Background::start(project.command(&["run", "drill.rhai", "--keep"]));
    let kubeconfig = run.await_line("export KUBECONFIG=");
    kubectl(&project, &kubeconfig, &["get", "node", "worker-1"]).says("SchedulingDisabled");
    kubectl(&project, &kubeconfig, &["scale", "deployment/web", "--replicas=4"]);
    kubectl(
        &project,
        &kubeconfig,
        &["wait", "deployment/web", "--for=jsonpath={.status.readyReplicas}=4", "--timeout=2m"],
    );
    assert!(project.path("changed").exists());
    run.interrupt().exits(0).says("rolled back").says("PASS");
    assert!(!project.path("changed").exists() && project.leftovers().is_empty());
}

#[test]
fn keep_holds_the_first_failure_of_several_scenarios() {
    let project = Project::new();
    project.write("scenarios/a.rhai", "assert(true);");
    project.write("scenarios/b.rhai", "assert_eq(workers().len(), 2);");
    project.write("scenarios/c.rhai", "assert(true);");
    let mut run = Background::start(project.command(&["run", "--keep", "--jobs", "3"]));
    run.await_line("3 is not equal to 2");
    run.await_line("Holding the cluster");
    run.interrupt().exits(1).says("1 passed, 1 failed, 1 not started");
    project.kubedrill(&["run", "--keep", "scenarios/a.rhai"]).exits(0).says("nothing to keep");
}
