//! Taints in kubectl's spelling, and which tolerations match them.

use std::fmt;

use serde_json::{Value, json};

use super::{Json, Object, metadata};
use crate::base::{Error, Order, Result};

pub const NO_SCHEDULE: &str = "NoSchedule";
pub const PREFER_NO_SCHEDULE: &str = "PreferNoSchedule";
pub const NO_EXECUTE: &str = "NoExecute";
const EFFECTS: [&str; 3] = [NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE];

const CONDITION_PREFIX: &str = "node.kubernetes.io/";
/// The taints that the node controller adds and removes itself, each with the call that causes it.
const CONDITION_TAINTS: [(&str, &str); 6] = [
    ("unreachable", "partition()"),
    ("not-ready", "report_not_ready()"),
    ("memory-pressure", r#"pressure("memory")"#),
    ("disk-pressure", r#"pressure("disk")"#),
    ("pid-pressure", r#"pressure("pid")"#),
    ("unschedulable", "cordon()"),
];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl Taint {
    /// Reads `key=value:Effect` or `key:Effect`.
    pub fn parse(spec: &str) -> Result<Self> {
        let TaintPattern { key, value, effect } = TaintPattern::parse(spec)?;
        let effect = effect.ok_or_else(|| {
            Error::usage(format!("the taint {spec:?} has no effect")).help(format!(
                "write {:?}; the effects are {}",
                format!("{spec}:NoSchedule"),
                EFFECTS.join(", ")
            ))
        })?;
        Ok(Self { key, value: value.unwrap_or_default(), effect })
    }

    pub fn from_json(taint: &Value) -> Self {
        let field = |name| taint[name].text().to_owned();
        Self { key: field("key"), value: field("value"), effect: field("effect") }
    }

    pub fn to_json(&self) -> Value {
        let mut taint = json!({ "key": self.key, "effect": self.effect });
        if !self.value.is_empty() {
            taint["value"] = json!(self.value);
        }
        taint
    }

    /// A node's taints, sorted.
    pub fn all_on(node: &Object) -> Vec<Self> {
        let mut taints: Vec<_> = node["spec"]["taints"].items().iter().map(Self::from_json).collect();
        taints.order();
        taints
    }

    /// A node's taints, except those that the node controller manages.
    pub fn own_on(node: &Object) -> Vec<Self> {
        Self::all_on(node).into_iter().filter(|taint| taint.caused_by().is_none()).collect()
    }

    /// `key:Effect`: a node has at most one taint with it.
    pub fn identity(&self) -> String {
        format!("{}:{}", self.key, self.effect)
    }

    /// For a taint that the node controller owns, the script call that brings it about.
    pub fn caused_by(&self) -> Option<&'static str> {
        let name = self.key.strip_prefix(CONDITION_PREFIX)?;
        CONDITION_TAINTS.iter().find(|(known, _)| *known == name).map(|(_, call)| *call)
    }

    /// Whether it is one of the two that the node controller puts on a node that is not Ready.
    pub fn marks_unready(&self) -> bool {
        matches!(self.key.strip_prefix(CONDITION_PREFIX), Some("not-ready" | "unreachable"))
    }

    /// One of the node controller's NoSchedule taints, by the last part of its key.
    pub fn for_condition(name: &str) -> Self {
        Self { key: format!("{CONDITION_PREFIX}{name}"), value: String::new(), effect: NO_SCHEDULE.into() }
    }

    /// Every taint that the node controller can put on a node.
    pub fn of_node_controller() -> impl Iterator<Item = Self> {
        let lasting = CONDITION_TAINTS.map(|(name, _)| Self::for_condition(name));
        let evicting = lasting.clone().into_iter().filter(Self::marks_unready);
        lasting.into_iter().chain(evicting.map(|taint| Self { effect: NO_EXECUTE.into(), ..taint }))
    }

    pub fn is_tolerated_by(&self, pod: &Object) -> bool {
        self.toleration_in(pod).is_some()
    }

    /// Whether it removes `pod` from its node, now or when a toleration runs out.
    pub fn evicts(&self, pod: &Object) -> bool {
        self.effect == NO_EXECUTE
            && self.toleration_in(pod).is_none_or(|toleration| !toleration["tolerationSeconds"].is_null())
    }

    /// The first that matches, which is the only one that Kubernetes heeds.
    /// For how long `pod` tolerates it, if there is a limit.
    pub fn tolerated_for(&self, pod: &Object) -> Option<std::time::Duration> {
        self.toleration_in(pod)?["tolerationSeconds"].as_u64().map(std::time::Duration::from_secs)
    }

    fn toleration_in<'a>(&self, pod: &'a Object) -> Option<&'a Value> {
        pod["spec"]["tolerations"].items().iter().find(|toleration| {
            let matches = |field, wanted: &str| [wanted, ""].contains(&toleration[field].text());
            matches("effect", &self.effect)
                && matches("key", &self.key)
                && match toleration["operator"].text() {
                    "Exists" => true,
                    "" | "Equal" => toleration["value"].text() == self.value,
                    _ => false,
                }
        })
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.value {
            "" => write!(f, "{}:{}", self.key, self.effect),
            value => write!(f, "{}={value}:{}", self.key, self.effect),
        }
    }
}

/// `key[=value][:Effect]`, where a part left out matches anything.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TaintPattern {
    key: String,
    value: Option<String>,
    effect: Option<String>,
}

impl TaintPattern {
    pub fn parse(spec: &str) -> Result<Self> {
        let invalid = |error: Error| error.context(format_args!("bad taint {spec:?}"));
        let (pair, effect) = spec.split_once(':').map_or((spec, None), |(pair, effect)| (pair, Some(effect)));
        let (key, value) = pair.split_once('=').map_or((pair, None), |(key, value)| (key, Some(value)));
        if let Some(effect) = effect.filter(|effect| !EFFECTS.contains(effect)) {
            return Err(invalid(Error::usage(format!("{effect:?} is not an effect")).suggest(effect, EFFECTS)));
        }
        metadata::check_key(key).map_err(invalid)?;
        metadata::check_value(value.unwrap_or_default()).map_err(invalid)?;
        Ok(Self { key: key.into(), value: value.map(Into::into), effect: effect.map(Into::into) })
    }

    /// Reads what to remove. As in kubectl, a value needs an effect and is then ignored.
    pub fn parse_removal(spec: &str) -> Result<Self> {
        let pattern = Self::parse(spec.strip_suffix('-').unwrap_or(spec))?;
        if pattern.value.is_some() && pattern.effect.is_none() {
            return Err(Error::usage(format!("bad taint {spec:?}: a value needs an effect"))
                .help(r#"remove a taint by "key" or by "key:Effect""#));
        }
        Ok(Self { value: None, ..pattern })
    }

    pub fn matches(&self, taint: &Taint) -> bool {
        self.key == taint.key
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.effect.as_ref().is_none_or(|effect| *effect == taint.effect)
    }
}

impl fmt::Display for TaintPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key)?;
        if let Some(value) = &self.value {
            write!(f, "={value}")?;
        }
        self.effect.as_ref().map_or(Ok(()), |effect| write!(f, ":{effect}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn specs_read_back_as_written() {
        for spec in ["a:NoSchedule", "example.com/a=b:NoExecute", "a=b:PreferNoSchedule"] {
            assert_eq!(Taint::parse(spec).unwrap().to_string(), spec);
        }
        for spec in ["a", "a=b", "a:noschedule", ":NoSchedule", "a=b=c:NoSchedule", "a b:NoExecute", "a:"] {
            assert!(Taint::parse(spec).is_err(), "{spec}");
        }
    }

    #[test]
    fn a_lookup_heeds_the_value_and_a_removal_does_not() {
        let taint = Taint::parse("a=b:NoSchedule").unwrap();
        assert!(!TaintPattern::parse("a=c:NoSchedule").unwrap().matches(&taint));
        assert!(TaintPattern::parse_removal("a=c:NoSchedule-").unwrap().matches(&taint));
        assert!(TaintPattern::parse("a").unwrap().matches(&taint));
        assert!(!TaintPattern::parse("a:NoExecute").unwrap().matches(&taint));
        assert!(TaintPattern::parse_removal("a=b-").is_err());
    }
}
