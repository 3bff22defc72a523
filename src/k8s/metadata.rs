//! Label and annotation edits in kubectl's spelling, and the API's rules for names.

use std::fmt;

use crate::base::{Error, Result};

pub const ZONE_LABEL: &str = "topology.kubernetes.io/zone";
pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";
pub const CONTROL_PLANE_LABEL: &str = "node-role.kubernetes.io/control-plane";
/// Each of these marks a node as part of the control plane, in kubeadm, RKE, k3s or MicroK8s.
pub const CONTROL_PLANE_LABELS: [&str; 5] = [
    CONTROL_PLANE_LABEL,
    "node-role.kubernetes.io/master",
    "node-role.kubernetes.io/controlplane",
    "node-role.kubernetes.io/etcd",
    "node.kubernetes.io/microk8s-controlplane",
];
/// Identifies our latest write to an object on a shared cluster, to tell whether that write was applied. It is a label
/// because a Deployment's annotations would be copied to its ReplicaSets permanently.
pub const STAMP_LABEL: &str = "kubedrill/change";
/// On a captured pod whose controller the twin does not run: that controller's kind.
pub const CAPTURED_CONTROLLER: &str = "kubedrill/captured-controller";
pub const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Section {
    Labels,
    Annotations,
}

impl Section {
    pub fn field(self) -> &'static str {
        match self {
            Self::Labels => "labels",
            Self::Annotations => "annotations",
        }
    }

    pub fn verb(self) -> &'static str {
        match self {
            Self::Labels => "label",
            Self::Annotations => "annotate",
        }
    }
}

/// `key=value`, or `key-` to remove.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MetadataEdit {
    pub section: Section,
    pub key: String,
    pub value: Option<String>,
}

impl MetadataEdit {
    pub fn parse(section: Section, spec: &str) -> Result<Self> {
        let invalid = |error: Error| error.context(format_args!("cannot {} with {spec:?}", section.verb()));
        let (key, value) = match (spec.split_once('='), spec.strip_suffix('-')) {
            (Some((key, value)), _) => (key, Some(value)),
            (None, Some(key)) => (key, None),
            (None, None) => {
                let error = Error::usage("it neither sets nor removes a key");
                return Err(invalid(error.help(r#"write "key=value" to set, "key-" to remove"#)));
            }
        };
        match section {
            Section::Labels => check_key(key).and_then(|()| check_value(value.unwrap_or_default())),
            // The API server ignores case when it validates annotation keys.
            Section::Annotations => check_key(&key.to_lowercase()),
        }
        .map_err(invalid)?;
        Ok(Self { section, key: key.into(), value: value.map(Into::into) })
    }
}

impl fmt::Display for MetadataEdit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.value {
            Some(value) => write!(f, "{}={value}", self.key),
            None => write!(f, "{}-", self.key),
        }
    }
}

fn is_word(text: &str, at_ends: fn(&u8) -> bool, inside: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(at_ends)
        && bytes.last().is_some_and(at_ends)
        && bytes.iter().all(|byte| at_ends(byte) || inside.contains(byte))
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, u8::is_ascii_alphanumeric, b"-_.")
}

/// Lower-case letters and digits, with dashes inside.
pub fn is_dns_word(text: &str) -> bool {
    is_word(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

const NAME_RULE: &str = "at most 63 letters, digits, `-`, `_` and `.`, starting and ending with a letter or digit";

/// The rule for label, annotation and taint keys.
pub fn check_key(key: &str) -> Result<()> {
    let valid = match key.split_once('/') {
        Some((prefix, name)) => prefix.len() <= 253 && prefix.split('.').all(is_dns_word) && is_name(name),
        None => is_name(key),
    };
    if valid {
        return Ok(());
    }
    Err(Error::usage(format!("{key:?} is not a valid key"))
        .help(format!("a key is an optional `domain/`, then {NAME_RULE}")))
}

/// The rule for label and taint values.
pub fn check_value(value: &str) -> Result<()> {
    if value.is_empty() || is_name(value) {
        return Ok(());
    }
    Err(Error::usage(format!("{value:?} is not a valid value")).help(format!("a value is {NAME_RULE}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_annotations_take_free_text() {
        let edit = MetadataEdit::parse(Section::Annotations, "a/b=x=y z-").unwrap();
        assert_eq!((&*edit.key, edit.value.as_deref()), ("a/b", Some("x=y z-")));
        for spec in ["a=x=y", "a=x-", "a", "=x", "-", "A.com/b=c", "a/b/c=d"] {
            assert!(MetadataEdit::parse(Section::Labels, spec).is_err(), "{spec}");
        }
    }

    #[test]
    fn empty_differs_from_removed() {
        let value = |spec| MetadataEdit::parse(Section::Labels, spec).unwrap().value;
        assert_eq!((value("a="), value("a-")), (Some(String::new()), None));
    }
}
