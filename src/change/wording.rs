//! A change in words, and as the command that makes it by hand.

use std::fmt;

use serde_json::json;

use super::{Change, Edit};
use crate::{
    base::text::shell_line,
    k8s::{Target, kind::SECRET},
};

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Apply { target, .. } => write!(f, "apply {target}"),
            Self::Edit(subject, edit) => edit.describe(&subject.target, f),
            Self::Delete { subject, .. } => write!(f, "delete {}", subject.target),
            Self::Evict { subject, .. } => write!(f, "evict {}", subject.target),
            Self::Fault { node, fault } => write!(f, "{fault} on node/{node}"),
            Self::Heal { node } => write!(f, "heal node/{node}"),
            Self::AddNode(node) => write!(f, "add node/{}", node.name),
            Self::Simulate(rule) => write!(f, "simulate {} for {}", rule.fate, rule.image),
            Self::Exec { command, .. } => write!(f, "run {}", shell_line(command)),
        }
    }
}

impl Edit {
    fn describe(&self, target: &Target, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Metadata { edit, .. } => write!(f, "{} {target} {edit}", edit.section.verb()),
            Self::Taint { taint, .. } => write!(f, "taint {target} {taint}"),
            Self::Untaint(pattern) => write!(f, "untaint {target} {pattern}"),
            Self::Cordon(true) => write!(f, "cordon {target}"),
            Self::Cordon(false) => write!(f, "uncordon {target}"),
            Self::Patch(..) => write!(f, "patch {target}"),
            Self::Scale(replicas) => write!(f, "scale {target} to {replicas}"),
            Self::SetImage { image, .. } => write!(f, "set the image of {target} to {image}"),
            Self::Restart => write!(f, "restart {target}"),
            Self::RolloutUndo(_) => write!(f, "undo the rollout of {target}"),
        }
    }

    fn kubectl_words(&self, target: &Target) -> Vec<String> {
        let (object, name) = (&*qualified(target), &*target.name);
        let overwriting =
            |words: &[&str], overwrite: bool| owned(&[words, if overwrite { &["--overwrite"] } else { &[] }].concat());
        match self {
            // No argument of a command can hold a NUL; a patch spells it out.
            Self::Metadata { edit, .. } if edit.to_string().contains('\0') => {
                let patch = json!({ "metadata": { edit.section.field(): { &edit.key: edit.value } } });
                owned(&["patch", object, "--type", "merge", "--patch", &patch.to_string()])
            }
            Self::Metadata { edit, overwrite } => {
                overwriting(&[edit.section.verb(), object, &edit.to_string()], *overwrite)
            }
            Self::Taint { taint, overwrite } => overwriting(&["taint", "node", name, &taint.to_string()], *overwrite),
            Self::Untaint(pattern) => owned(&["taint", "node", name, &format!("{pattern}-")]),
            Self::Cordon(cordoned) => owned(&[if *cordoned { "cordon" } else { "uncordon" }, name]),
            Self::Patch(style, patch) => {
                let patch =
                    if target.kind == SECRET { crate::event::secrets::HIDDEN.into() } else { patch.to_string() };
                owned(&["patch", object, "--type", &style.to_string(), "--patch", &patch])
            }
            Self::Scale(replicas) => owned(&["scale", object, &format!("--replicas={replicas}")]),
            Self::SetImage { container, image } => owned(&["set", "image", object, &format!("{container}={image}")]),
            Self::Restart => owned(&["rollout", "restart", object]),
            Self::RolloutUndo(0) => owned(&["rollout", "undo", object]),
            Self::RolloutUndo(revision) => owned(&["rollout", "undo", object, &format!("--to-revision={revision}")]),
        }
    }
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().map(|word| (*word).to_owned()).collect()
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

impl Change {
    /// For a shell whose default namespace is `home`. kubectl has none for a fault.
    pub fn command(&self, home: &str) -> Option<String> {
        let words = match self {
            Self::Apply { file, .. } => {
                owned(&["apply", "--server-side", "--force-conflicts", "--filename", file.as_deref()?])
            }
            Self::Edit(subject, edit) => edit.kubectl_words(&subject.target),
            Self::Delete { subject, grace_seconds } => {
                let mut words = owned(&["delete", &qualified(&subject.target), "--wait=false"]);
                words.extend(grace_seconds.map(|seconds| format!("--grace-period={seconds}")));
                words.extend((*grace_seconds == Some(0)).then(|| "--force".to_owned()));
                words
            }
            Self::Evict { subject, grace_seconds } => return Some(eviction(&subject.target, *grace_seconds)),
            Self::Exec { command, .. } => return Some(shell_line(command)),
            _ => return None,
        };
        Some(kubectl(self.target()?, home, &words))
    }
}

/// kubectl has no verb for one eviction.
fn eviction(pod: &Target, grace_seconds: Option<i64>) -> String {
    let mut body = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod.name } });
    if let Some(seconds) = grace_seconds {
        body["deleteOptions"] = json!({ "gracePeriodSeconds": seconds });
    }
    let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", pod.namespace, pod.name);
    format!(
        "{} | {}",
        shell_line(&["echo", &body.to_string()]),
        shell_line(&["kubectl", "create", "--raw", &path, "-f", "-"])
    )
}
