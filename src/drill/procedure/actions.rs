//! Changes, as what a person does to make them.

use std::path::{Component, Path, PathBuf};

use serde_json::Value;

use super::Recorder;
use crate::{
    base::{Result, duration, text::shell_line},
    change::{Change, Edit, Effect, Undo},
    drill::{DrainOptions, Drill, Handle},
    event::{
        procedure::{Act, Instruction, Means, SECRET_GAP},
        secrets::without_secrets,
    },
    k8s::{
        Json,
        kind::{NODE, POD},
        taint::NO_EXECUTE,
    },
    sim::failure::Fault,
};

const EVICTIONS: &str = "Evicted pods are replaced, not brought back. What they held in memory or in an emptyDir is \
                         lost, and nothing moves the new pods to where the old ones were.";

fn cause(node: &str, fault: Fault) -> String {
    match fault {
        Fault::Partition => format!("cut {node} off from the network, and leave it running"),
        Fault::StopKubelet => format!("stop the kubelet on {node}"),
        Fault::PowerOff => format!("switch {node} off, without a shutdown"),
        Fault::Pressure(pressure) => {
            format!("put {node} under {} pressure, until its kubelet reports it", pressure)
        }
        Fault::ReportNotReady => {
            format!("make the kubelet on {node} report NotReady, as by stopping the container runtime")
        }
    }
}

pub(super) fn cure(node: &str, fault: Fault) -> String {
    match fault {
        Fault::Partition => format!("reconnect {node} to the network"),
        Fault::StopKubelet => format!("start the kubelet on {node}"),
        Fault::PowerOff => format!("switch {node} on"),
        Fault::Pressure(pressure) => format!("relieve the {} pressure on {node}", pressure),
        Fault::ReportNotReady => format!("repair what makes the kubelet on {node} report NotReady"),
    }
}

fn drain(node: &str, options: &DrainOptions) -> String {
    let mut words: Vec<String> = ["kubectl", "drain", node].map(Into::into).into();
    let (skip, selector) = (options.skip_wait_for_delete_timeout.as_secs(), options.pod_selector.to_string());
    let flags = [
        options.ignore_daemonsets.then(|| "--ignore-daemonsets".into()),
        options.delete_emptydir_data.then(|| "--delete-emptydir-data".into()),
        options.force.then(|| "--force".into()),
        options.disable_eviction.then(|| "--disable-eviction".into()),
        options.grace_seconds.map(|seconds| format!("--grace-period={seconds}")),
        (skip > 0).then(|| format!("--skip-wait-for-delete-timeout={skip}")),
        (!selector.is_empty()).then(|| format!("--pod-selector={selector}")),
        (!options.timeout.is_zero()).then(|| format!("--timeout={}", duration::format(options.timeout))),
    ];
    words.extend(flags.into_iter().flatten());
    shell_line(&words)
}

/// The object to print. A Secret's values are left for the reader to fill in.
fn with_gaps(object: &Value) -> Value {
    let mut object = without_secrets(object.clone());
    if object["kind"] == "Secret" {
        let maps: Vec<Value> = ["data", "stringData"].iter().filter_map(|field| object.remove_key(field)).collect();
        maps.iter().flat_map(Json::entries).for_each(|(key, _)| object["data"][key] = SECRET_GAP.into());
    }
    object
}

/// Without `.`, and without `..` where it can be resolved; with forward slashes.
fn tidy(path: &Path) -> String {
    let mut tidy = PathBuf::new();
    for part in path.components().filter(|part| *part != Component::CurDir) {
        if part == Component::ParentDir && tidy.file_name().is_some() {
            tidy.pop();
        } else {
            tidy.push(part);
        }
    }
    tidy.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
}

impl Recorder<'_> {
    /// A path that starts at the script, as seen from where the script's own path starts.
    fn beside_script(&self, path: &Path) -> String {
        tidy(&Path::new(self.drill.settings().snapshots.source()).with_file_name("").join(path))
    }

    /// `exec` runs in the script's folder, with the scenario's namespace as the default.
    pub(super) fn program(&self, words: &[String]) -> String {
        let mut words = words.to_vec();
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        let names_one = |word: &String| word.starts_with("-n") || word.starts_with("--namespace");
        let is_client = words.first().is_some_and(|program| ["kubectl", "helm"].contains(&&**program));
        if is_client && !words[..end].iter().any(names_one) {
            words.splice(end..end, ["--namespace".to_owned(), self.live.namespace.clone()]);
        }
        let names_a_file = |word: &String| {
            let path = word.rsplit('=').next().unwrap_or_default();
            !path.is_empty() && self.drill.settings().folder.join(path).exists()
        };
        let line = self.drill.secrets().hidden(&shell_line(&words));
        match self.beside_script(Path::new("")) {
            folder if folder.is_empty() || (is_client && !words.iter().any(names_a_file)) => line,
            folder => format!("({} && {line})", shell_line(&["cd", &folder])),
        }
    }

    fn means(&self, change: &Change) -> Means {
        match change {
            Change::Apply { object, file, .. } => {
                let folder = &self.drill.settings().folder;
                let within = |file: &Path| {
                    let prefixes = [folder.as_path(), folder.strip_prefix(".").unwrap_or(folder)];
                    self.beside_script(
                        prefixes.iter().find_map(|prefix| file.strip_prefix(prefix).ok()).unwrap_or(file),
                    )
                };
                Means::Apply { object: with_gaps(object), file: file.as_deref().map(Path::new).map(within) }
            }
            Change::Fault { node, fault } => Means::ByHand(cause(node, *fault)),
            Change::Heal { node } => {
                let cures = self.open_faults(node).into_iter().map(|fault| cure(node, fault)).collect::<Vec<_>>();
                Means::ByHand(if cures.is_empty() { format!("see that {node} is sound") } else { cures.join(", and ") })
            }
            Change::AddNode(node) => {
                Means::ByHand(format!("add a node to the pool {}, and wait until it has joined", node.pool))
            }
            Change::Exec { command, .. } => Means::Command(self.program(command)),
            other => Means::Command(other.command("").unwrap_or_default()),
        }
    }

    fn action(&self, change: &Change) -> Instruction {
        let (means, mut description) = (self.means(change), change.to_string());

        let lasting = match (change, &means) {
            (Change::Exec { undo, .. }, Means::Command(line)) => {
                description = format!("run {line}");
                undo.is_none().then(|| "The scenario gives no command that undoes the program it runs.".into())
            }
            (Change::Delete { subject, .. } | Change::Evict { subject, .. }, _) if subject.target.kind == POD => {
                Some(format!("{} is gone. A controller may replace it.", subject.target))
            }
            (Change::Delete { subject, .. }, _) if subject.target.kind == NODE => Some(format!(
                "{} is gone once it has been deleted. A node that was added in its place stays.",
                subject.target
            )),
            (Change::Delete { subject, .. }, _) => Some(format!("{} is gone, with whatever it owned.", subject.target)),
            (Change::Edit(_, Edit::Taint { taint, .. }), _) if taint.effect == NO_EXECUTE => Some(EVICTIONS.into()),
            (Change::Fault { .. }, _) => Some(EVICTIONS.into()),
            _ => None,
        };
        let node = match change {
            Change::Fault { node, .. } | Change::Heal { node } => Some(NODE.named("", node)),
            _ => None,
        };
        Instruction { target: change.target().cloned().or(node), lasting, ..Instruction::new(description, means) }
    }

    /// Adds the entry, and returns its place.
    pub(super) fn perform(&mut self, action: Instruction) -> usize {
        match &action.means {
            Means::Apply { object, .. } => self.need_names_in(&object.to_string()),
            other => self.need_names_in(other.text().unwrap_or_default()),
        }
        self.add(Act::Do(Instruction { is_setup: action.is_setup || self.notes.in_setup, ..action }.into()));
        self.notes.entries.len() - 1
    }

    fn refuse(&mut self, entry: usize, words: &str) {
        if let Act::Do(action) = &mut self.notes.entries[entry].act {
            action.refusal = Some(words.into());
        }
    }

    /// `position` was the journal's before the change.
    fn changed(&mut self, change: &Change, result: &Result<Effect>, position: u64) {
        let recorded = self.live.journal.lock().since(position);
        let refusal = match result {
            Ok(Effect { eviction: Some(answer), .. }) if !answer.evicted => {
                Some(if answer.status == 429 { "TooManyRequests" } else { "" })
            }
            Ok(Effect { output: Some(output), .. }) if output.code != 0 => Some(""),
            Ok(_) => None,
            Err(_) => Some(""),
        };
        let entry = match (change, self.notes.umbrella) {
            (Change::Simulate(rule), _) => {
                return self.add(Act::Assume(format!("containers of {} end up as {}", rule.image, rule.fate)));
            }
            (_, Some(_)) if refusal.is_some() => return,
            (_, Some(entry)) => {
                self.add(Act::Detail(change.to_string()));
                entry
            }
            (_, None) => {
                if let Change::AddNode(node) = change {
                    self.notes.cast.expect(self.drill.follow_name(NODE.named("", &node.name)));
                    self.notes.cast.added.insert(node.name.clone(), self.notes.entries.len());
                }
                let action = self.action(change);
                self.perform(Instruction {
                    creates: recorded.iter().any(|(_, undo)| matches!(undo, Undo::Remove(..))),
                    lasting: action.lasting.filter(|_| refusal.is_none() || !recorded.is_empty()),
                    refusal: refusal.map(Into::into),
                    ..action
                })
            }
        };
        self.owe(entry, change, recorded);
    }
}

impl Drill {
    /// Takes down a change, made or refused, and passes on what came of it.
    pub(in crate::drill) fn transcribed(
        &self,
        change: &Change,
        make: impl FnOnce() -> Result<Effect>,
    ) -> Result<Effect> {
        let position = self.live()?.journal.lock().position();
        let result = make();
        self.transcribe(|recorder| recorder.changed(change, &result, position));
        result
    }

    /// Whatever `body` changes is part of one `kubectl drain`. It returns whether that emptied the node.
    pub(in crate::drill) fn as_one_drain(
        &self,
        node: &Handle,
        options: &DrainOptions,
        body: impl FnOnce() -> Result<bool>,
    ) -> Result<()> {
        let name = node.name();
        let entry = self.transcribe(|recorder| {
            let entry = recorder.perform(Instruction {
                target: Some(node.target.clone()),
                lasting: Some(EVICTIONS.into()),
                ..Instruction::new(format!("drain {node}"), Means::Command(drain(name, options)))
            });
            *recorder.notes.umbrella.insert(entry)
        });
        let emptied = body();
        self.transcribe(|recorder| {
            recorder.notes.umbrella = None;
            entry.filter(|_| !matches!(emptied, Ok(true))).into_iter().for_each(|entry| recorder.refuse(entry, ""));
        });
        emptied.map(drop)
    }

    /// The place of the next entry.
    pub(in crate::drill) fn next_entry(&self) -> usize {
        self.notes().lock().entries.len()
    }

    /// An `assert_fails` that began at the entry `start` got the failure that it wanted.
    pub(in crate::drill) fn note_expected_failure(&self, start: usize, words: &str) {
        self.transcribe(|recorder| {
            let failed = |entry: &usize| {
                matches!(&recorder.notes.entries[*entry].act, Act::Do(action) if action.refusal.as_deref() == Some(""))
            };
            if let Some(entry) = (start..recorder.notes.entries.len()).rfind(failed) {
                recorder.refuse(entry, words);
            }
        });
    }
}
