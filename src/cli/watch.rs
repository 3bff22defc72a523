//! `kubedrill run --watch`: rerunning the scenarios whose files are saved.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::{Duration, Instant},
};

use super::{
    console,
    run::{Ran, Runner, report_errors},
    selection::Selection,
};
use crate::{
    base::{
        CollectMap,
        inputs::Inputs,
        text::{count, first_few},
    },
    event::{Outcome, Status},
    report::{
        printable,
        style::{FAINT, paint},
    },
    suite::{Exit, Scenario},
};

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A file that changes during this many runs in a row is taken to be written by the scenario itself.
const MOST_RESTARTS: usize = 3;
const MOST_NAMED: usize = 5;

#[derive(Default)]
struct Watched {
    inputs: Inputs,
    /// Those of its latest runs. Empty until it has run since its last change.
    outcomes: Vec<Outcome>,
}

/// The selected scenarios, by their paths.
#[derive(Default)]
struct Watcher {
    scenarios: BTreeMap<PathBuf, Watched>,
    /// The files that changed during the last run, and during how many in a row.
    restless: BTreeMap<PathBuf, usize>,
    /// Of the last run.
    other_errors: Option<Exit>,
}

/// Each file that has changed, with the scenarios that read it.
type Changes = BTreeMap<PathBuf, Vec<PathBuf>>;

fn names<'a>(paths: impl Iterator<Item = &'a PathBuf>) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let name =
        |path: &PathBuf| path.strip_prefix(&here).or(path.strip_prefix(".")).unwrap_or(path).display().to_string();
    printable(&first_few(&Vec::from_iter(paths.map(name).collect::<BTreeSet<_>>()), MOST_NAMED))
}

/// Returns at a signal, with the status that the latest run of each scenario gives. `listed` is from `selection`.
pub fn run(runner: &Runner, selection: &Selection, listed: &Inputs, mut due: Vec<Scenario>) -> Exit {
    let (mut watcher, stop) = (Watcher::default(), &runner.suite.stop);
    loop {
        let exit = watcher.run(runner, &due);
        if stop.is_interrupted() {
            return exit;
        }
        let mut changes = watcher.changes_during_run();
        due = loop {
            if changes.is_empty() {
                console::say(&paint(FAINT, watcher.status()));
                runner.suite.launchers.iter().for_each(|launcher| launcher.warm_up(stop));
            }
            // An editor may save in several steps, and several files at once. So wait for a poll that finds no more.
            while (watcher.poll(listed, &mut changes) || changes.is_empty()) && !stop.is_interrupted() {
                std::thread::sleep(POLL_INTERVAL);
            }
            if stop.is_interrupted() {
                return watcher.exit();
            }
            console::say(&format!("\n{} {}", paint(FAINT, "changed:"), names(changes.keys())));
            watcher.forget_outcomes(std::mem::take(&mut changes));
            let selected = selection.scenarios().map(|selected| watcher.select(selected));
            match selected.and_then(|due| if due.is_empty() { Ok(due) } else { runner.reopen().map(|()| due) }) {
                Ok(due) if due.is_empty() => {}
                Ok(due) => break due,
                Err(error) => drop(report_errors(&[error])),
            }
        };
    }
}

impl Watcher {
    fn run(&mut self, runner: &Runner, scenarios: &[Scenario]) -> Exit {
        for Scenario { path, inputs, .. } in scenarios {
            self.scenarios.insert(path.clone(), Watched { inputs: inputs.clone(), outcomes: vec![] });
        }
        let Ran { outcomes, exit, other_errors } = runner.run(scenarios, Instant::now());
        self.other_errors = Some(other_errors);
        for (path, outcome) in outcomes {
            self.scenarios.entry(path).or_default().outcomes.push(outcome);
        }
        exit
    }

    /// Adds to `changes`, and returns whether there was any.
    fn poll(&self, listed: &Inputs, changes: &mut Changes) -> bool {
        let mut found: Vec<_> = listed.take_changes().into_iter().map(|file| (file, None)).collect();
        for (path, watched) in &self.scenarios {
            found.extend(watched.inputs.take_changes().into_iter().map(|file| (file, Some(path))));
        }
        for (file, reader) in &found {
            changes.entry(file.clone()).or_default().extend(reader.cloned());
        }
        !found.is_empty()
    }

    /// Leaves out the files that would otherwise keep a scenario running for ever.
    fn changes_during_run(&mut self) -> Changes {
        let mut changes = Changes::new();
        self.poll(&Inputs::default(), &mut changes);
        let runs = |file: &PathBuf| (file.clone(), self.restless.get(file).unwrap_or(&0) + 1);
        self.restless = changes.keys().map(runs).collect_map();
        let ignored: Changes = changes.extract_if(.., |file, _| self.restless[file] >= MOST_RESTARTS).collect_map();
        if !ignored.is_empty() {
            console::complain(&format!(
                "warning: {} changed during each of the last runs, perhaps because a scenario writes it; save it \
                 again to rerun",
                names(ignored.keys())
            ));
        }
        changes
    }

    fn forget_outcomes(&mut self, changes: Changes) {
        for path in changes.into_values().flatten() {
            self.scenarios.entry(path).or_default().outcomes.clear();
        }
    }

    /// Forgets the scenarios that are no longer selected, and returns those that have to run.
    fn select(&mut self, mut selected: Vec<Scenario>) -> Vec<Scenario> {
        self.scenarios.retain(|path, _| selected.iter().any(|scenario| scenario.path == *path));
        selected.retain(|scenario| self.scenarios.get(&scenario.path).is_none_or(|known| known.outcomes.is_empty()));
        selected
    }

    /// A rerun that passes must not hide the scenarios that failed before it.
    fn status(&self) -> String {
        let has_failed = |outcome: &Outcome| matches!(outcome.status, Status::Failed | Status::Error);
        let list = |label: &str, counts: &dyn Fn(&[Outcome]) -> bool| {
            let paths = self.scenarios.iter().filter(|(_, watched)| counts(&watched.outcomes)).map(|(path, _)| path);
            Some(names(paths)).filter(|names| !names.is_empty()).map(|names| format!("; {label}: {names}"))
        };
        let failing = list("failing", &|outcomes| outcomes.iter().any(has_failed)).unwrap_or_default();
        let not_run = list("not run", &|outcomes| outcomes.is_empty()).unwrap_or_default();
        format!("watching {} until Ctrl-C{failing}{not_run}", count(self.scenarios.len(), "scenario"))
    }

    fn exit(&self) -> Exit {
        let outcomes: Vec<_> = self.scenarios.values().flat_map(|watched| watched.outcomes.clone()).collect();
        let exit = Exit::for_run(&outcomes, self.scenarios.values().any(|watched| watched.outcomes.is_empty()));
        exit.max(self.other_errors.unwrap_or(exit))
    }
}
