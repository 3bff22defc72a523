//! The figures of `docs/performance.md`, each beside its goal. Arguments choose among the parts.

mod audit;
mod clock;
mod explore;
mod measure;
mod peer;
mod scale;
mod suite;

use std::{fmt::Display, process::ExitCode};

/// One line of the result.
struct Figure {
    text: String,
    is_met: bool,
}

impl Figure {
    fn new(name: &str, result: impl Display, goal: &str, is_met: bool) -> Self {
        let text = format!("{} {name}: {result} (goal: {goal})", if is_met { "met   " } else { "MISSED" });
        println!("{text}");
        Self { text, is_met }
    }
}

type Part = (&'static str, fn() -> Vec<Figure>);

const PARTS: [Part; 12] = [
    ("idle", clock::idle),
    ("suite", suite::overhead),
    ("release", suite::against_release),
    ("audit", audit::speed),
    ("workloads", audit::growth),
    ("explore", explore::speed),
    ("density", scale::density),
    ("peer", peer::drains),
    ("day", clock::day),
    ("scale", scale::zone_outage),
    ("deployment", scale::one_deployment),
    ("outage", clock::outage),
];

fn main() -> ExitCode {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with("--")).collect();
    let names = PARTS.map(|(name, _)| name);
    if let Some(unknown) = chosen.iter().find(|word| !names.contains(&word.as_str())) {
        eprintln!("there is no part {unknown:?}; the parts are {}", names.join(", "));
        return ExitCode::from(2);
    }
    // The first run fills the cache.
    measure::output(&mut measure::run("benches/scripts/start.rhai"));
    let parts = PARTS.iter().filter(|(name, _)| chosen.is_empty() || chosen.iter().any(|word| word == name));
    let figures: Vec<Figure> = parts.flat_map(|(_, part)| part()).collect();
    println!();
    figures.iter().for_each(|figure| println!("{}", figure.text));
    if figures.iter().all(|figure| figure.is_met) { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
