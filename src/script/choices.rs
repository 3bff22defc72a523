//! Enum-like string properties, for which a comparison with any other string is known to be a mistake.
//!
//! At run time such a string carries its list in Rhai's tag, which follows it through variables and arrays.

use rhai::Dynamic;

use crate::base::{Error, Result};

#[derive(Debug, PartialEq)]
pub struct Choices {
    /// The binding that gives it.
    name: &'static str,
    noun: &'static str,
    words: &'static [&'static str],
    /// The list is not exhaustive, so a word is a mistake only if it differs from a known one just by case.
    is_open: bool,
}

const fn closed(name: &'static str, noun: &'static str, words: &'static [&'static str]) -> Choices {
    Choices { name, noun, words, is_open: false }
}

const fn open(name: &'static str, noun: &'static str, words: &'static [&'static str]) -> Choices {
    Choices { name, noun, words, is_open: true }
}

#[rustfmt::skip]
static ALL: [Choices; 7] = [
    closed("phase", "a pod's phase", &["Pending", "Running", "Succeeded", "Failed", "Unknown"]),
    closed("rollout_state", "a rollout's state", &["complete", "progressing", "stalled"]),
    closed("condition", "a condition's status", &["True", "False", "Unknown"]),
    closed("backend", "the backend", &["local", "kind", "container", "existing", "dry-run"]),
    open("kind", "a kind", &[
        "Node", "Pod", "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "Job", "CronJob", "Service",
        "PodDisruptionBudget", "Namespace", "ConfigMap", "Secret", "PersistentVolumeClaim",
    ]),
    open("reason", "a pod's reason", &[
        "Unschedulable", "SchedulingGated", "ContainerCreating", "PodInitializing", "CrashLoopBackOff", "ErrImagePull",
        "ImagePullBackOff", "ErrImageNeverPull", "CreateContainerConfigError", "Completed", "Error", "OOMKilled",
        "Evicted", "DeadlineExceeded", "Terminated", "NodeShutdown",
    ]),
    open("disruption", "a disruption", &[
        "PreemptionByScheduler", "DeletionByTaintManager", "EvictionByEvictionAPI", "DeletionByPodGC",
        "TerminationByKubelet",
    ]),
];

impl Choices {
    pub fn of(binding: &str) -> Option<&'static Self> {
        ALL.iter().find(|choices| choices.name == binding)
    }

    pub fn check(&self, word: &str) -> Result<()> {
        let meant = self.words.iter().find(|known| known.eq_ignore_ascii_case(word));
        if meant == Some(&word) || (meant.is_none() && self.is_open) {
            return Ok(());
        }
        let error = Error::usage(format!("{} is never {word:?}", self.noun));
        Err(error.suggest(word, meant.map_or(self.words, std::slice::from_ref).iter().copied()))
    }
}

/// Tags the result of `binding` with its list of choices, if it has one.
pub fn marked(binding: &str, mut value: Dynamic) -> Dynamic {
    if let Some(index) = ALL.iter().position(|choices| choices.name == binding) {
        value.set_tag(index as i32 + 1);
    }
    value
}

/// Fails if `value` is marked, and `other` is a word that it could never be.
pub fn check(value: &Dynamic, other: &Dynamic) -> Result<()> {
    let choices = usize::try_from(value.tag()).ok().and_then(|tag| ALL.get(tag.checked_sub(1)?));
    let Some(choices) = choices.filter(|_| other.is_string()) else { return Ok(()) };
    // A method such as `make_lower` changes the string and keeps the tag.
    let is_unchanged = value.is_unit() || choices.words.contains(&&*value.to_string());
    if is_unchanged { choices.check(&other.to_string()) } else { Ok(()) }
}
