//! Times the whole of `kubedrill audit` against the cluster time that it covers.
//!
//! `cargo bench --bench audit -- FILE` audits that manifest. Without one it audits twelve services of one replica each.

use std::{fs, path::Path, process::Command, time::Instant};

use serde_json::{Value, json};

const RUNS: usize = 3;
const LEAST_SPEED_UP: f64 = 100.0;

fn services() -> String {
    let service = |number: usize| {
        let (name, probe) =
            (format!("service-{number}"), json!({ "tcpSocket": { "port": 80 }, "initialDelaySeconds": number }));
        let (metadata, labels) = (json!({ "name": name }), json!({ "app": name }));
        let pod = json!({ "containers": [{ "name": "main", "image": "app:1", "readinessProbe": probe }] });
        let spec = json!({ "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } });
        let front = json!({ "selector": labels, "ports": [{ "port": 80 }] });
        [
            json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec }),
            json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": front }),
        ]
    };
    (1..=12).flat_map(service).map(|object| format!("{object}\n")).collect()
}

/// How many times faster than the cluster's clock one audit was.
fn speed_up(manifest: &Path, report: &Path) -> f64 {
    let mut command = Command::new(env!("CARGO_BIN_EXE_kubedrill"));
    command.args(["audit", "--config", "/dev/null", "--fail-on", "never", "--json"]).arg(report).arg(manifest);
    let start = Instant::now();
    let output = command.output().expect("kubedrill starts");
    let wall = start.elapsed().as_secs_f64();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: Value = serde_json::from_slice(&fs::read(report).expect("there is a report")).expect("it is JSON");
    let cluster = report["cluster_seconds"].as_f64().expect("it has the cluster time");
    let [faults, findings] = ["tried", "findings"].map(|list| report[list].as_array().map_or(0, Vec::len));
    println!("{faults} faults, {findings} findings: {cluster:.0} s of cluster time in {wall:.1} s");
    cluster / wall
}

fn main() {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let own = folder.path().join("services.json");
    fs::write(&own, services()).expect("the manifest is written");
    let manifest = std::env::args().skip(1).find(|word| !word.starts_with("--")).map_or(own, Into::into);
    let fetched = Command::new(env!("CARGO_BIN_EXE_kubedrill")).arg("fetch").output().expect("kubedrill starts");
    assert!(fetched.status.success(), "{}", String::from_utf8_lossy(&fetched.stderr));
    let mut runs = [(); RUNS].map(|()| speed_up(&manifest, &folder.path().join("report.json")));
    runs.sort_by(f64::total_cmp);
    let median = runs[RUNS / 2];
    println!("speed-up: {median:.0} times (median of {runs:.0?})");
    assert!(median >= LEAST_SPEED_UP, "an audit should be at least {LEAST_SPEED_UP} times faster than its cluster");
}
