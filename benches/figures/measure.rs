//! Running the binary, and reading from `/proc` what it cost.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use serde_json::Value;

const TICKS_PER_SECOND: f64 = 100.0;
const SAMPLE_PERIOD: Duration = Duration::from_millis(100);

pub fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub fn kubedrill() -> Command {
    Command::new(env!("CARGO_BIN_EXE_kubedrill"))
}

/// The folder that holds it.
pub fn kubectl() -> PathBuf {
    output(kubedrill().args(["fetch", "--kubectl"])).into()
}

/// `kubedrill run` of a path in the repository.
pub fn run(path: &str) -> Command {
    let mut command = kubedrill();
    command.args(["run", "--config", "/dev/null", "--timeout", "2h"]).arg(in_repository(path));
    command
}

/// What a command printed. It must succeed.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let [said, complained] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{command:?} failed:\n{said}{complained}");
    said.trim().into()
}

pub fn seconds(command: &mut Command) -> f64 {
    let start = Instant::now();
    output(command);
    start.elapsed().as_secs_f64()
}

/// Of `count` tries, which it prints.
pub fn median(what: &str, count: usize, measure: impl FnMut() -> f64) -> f64 {
    let mut results: Vec<f64> = std::iter::repeat_with(measure).take(count).collect();
    results.sort_by(f64::total_cmp);
    println!("       {what}: {results:.2?}");
    results[count / 2]
}

/// Resident megabytes at one moment.
#[derive(Clone, Copy)]
pub struct Sample {
    pub kubedrill: f64,
    pub control_plane: f64,
}

/// One passing run of a script that prints `mark begin` and `mark end`.
pub struct Profile {
    /// Wall seconds between the marks.
    pub marked: f64,
    /// CPU seconds of the whole command.
    pub own_cpu: f64,
    pub control_plane_cpu: f64,
    /// In megabytes.
    pub own_peak: f64,
    pub samples: Vec<Sample>,
    /// Its entry in the JSON report.
    pub report: Value,
}

fn megabytes(pid: &str, field: &str) -> Option<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: f64 = status.split_once(field)?.1.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes * 1024.0 / 1e6)
}

fn sample(pid: &str) -> Option<Sample> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).ok()?.flatten();
    let children: String =
        threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    let control_plane = children.split_whitespace().filter_map(|child| megabytes(child, "VmRSS:")).sum();
    Some(Sample { kubedrill: megabytes(pid, "VmRSS:")?, control_plane })
}

/// Its own CPU seconds and its children's, once it has ended and until it is reaped.
fn final_cpu(pid: &str) -> Option<(f64, f64)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).expect("it is not reaped yet");
    let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let seconds = |index: usize| fields[index].parse::<f64>().expect("it is a count of ticks") / TICKS_PER_SECOND;
    (fields[0] == "Z").then(|| (seconds(11) + seconds(12), seconds(13) + seconds(14)))
}

pub fn profile(command: &mut Command) -> Profile {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let report = folder.path().join("report.json");
    let mut child = command.arg("--json").arg(&report).stdout(Stdio::piped()).spawn().expect("kubedrill starts");
    let stdout = BufReader::new(child.stdout.take().expect("it is piped"));
    let reader = std::thread::spawn(move || -> Vec<(String, Instant)> {
        stdout.lines().map_while(Result::ok).map(|line| (line, Instant::now())).collect()
    });
    let (pid, mut samples, mut own_peak) = (child.id().to_string(), vec![], 0.0);
    let (own_cpu, control_plane_cpu) = loop {
        if let Some(cpu) = final_cpu(&pid) {
            break cpu;
        }
        samples.extend(sample(&pid));
        own_peak = megabytes(&pid, "VmHWM:").unwrap_or(own_peak);
        std::thread::sleep(SAMPLE_PERIOD);
    };
    let lines = reader.join().expect("its output is read");
    let said: Vec<&str> = lines.iter().map(|(line, _)| line.as_str()).collect();
    assert!(child.wait().is_ok_and(|status| status.success()), "{}", said.join("\n"));
    let time_of = |mark: &str| lines.iter().find(|(line, _)| line.trim() == mark).expect("it prints its marks").1;
    let marked = (time_of("mark end") - time_of("mark begin")).as_secs_f64();
    Profile { marked, own_cpu, control_plane_cpu, own_peak, samples, report: read_json(&report)["scenarios"][0].take() }
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).expect("there is a report")).expect("it is JSON")
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().expect("it is a list")
}
