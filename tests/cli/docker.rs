//! The backends that need Docker. Those tests that use it never let it pull, and want the sealed network.

use std::{fs, os::unix::fs::PermissionsExt, process::Command, time::Duration};

use rustix::process::Signal;

use crate::{
    background::Background,
    project::{CONTROL_PLANE, Project, REPOSITORY, Run},
    staging::{SECRET, Staging},
};

#[track_caller]
fn docker(line: &str) -> String {
    Run::from(Command::new("docker").args(shlex::split(line).unwrap()).output().unwrap()).exits(0).stdout
}

fn require_sealed_network() {
    let options = docker("network inspect kind --format {{.Options}}");
    assert!(options.contains("br-kind"), "kind's network is not sealed: run .ci/kind-seal-network");
}

/// With a cache of the project's own, so that `clean` and the records of clusters are this test's alone.
fn kubedrill(project: &Project, line: &str) -> Command {
    let mut command = project.command(&[]);
    command.args(shlex::split(&line.replace("LIBRARY", &format!("{REPOSITORY}/scenarios"))).unwrap());
    command.env("KUBEDRILL_CACHE", project.path("cache")).env("KUBEDRILL_BIN_DIR", &*CONTROL_PLANE);
    command.env("KUBEDRILL_NO_PULL", "1").env("KUBECONFIG", project.path("users-kubeconfig"));
    command
}

fn finished(mut command: Command) -> Run {
    command.output().unwrap().into()
}

fn recorded(project: &Project, backend: &str) -> Vec<String> {
    let records = fs::read_dir(project.path("cache/clusters").join(backend)).into_iter().flatten();
    records.map(|record| record.unwrap().file_name().into_string().unwrap()).collect()
}

fn containers_of(cluster: &str) -> Vec<String> {
    docker(&format!("ps --all --filter name={cluster} --format '{{{{.Names}}}} {{{{.Ports}}}}'"))
        .lines()
        .map(Into::into)
        .collect()
}

/// Removes what a failed test would leave running.
struct Tidy<'a>(&'a Project);

impl Drop for Tidy<'_> {
    fn drop(&mut self) {
        let _ = kubedrill(self.0, "clean").output();
    }
}

#[test]
fn what_is_missing_is_exit_3_with_its_remedy_and_doctor_says_the_same() {
    let project = Project::with("assert_eq(workers().len(), 3);");
    let tool = |name: &str, script: &str| {
        project.write(&format!("bin/{name}"), format!("#!/bin/sh\necho \"$*\" >> calls\n{script}\n"));
        fs::set_permissions(project.path("bin").join(name), fs::Permissions::from_mode(0o755)).unwrap();
    };
    let run = |line: &str| {
        let mut command = kubedrill(&project, line);
        command
            .env("PATH", project.path("bin"))
            .env("DOCKER_HOST", format!("unix://{}", project.path("nothing").display()));
        command.env_remove("KUBEDRILL_NO_PULL");
        finished(command)
    };
    let kind = "run drill.rhai --backend kind";
    run(kind).exits(3).says("cannot run docker").says("install Docker");
    run("run drill.rhai --backend container").exits(3).says("Docker does not answer");
    run("doctor")
        .exits(0)
        .says("✓ local")
        .says("the virtual clock works")
        .says("✗ kind")
        .says("✗ container")
        .says("install Docker")
        .says("docker run --rm --network none --cap-drop ALL --user ");
    run("doctor --bin-dir bin").exits(3).says("✗ local");
    tool("docker", "echo 'Cannot connect to the Docker daemon' >&2; exit 1");
    run(kind).exits(3).says("start Docker").says("Cannot connect to the Docker daemon");
    let engine =
        "case $1 in info) echo 2 8000000000 27.0;; run) echo v1.33.4;; pull) echo 'manifest unknown' >&2; exit 1;;";
    tool("docker", &format!("{engine} image) exit 1;; esac"));
    run(kind).exits(3).says("cannot run kind").says("install kind");
    tool("kind", "case $1 in version) echo kind v0.30.0;; create) echo 'ERROR: no space left' >&2; exit 1;; esac");
    run(&format!("{kind} --k8s 1.33"))
        .exits(3)
        .says("cannot pull the image kindest/node:v1.33.4")
        .says("manifest unknown");
    run(&format!("{kind} --no-pull --node-image mine:1")).exits(3).says("does not have the image mine:1");
    run(&format!("{kind} --load-image app:1")).exits(3).says("does not have the image app:1");
    run("run drill.rhai --kind-cluster absent").exits(3).says("there is no kind cluster");
    tool("docker", &format!("{} esac", engine.replace("v1.33.4", "v1.37.0")));
    run(kind).exits(3).says("kind 0.30 cannot start this node image").says("install kind 0.32");
    // As with a container that is still being created, the first removals succeed and do nothing.
    let removal = "rm) for try in 1 2 3 4 gone; do [ -e $try ] || { : > $try; break; }; done;;";
    tool("docker", &format!("{engine} ps) [ -e gone ] || echo half-made;; {removal} esac"));
    run(kind).exits(3).says("kind could not create the cluster").says("no space left").says("kind 1.33.4");
    assert!(project.read("calls").contains("rm --force --volumes half-made") && recorded(&project, "kind").is_empty());
    project.write("drill.rhai", r#"node("worker-1").pressure("disk"); assert(true);"#);
    run(kind).exits(2).says("SKIP real disk pressure would strain this machine");
}

#[test]
fn clean_removes_our_cache_and_nothing_else_in_its_folder() {
    let project = Project::new();
    let arch = std::env::consts::ARCH;
    let [ours, theirs] = [format!("cache/kubectl-1.34.3-{arch}/kubectl"), "cache/kubectl-notes/todo".into()];
    [&ours, &theirs].iter().for_each(|file| project.write(file, ""));
    finished(kubedrill(&project, "clean --keep-cache")).exits(0).says("nothing to remove");
    finished(kubedrill(&project, "clean")).exits(0).says("removed the cached programs");
    assert!(!project.path(ours).exists() && project.path(theirs).exists());
}

#[test]
#[ignore = "needs Docker"]
fn containers_are_on_loopback_sealed_and_gone_however_the_run_ends() {
    let project = Project::with(
        r#"apply(#{ apiVersion: "admissionregistration.k8s.io/v1", kind: "ValidatingWebhookConfiguration", metadata: #{ name: "a" }, webhooks: [#{
            name: "a.example.com", clientConfig: #{ url: "https://127.0.0.1:1/" }, sideEffects: "None", admissionReviewVersions: ["v1"],
            rules: [#{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["secrets"] }],
        }] });
        sleep("2s");
        assert_fails("sealed-by-kubedrill", || apply(#{ apiVersion: "v1", kind: "Secret", metadata: #{ name: "a" } }));
        print("waiting");
        sleep("1h");"#,
    );
    let _tidy = Tidy(&project);
    finished(kubedrill(&project, "run LIBRARY/field/noexecute-ignores-budget.rhai --backend container"))
        .exits(0)
        .says("container 1.34");
    finished(kubedrill(&project, "run drill.rhai --backend container --k8s 1.34.999"))
        .exits(3)
        .says("does not have the image");
    for ending in ["a death", "SIGKILL"] {
        let mut run = Background::start(kubedrill(&project, "run drill.rhai --backend container"));
        run.await_line("  waiting");
        let [name] = &recorded(&project, "container")[..] else { panic!("there is not exactly one cluster") };
        let containers = containers_of(name);
        let published: Vec<&str> =
            containers.iter().flat_map(|line| line.split([' ', ','])).filter(|word| word.contains("->")).collect();
        assert!(
            containers.len() == 4
                && published.len() == 2
                && published.iter().all(|port| port.starts_with("127.0.0.1:")),
            "{containers:?}"
        );
        if ending == "SIGKILL" {
            run.signal(Signal::KILL);
            let mut looks = (0..600).inspect(|_| std::thread::sleep(Duration::from_millis(200)));
            assert!(looks.any(|_| recorded(&project, "container").is_empty()), "the janitor did not finish");
        } else {
            docker(&format!("kill {name}-kube-scheduler"));
            run.finish().exits(3).says("kube-scheduler died");
        }
        assert!(containers_of(name).is_empty() && recorded(&project, "container").is_empty(), "after {ending}");
    }
}

#[test]
#[ignore = "needs Docker"]
fn containers_are_reset_between_scenarios() {
    let project = crate::reset::project();
    let _tidy = Tidy(&project);
    crate::reset::assert_isolated(&project, finished(kubedrill(&project, "run . --backend container")));
    assert!(recorded(&project, "container").is_empty());
}

#[test]
#[ignore = "needs kind"]
fn kind_has_real_faults_and_is_deleted_at_the_end() {
    require_sealed_network();
    let project = Project::new();
    let _tidy = Tidy(&project);
    let scripts = format!("{REPOSITORY}/tests/scripts");
    let mut run = Background::start(kubedrill(
        &project,
        &format!(
            "run {scripts}/real-faults.rhai {scripts}/process-faults.rhai LIBRARY/field/pod-stays-terminating.rhai --backend kind"
        ),
    ));
    run.await_that(|| !recorded(&project, "kind").is_empty());
    let name = recorded(&project, "kind").remove(0);
    finished(kubedrill(&project, "clean")).exits(0).says("nothing to remove");
    run.finish().exits(0).says("3 passed");
    assert!(containers_of(&name).is_empty() && recorded(&project, "kind").is_empty());

    project.write("drill.rhai", "cluster(#{ workers: 0 }); assert(true);");
    for signal in [Signal::TERM, Signal::KILL] {
        let mut run = Background::start(kubedrill(&project, "run drill.rhai --backend kind"));
        run.await_that(|| recorded(&project, "kind").first().is_some_and(|name| !containers_of(name).is_empty()));
        let name = recorded(&project, "kind").remove(0);
        run.signal(signal);
        if signal == Signal::KILL {
            run.finish();
            assert!(!containers_of(&name).is_empty());
            finished(kubedrill(&project, "clean")).exits(0).says(&format!("removed the kind cluster {name}"));
        } else {
            run.finish().exits(130);
        }
        assert!(containers_of(&name).is_empty() && recorded(&project, "kind").is_empty(), "after {signal:?}");
    }
    assert!(!project.path("users-kubeconfig").exists());
}

#[test]
#[ignore = "needs kind"]
fn the_library_a_rehearsal_and_a_twin_hold_on_one_kind_cluster() {
    require_sealed_network();
    let project = Project::new();
    let _tidy = Tidy(&project);
    let scenarios =
        "LIBRARY/taints/no-execute.rhai LIBRARY/drains/eviction-refused.rhai LIBRARY/labels/requests-fail.rhai";
    finished(kubedrill(&project, &format!("run {scenarios} --backend kind --keep --load-image busybox:1.37")))
        .exits(0)
        .says("3 passed");
    let [name] = &recorded(&project, "kind")[..] else { panic!("the scenarios did not share one cluster") };
    let kubeconfig = project.path("cache/clusters/kind").join(name).join("kubeconfig");
    let staging = Staging::furnish(Project::new(), kubeconfig.to_str().unwrap());
    let start = staging.state();
    assert!(!start.keys().any(|object| object.contains("drill-")), "{start:?}");

    let logged = r#"apply(#{ apiVersion: "v1", kind: "Pod", metadata: #{ name: "a" }, spec: #{
            terminationGracePeriodSeconds: 1,
            containers: [#{ name: "a", image: "busybox:1.36", command: ["sh", "-c", "echo 42; sleep 600"] }],
        } });
        eventually("1m", || pod("a").logs() == "42\n");
        workers().cordon();
        resource("ConfigMap", "shop/prices").delete();"#;
    project.write("drill.rhai", logged);
    finished(kubedrill(&project, &format!("run drill.rhai --kind-cluster {name}"))).exits(2).says("did not create it");
    staging.assert_is(&start, "after --kind-cluster");

    // An outage at upstream's timings, through the user's own commands, by a run that then dies.
    let command = |verb| format!("[docker, exec, '{{instance}}', systemctl, {verb}, kubelet]");
    staging.project.write(
        "kubedrill.yaml",
        format!("faults: {{ stop_kubelet: {{ inject: {}, cure: {} }} }}", command("stop"), command("start")),
    );
    let outage = r#"let host = node("worker-1");
        host.stop_kubelet();
        eventually("90s", || host.has_taint("node.kubernetes.io/unreachable:NoExecute"));
        print("it is down");
        sleep("1h");"#;
    staging.project.write("drill.rhai", outage);
    let allowed = "--allow-nodes drill=yes --allow-namespace shop --allow-namespace kube-system";
    staging
        .kubedrill(&format!("run drill.rhai --dry-run {allowed} --timeout 5s"))
        .says(&format!("docker exec {name}-worker systemctl stop kubelet"));
    let mut run = Background::start(staging.command(&format!("run drill.rhai --yes {allowed}")));
    run.await_line("  it is down");
    run.signal(Signal::KILL);
    run.finish();
    staging.expire_lease();
    staging.kubedrill("recover --yes").exits(0).says("RUNS HERE: docker exec");
    staging.kubectl("wait --for=condition=Ready nodes --all --timeout=0s");
    staging.assert_is(&start, "after recover");

    staging.kubedrill("capture -o staging.json").exits(0);
    let placement = r#"snapshot("placement", nodes().map(|host| [host.name, host.all_pods().map(|own| own.name)]));"#;
    staging.project.write(
        "drill.rhai",
        format!(r#"if backend() == "local" {{ cluster(#{{ capture: "staging.json" }}); }} {placement}"#),
    );
    staging.kubedrill("run drill.rhai --yes --namespace lent --update --json out/a.json --html out/a.html --junit out/a.xml --runbook out").exits(0);
    staging.project.run(&[]).exits(0);
    let key =
        staging.project.json("admin.json")["users"][0]["user"]["client-key-data"].as_str().unwrap()[40..80].to_owned();
    let outputs =
        walkdir::WalkDir::new(staging.project.path("out")).into_iter().map(|entry| entry.unwrap().into_path());
    for file in outputs.chain([staging.project.path("staging.json")]).filter(|path| path.is_file()) {
        let text = fs::read_to_string(&file).unwrap();
        assert!(SECRET.iter().chain([&key.as_str()]).all(|secret| !text.contains(secret)), "{file:?}");
    }

    // A cluster of the user's that merely looks like ours.
    let lookalike = format!("{name}x");
    docker(&format!(
        "create --pull never --name {lookalike}-control-plane --label io.x-k8s.kind.cluster={lookalike} busybox:1.36"
    ));
    let cleaned = finished(kubedrill(&project, "clean"));
    let left = containers_of(name);
    docker(&format!("rm {lookalike}-control-plane"));
    cleaned.exits(0);
    assert_eq!(left, [format!("{lookalike}-control-plane ")]);
}
