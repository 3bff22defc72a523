//! A change in words, and how a person makes it.

use std::fmt;

use crate::{base::text::shell_line, k8s::Target};

pub enum ByHand {
    /// The arguments of kubectl, less the namespace.
    Kubectl(Vec<String>),
    Shell(String),
    /// For what kubectl cannot do.
    Instruction(String),
    Nothing,
}

impl ByHand {
    pub fn kubectl(words: &[&str]) -> Self {
        Self::Kubectl(words.iter().map(|word| (*word).to_owned()).collect())
    }

    /// Adds kubectl's flags that apply.
    pub fn with(mut self, flags: impl IntoIterator<Item = Option<String>>) -> Self {
        if let Self::Kubectl(words) = &mut self {
            words.extend(flags.into_iter().flatten());
        }
        self
    }
}

pub struct Wording {
    /// What it does to its object: `taint`.
    pub verb: String,
    /// `taint node/worker-1 gpu:NoSchedule`.
    pub description: String,
    pub by_hand: ByHand,
    /// What no rollback takes back, in sentences.
    pub lasting: Option<String>,
}

impl Wording {
    /// Described as the verb, then the object.
    pub fn new(verb: &str, object: impl fmt::Display, by_hand: ByHand) -> Self {
        Self { verb: verb.into(), description: format!("{verb} {object}"), by_hand, lasting: None }
    }

    pub fn lasting(self, text: impl Into<String>) -> Self {
        Self { lasting: Some(text.into()), ..self }
    }
}

/// With the group, where another group could have a kind of that name.
pub fn qualified(target: &Target) -> String {
    if target.kind.group.contains('.') {
        format!("{}.{}/{}", target.kind, target.kind.group, target.name)
    } else {
        target.to_string()
    }
}

/// A kubectl command about `target`, for a shell whose default namespace is `home`.
pub fn kubectl<S: AsRef<str>>(target: &Target, home: &str, words: &[S]) -> String {
    let elsewhere = !["", home].contains(&&*target.namespace);
    let start: &[&str] = if elsewhere { &["kubectl", "--namespace", &target.namespace] } else { &["kubectl"] };
    format!("{} {}", shell_line(start), shell_line(words))
}
