//! Times the whole command for the unreachable-node scenario, on the virtual clock and in real time.
//! Every run must pass, against the same snapshots.

use std::{process::Command, time::Instant};

const SCENARIO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/scenarios/outages/unreachable-node.rhai");
const VIRTUAL_RUNS: usize = 5;

fn seconds_for(arguments: &[&str]) -> f64 {
    let start = Instant::now();
    let output = Command::new(env!("CARGO_BIN_EXE_kubedrill")).args(arguments).output().expect("kubedrill starts");
    assert!(
        output.status.success(),
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    );
    start.elapsed().as_secs_f64()
}

fn main() {
    seconds_for(&["fetch"]);
    let mut runs = [(); VIRTUAL_RUNS].map(|()| seconds_for(&["run", SCENARIO]));
    runs.sort_by(f64::total_cmp);
    let median = runs[VIRTUAL_RUNS / 2];
    println!("virtual time: {median:.1} s (median of {runs:.1?})");
    let real = seconds_for(&["run", SCENARIO, "--real-time"]);
    println!("real time:    {real:.1} s");
    println!("speed-up:     {:.0} times", real / median);
}
