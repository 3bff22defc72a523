//! Reporting flaky scenarios, each with the command that replays its first failure.

use clap::{Arg, CommandFactory, parser::ValueSource};

use super::config::Config;
use crate::{
    base::text::shell_line,
    report::{
        printable,
        style::{NOTICE, paint},
    },
    suite::{Flaky, Run},
};

/// A replay is a single run, and must not inherit the suite's `--yes` or overwrite its outputs.
const DROPPED_OPTIONS: [&str; 7] = ["seed", "repeat", "shard", "jobs", "fail-fast", "update", "yes"];
const DROPPED_HEADINGS: [&str; 2] = ["Reports", "Runbooks"];
/// The values that override these options if kubedrill.yaml sets them.
const NEUTRAL_VALUES: [(&str, &str); 2] = [("repeat", "1"), ("shard", "1/1")];
const MOST_SEEDS: usize = 20;

pub fn describe(flaky: &Flaky, is_matrix: bool, config: &Config) -> String {
    let (first, failed) = (&flaky.failures[0], flaky.failures.len());
    let mut seeds: Vec<String> = flaky.failures.iter().take(MOST_SEEDS).map(|run| run.seed.to_string()).collect();
    seeds.extend((failed > MOST_SEEDS).then(|| "…".into()));
    let text = format!(
        "{} failed {failed} of {} runs on {} {}, with {} {}\n       replay: {}",
        first.scenario.path.display(),
        failed + flaky.passes,
        first.launcher.name(),
        first.launcher.version(),
        if failed == 1 { "seed" } else { "seeds" },
        seeds.join(", "),
        shell_line(&command(first, is_matrix, config))
    );
    format!("{} {}", paint(NOTICE, "flaky "), printable(&text))
}

fn command(run: &Run, is_matrix: bool, config: &Config) -> Vec<String> {
    let path = run.scenario.path.display().to_string();
    let path = if path.starts_with('-') { format!("./{path}") } else { path };
    let mut words = vec!["kubedrill".into(), "run".into(), path, format!("--seed={}", run.seed)];
    words.extend(is_matrix.then(|| format!("--k8s={}", run.launcher.version())));
    let overruled = NEUTRAL_VALUES.iter().filter(|(option, _)| config.has(option));
    words.extend(overruled.map(|(option, value)| format!("--{option}={value}")));
    words.extend(typed_options(|option, long| {
        DROPPED_OPTIONS.contains(&long)
            || DROPPED_HEADINGS.contains(&option.get_help_heading().unwrap_or_default())
            || (is_matrix && long == "k8s")
    }));
    words
}

/// The options typed on this command line. Those from the file and the environment apply to the replay anyway.
fn typed_options(is_dropped: impl Fn(&Arg, &str) -> bool) -> Vec<String> {
    let mut root = super::Arguments::command().ignore_errors(true);
    let typed = root.try_get_matches_from_mut(std::env::args_os()).unwrap_or_default();
    let Some((command, typed)) = root.find_subcommand("run").zip(typed.subcommand_matches("run")) else {
        return vec![];
    };
    let mut words = vec![];
    for option in command.get_arguments() {
        let id = option.get_id().as_str();
        let Some(long) = option.get_long().filter(|long| !is_dropped(option, long)) else { continue };
        if !typed.ids().any(|given| given == id) || typed.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        if option.get_action().takes_values() {
            words.extend(typed.get_raw(id).into_iter().flatten().map(|value| format!("--{long}={}", value.display())));
        } else {
            words.push(format!("--{long}"));
        }
    }
    words
}
