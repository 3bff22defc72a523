//! What a scenario pays for its cluster in a suite, against what it pays alone.

use std::fs;

use crate::{
    Figure,
    measure::{in_repository, median, run, seconds},
};

const FOLDER: &str = "scenarios/taints";

/// A scenario's own time is what it takes alone, less a cold start. All else in the suite's time is overhead.
pub fn overhead() -> Vec<Figure> {
    let cold = median("seconds for a cold start", 9, || seconds(&mut run("benches/scripts/start.rhai")));
    let entries = fs::read_dir(in_repository(FOLDER)).expect("the folder is there").flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let names: Vec<String> = names.filter(|name| name.ends_with(".rhai") && !name.starts_with('_')).collect();
    let alone: f64 = names.iter().map(|name| seconds(&mut run(&format!("{FOLDER}/{name}"))) - cold).sum();
    let together = median("seconds for the suite", 3, || seconds(&mut run(FOLDER)));
    let overhead = (together - alone) / names.len() as f64;
    let result =
        format!("{:.0}% ({overhead:.2} s against {cold:.2} s, {} scenarios)", 100.0 * overhead / cold, names.len());
    vec![Figure::new("overhead in a suite, against a cold start", result, "50%", overhead <= cold / 2.0)]
}
