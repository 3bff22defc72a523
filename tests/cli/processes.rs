//! The control plane's processes: sealed while they run, and gone however the run ends.

use std::{
    fs,
    io::{BufRead, BufReader, ErrorKind, Read},
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    process::{Child, ChildStdout, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};

use crate::project::{CONTROL_PLANE, Project, Run};

const ENDLESS: &str = r#"
    exec(["touch", "changed"], #{ undo: ["rm", "changed"] });
    node("worker-1").cordon();
    print("waiting");
    consistently("300d", || true);"#;

/// A run that is in the middle of a long wait.
struct Waiting {
    child: Child,
    stdout: BufReader<ChildStdout>,
    /// The names and ids of its child processes.
    components: Vec<(String, i32)>,
}

impl Waiting {
    fn start(project: &Project) -> Self {
        let mut command = project.command(&["run", "drill.rhai", "--json", "report.json"]);
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdout = BufReader::new(child.stdout.take().unwrap());
        assert!(stdout.by_ref().lines().any(|line| line.unwrap().trim() == "waiting"));
        let components = children_of(child.id());
        assert_eq!(components.len(), 4, "{components:?}");
        Self { child, stdout, components }
    }

    /// Signals a process of the run, and waits until all of them have ended.
    fn end_by(mut self, pid: i32, signal: Signal) -> Run {
        kill_process(Pid::from_raw(pid).unwrap(), signal).unwrap();
        let mut stdout = vec![];
        self.stdout.read_to_end(&mut stdout).unwrap();
        let output = std::process::Output { stdout, ..self.child.wait_with_output().unwrap() };
        self.components.iter().for_each(|(_, pid)| assert_ends(*pid));
        output.into()
    }

    fn pid(&self) -> i32 {
        self.child.id() as i32
    }
}

/// The kernel's signal to orphans takes a moment.
#[track_caller]
pub fn assert_ends(pid: i32) {
    let mut looks = (0..600).inspect(|_| std::thread::sleep(Duration::from_millis(50)));
    assert!(looks.any(|_| stat(pid).is_none_or(|(_, state, _)| state == "Z")), "{:?} survived", stat(pid));
}

/// Their names and ids.
pub fn children_of(parent: u32) -> Vec<(String, i32)> {
    let own = |pid| stat(pid).filter(|(_, _, found)| *found == parent).map(|(name, ..)| (name, pid));
    let pids = fs::read_dir("/proc").unwrap().filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    pids.filter_map(own).collect()
}

/// A process's name, state and parent.
fn stat(pid: i32) -> Option<(String, String, u32)> {
    let text = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
    let mut fields = rest.split(' ');
    Some((name.into(), fields.next()?.into(), fields.next()?.parse().ok()?))
}

#[test]
fn sigint_and_sigterm_roll_back_and_clean_up() {
    for signal in [Signal::INT, Signal::TERM] {
        let project = Project::with(ENDLESS);
        let waiting = Waiting::start(&project);
        assert!(project.path("changed").exists());
        let pid = waiting.pid();
        waiting.end_by(pid, signal).exits(130).says("rolled back 2 changes");
        assert!(!project.path("changed").exists() && project.leftovers().is_empty());
        assert_eq!(project.json("report.json")["scenarios"][0]["errors"][0]["kind"], "interrupted");
    }
}

#[test]
fn sigkill_leaves_no_process_and_the_next_run_sweeps_the_folder() {
    let project = Project::with(ENDLESS);
    project.write("next.rhai", "assert(true);");
    let waiting = Waiting::start(&project);
    project.kubedrill(&["run", "next.rhai"]).exits(0);
    let [folder] = &project.leftovers()[..] else { panic!("a live run's folder was swept") };
    assert_eq!(fs::metadata(folder).unwrap().permissions().mode() & 0o777, 0o700);
    let pid = waiting.pid();
    waiting.end_by(pid, Signal::KILL);
    assert!(folder.exists());
    project.kubedrill(&["run", "next.rhai"]).exits(0);
    assert!(!folder.exists());
}

#[test]
fn a_component_that_dies_ends_the_run_with_its_log() {
    for component in ["kube-scheduler", "kube-apiserver"] {
        let project = Project::with(ENDLESS);
        let waiting = Waiting::start(&project);
        let pid = waiting.components.iter().find(|(name, _)| name == component).unwrap().1;
        waiting.end_by(pid, Signal::KILL).exits(3).says(&format!("{component} died")).says("the end of its log");
        assert!(!project.path("changed").exists() && project.leftovers().is_empty());
    }
}

#[test]
fn etcd_collects_its_garbage() {
    let project = Project::with(&format!(r#"sleep("2h"); {ENDLESS}"#));
    let waiting = Waiting::start(&project);
    let etcd = waiting.components.iter().find(|(name, _)| name == "etcd").unwrap().1;
    let status = fs::read_to_string(format!("/proc/{etcd}/status")).unwrap();
    let pid = waiting.pid();
    waiting.end_by(pid, Signal::INT).exits(130);
    // Without a collector it grows by about 150 MB for each idle hour.
    let kibibytes: u32 = status.split_once("RssAnon:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap();
    assert!(kibibytes < 150_000, "{status}");
}

#[test]
fn a_component_that_cannot_start_ends_the_run_with_its_log() {
    let project = Project::with("assert_eq(workers().len(), 3);");
    project.run(&["--bin-dir", "."]).exits(3).says("has no etcd");
    project.replace_component("etcd", "echo 'the disk is on fire' >&2; exit 1");
    project.run(&["--bin-dir", "bin"]).exits(3).says("etcd died").says("the disk is on fire");
    assert!(project.leftovers().is_empty());
}

#[test]
fn programs_of_another_version_than_the_one_asked_for_are_named() {
    let (project, folder) = (Project::with("assert_eq(workers().len(), 3);"), CONTROL_PLANE.to_str().unwrap());
    project.run(&["--bin-dir", folder, "--k8s", "1.31"]).exits(0).says("holds Kubernetes 1.34.3, not 1.31.4");
    project.run(&["--bin-dir", folder]).exits(0).never_says("--bin-dir holds");
}

#[test]
fn without_the_virtual_clock_it_says_so_once_and_runs_in_real_time() {
    let project = Project::with("assert_eq(workers().len(), 3);");
    let real = CONTROL_PLANE.join("kube-apiserver");
    project.replace_component("kube-apiserver", &format!("exec '{}' \"$@\"", real.display()));
    let run = project.run(&["--bin-dir", "bin", "--repeat", "2", "--json", "report.json"]).exits(0);
    assert_eq!(run.stdout.matches("running in real time").count(), 1);
    assert_eq!(project.json("report.json")["scenarios"][1]["timeline"][0]["virtual_clock"], false);
}

#[test]
fn the_api_server_dials_nobody_and_no_proxy_is_used() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let project = Project::with(&format!(
        r#"apply_yaml(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {{name: outside}}
webhooks:
- name: outside.example.com
  clientConfig: {{url: "https://{address}/"}}
  rules: [{{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}}]
  sideEffects: None
  admissionReviewVersions: [v1]`);
        sleep("5s");
        assert_fails("sealed-by-kubedrill", || apply(#{{ apiVersion: "v1", kind: "Secret", metadata: #{{ name: "a" }} }}));
        assert_fails("must be logged in", || exec(["kubectl", "get", "nodes", "--token=guess"]));"#
    ));
    let mut command = project.command(&["run", "drill.rhai"]);
    Run::from(
        command
            .env("HTTPS_PROXY", format!("http://{address}"))
            .env_remove("NO_PROXY")
            .env_remove("no_proxy")
            .output()
            .unwrap(),
    )
    .exits(0);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_closed_pipe_does_not_cut_the_rollback_short() {
    let project = Project::with(r#"exec(["true"], #{ undo: ["touch", "undone"] }); print("more"); assert(true);"#);
    let mut child = project.command(&["run", "drill.rhai"]).stdout(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    assert!(child.wait().unwrap().success() && project.path("undone").exists());
}

#[test]
fn a_control_plane_that_is_kept_ends_with_a_run_that_is_cut_short() {
    let project = Project::new();
    for (name, workers) in [("a", 3), ("b", 0), ("c", 3)] {
        project.write(&format!("scenarios/{name}.rhai"), format!("assert_eq(workers().len(), {workers});"));
    }
    project.kubedrill(&["run", "--fail-fast", "--json", "report.json"]).exits(1).says("1 passed, 1 failed");
    assert_eq!(project.leftovers(), [] as [std::path::PathBuf; 0]);
    assert_eq!(project.json("report.json")["complete"], false);
}
