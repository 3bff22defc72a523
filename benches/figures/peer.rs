//! One drain drill through kubedrill and through Chaos Toolkit, on the same cluster in real time.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;
use tempfile::TempDir;

use crate::{
    Figure,
    measure::{in_repository, kubectl, kubedrill, median, output, run, seconds},
};

const NAMESPACE: &str = "shop";
/// Seconds for which a drill that is to be killed waits after its drain.
const PAUSE: u32 = 60;

struct Cluster {
    host: Child,
    kubeconfig: String,
    kubectl: PathBuf,
    folder: TempDir,
}

/// The command that drains this node, pauses for so many seconds, and checks the Deployment.
type Tool = fn(&Cluster, &str, u32) -> Command;

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = kill_process(Pid::from_child(&self.host), Signal::INT).map(|()| self.host.wait());
    }
}

impl Cluster {
    fn start() -> Self {
        let kubectl = kubectl().join("kubectl");
        let folder = tempfile::tempdir().expect("there is a temporary folder");
        let host = run("benches/scripts/start.rhai").arg("--keep").stdout(Stdio::piped()).spawn();
        let mut cluster = Self { host: host.expect("kubedrill starts"), kubeconfig: String::new(), kubectl, folder };
        let mut lines =
            BufReader::new(cluster.host.stdout.as_mut().expect("it is piped")).lines().map_while(Result::ok);
        let told = lines.find_map(|line| Some(line.split_once("export KUBECONFIG=")?.1.trim().to_owned()));
        cluster.kubeconfig = told.expect("it says how to connect");
        cluster.kubectl(&["create", "namespace", NAMESPACE]);
        cluster.kubectl(&["apply", "-f", &in_repository("scenarios/manifests/web.yaml").to_string_lossy()]);
        cluster
    }

    fn aim(&self, mut command: Command) -> Command {
        let folder = self.folder.path();
        command.current_dir(folder).env("KUBECONFIG", &self.kubeconfig).env("KUBECACHEDIR", folder.join("cache"));
        command
    }

    fn kubectl(&self, arguments: &[&str]) -> String {
        output(self.aim(Command::new(&self.kubectl)).args(["--namespace", NAMESPACE]).args(arguments))
    }

    /// Puts everything right, and returns a node that holds a pod.
    fn reset(&self) -> String {
        self.kubectl(&["uncordon", "--selector", "kubernetes.io/os"]);
        self.kubectl(&["delete", "pods", "--all"]);
        self.kubectl(&["rollout", "status", "deployment/web"]);
        self.kubectl(&["get", "pods", "-o", "jsonpath={.items[0].spec.nodeName}"])
    }

    fn is_cordoned(&self, node: &str) -> bool {
        self.kubectl(&["get", "node", node, "-o", "jsonpath={.spec.unschedulable}"]) == "true"
    }

    /// Everything that either tool writes, but for the eviction.
    fn state(&self) -> String {
        let fields = "jsonpath={range .items[*]}{.metadata.name}{.metadata.labels}{.metadata.annotations}{.spec}{end}";
        let journal = ["get", "configmaps,leases", "--namespace", "default", "-o", "name"];
        self.kubectl(&["get", "nodes", "-o", fields]) + &self.kubectl(&journal)
    }
}

fn ours(cluster: &Cluster, node: &str, pause: u32) -> Command {
    let mut command = cluster.aim(run("benches/scripts/drain.rhai"));
    command.args(["--context", "kubedrill", "--yes", "--namespace", NAMESPACE, "--allow-nodes", "kubernetes.io/os"]);
    command.args(["--set", &format!("node={node}"), "--set", &format!("pause={pause}")]);
    command
}

fn chaos_toolkit(cluster: &Cluster, node: &str, pause: u32) -> Command {
    let call = |kind: &str, module: &str, function: &str, arguments| {
        let provider = json!({ "type": "python", "module": module, "func": function, "arguments": arguments });
        json!({ "type": kind, "name": function, "provider": provider })
    };
    let web = json!({ "name": "web", "ns": NAMESPACE });
    let mut probe = call("probe", "chaosk8s.deployment.probes", "deployment_available_and_healthy", web);
    probe["tolerance"] = json!(true);
    let on_node = |function| call("action", "chaosk8s.node.actions", function, json!({ "name": node }));
    let mut drain = on_node("drain_nodes");
    drain["pauses"] = json!({ "after": pause });
    let experiment = json!({
        "title": "Drain a node",
        "description": "Its pod comes back elsewhere.",
        "steady-state-hypothesis": { "title": "web is available", "probes": [probe] },
        "method": [drain],
        "rollbacks": [on_node("uncordon_node")],
    });
    fs::write(cluster.folder.path().join("drain.json"), experiment.to_string()).expect("the experiment is written");
    let mut command = cluster.aim(Command::new("chaos"));
    command.args(["--no-version-check", "run", "drain.json"]);
    command
}

fn drill_seconds(cluster: &Cluster, tool: Tool) -> f64 {
    let (node, before) = (cluster.reset(), cluster.state());
    let took = seconds(&mut tool(cluster, &node, 0));
    assert_eq!(cluster.state(), before, "a drill that ends by itself leaves nothing");
    took
}

/// The signals after which something is left. `after_kill` is the tool's own way to tidy up.
fn leaks(cluster: &Cluster, tool: Tool, after_kill: impl Fn()) -> Vec<&'static str> {
    let leaves_something = |signal| {
        let (node, before) = (cluster.reset(), cluster.state());
        let drill = tool(cluster, &node, PAUSE).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let mut drill = drill.expect("the drill starts");
        while !cluster.is_cordoned(&node) {
            assert!(drill.try_wait().is_ok_and(|status| status.is_none()), "the drill ended before its drain");
            std::thread::sleep(Duration::from_millis(100));
        }
        kill_process(Pid::from_child(&drill), signal).expect("the drill is running");
        drill.wait().expect("the drill ends");
        if signal == Signal::KILL {
            after_kill();
        }
        // The node controller takes its taint off a moment after an uncordon.
        std::thread::sleep(Duration::from_secs(2));
        cluster.state() != before
    };
    let signals = [("SIGINT", Signal::INT), ("SIGTERM", Signal::TERM), ("SIGKILL", Signal::KILL)];
    signals.into_iter().filter(|(_, signal)| leaves_something(*signal)).map(|(name, _)| name).collect()
}

pub fn drains() -> Vec<Figure> {
    let cluster = Cluster::start();
    let mine = median("seconds with kubedrill", 3, || drill_seconds(&cluster, ours));
    let theirs = median("seconds with Chaos Toolkit", 3, || drill_seconds(&cluster, chaos_toolkit));
    let recover = || drop(output(cluster.aim(kubedrill()).args(["recover", "--context", "kubedrill", "--yes"])));
    let (own_leaks, their_leaks) = (leaks(&cluster, ours, recover), leaks(&cluster, chaos_toolkit, || ()));
    let left = format!("{own_leaks:?}; with Chaos Toolkit {their_leaks:?}");
    vec![
        Figure::new("a drain drill", format!("{mine:.1} s; with Chaos Toolkit {theirs:.1} s"), "faster", mine < theirs),
        Figure::new("signals that leave something behind", left, "none", own_leaks.is_empty()),
    ]
}
