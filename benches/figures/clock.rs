//! The virtual clock against the real one.

use crate::{
    Figure,
    measure::{Profile, Sample, items, median, profile, read_json, run, seconds},
};

/// Whole commands. Every run must pass: the script holds the eviction to 300 ± 1 s, and has snapshots.
pub fn outage() -> Vec<Figure> {
    let folder = tempfile::tempdir().expect("there is a temporary folder");
    let report = folder.path().join("report.json");
    let figure = |name: &str, repeat: &str, tries: usize, goal: f64| {
        let times = median("times faster", tries, || {
            let mut command = run("scenarios/outages/unreachable-node.rhai");
            let wall = seconds(command.args(["--repeat", repeat, "--json"]).arg(&report));
            let runs = read_json(&report);
            items(&runs["scenarios"]).iter().filter_map(|run| run["cluster_seconds"].as_f64()).sum::<f64>() / wall
        });
        Figure::new(name, format!("{times:.0} times"), &format!("{goal} times"), times >= goal)
    };
    vec![
        figure("unreachable node once, against its cluster time", "1", 9, 100.0),
        figure("unreachable node ten times, against its cluster time", "10", 3, 200.0),
    ]
}

fn idle_for(hours: u32) -> Profile {
    profile(run("benches/scripts/idle.rhai").args(["--set", &format!("hours={hours}")]))
}

pub fn idle() -> Vec<Figure> {
    let times = 3600.0 / median("seconds for an idle hour", 3, || idle_for(1).marked);
    vec![Figure::new("idle cluster, against real time", format!("{times:.0} times"), "500 times", times >= 500.0)]
}

/// The control plane's memory rises and falls with its collector, so the halves of the day are compared by their peaks.
pub fn day() -> Vec<Figure> {
    let day = idle_for(24);
    let halves = day.samples.split_at(day.samples.len() / 2);
    let flatness = |whose: &str, read: fn(&Sample) -> f64| {
        let [first, second] = [halves.0, halves.1].map(|half| half.iter().map(read).fold(0.0, f64::max));
        let result = format!("{first:.0} MB in the first half, {second:.0} MB in the second");
        Figure::new(&format!("an idle day, {whose} memory"), result, "within 10%", second <= first * 1.1)
    };
    let timeline = items(&day.report["timeline"]).iter().skip_while(|event| event["text"] != "mark begin");
    let during: Vec<_> = timeline.take_while(|event| event["text"] != "mark end").collect();
    let events = during.len().checked_sub(1).expect("the timeline has the mark");
    vec![
        flatness("our", |sample| sample.kubedrill),
        flatness("the control plane's", |sample| sample.control_plane),
        Figure::new("an idle day, events", format!("{events}, in {:.0} s", day.marked), "none", events == 0),
    ]
}
