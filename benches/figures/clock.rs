//! The virtual clock against the real one.

use crate::{
    Figure,
    measure::{Profile, Sample, items, median, profile, run, seconds},
};

/// The whole command. Every run must pass, against the same snapshots.
pub fn outage() -> Vec<Figure> {
    let command = || run("scenarios/outages/unreachable-node.rhai");
    let virtual_time = median("seconds on the virtual clock", 9, || seconds(&mut command()));
    let real_time = seconds(command().arg("--real-time"));
    let times = real_time / virtual_time;
    let result = format!("{times:.0} times ({virtual_time:.2} s against {real_time:.0} s)");
    vec![Figure::new("unreachable node, against real time", result, "100 times", times >= 100.0)]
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
