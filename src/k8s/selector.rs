//! Label selectors, as text and as API objects, and node affinity.

use std::fmt;

use serde_json::{Value, json};

use super::{Json, Object, metadata};
use crate::base::{Error, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
struct Requirement {
    key: String,
    /// The API's word: `In`, `NotIn`, `Exists`, `DoesNotExist`, `Gt` or `Lt`.
    operator: String,
    values: Vec<String>,
}

impl Requirement {
    fn new(key: &str, operator: &str, values: Vec<String>) -> Self {
        Self { key: key.into(), operator: operator.into(), values }
    }

    fn parse(text: &str) -> Result<Self> {
        let one = |value: &str| vec![value.trim().to_owned()];
        let comparison = [("!=", "NotIn"), ("==", "In"), ("=", "In"), (">", "Gt"), ("<", "Lt")]
            .into_iter()
            .find_map(|(sign, operator)| Some((text.split_once(sign)?, operator)));
        let requirement = if let Some((head, list)) = text.split_once('(') {
            let values = list.strip_suffix(')').ok_or_else(|| Error::usage("a `(` is not closed"))?;
            let values = values.split(',').flat_map(one).collect();
            match head.split_whitespace().collect::<Vec<_>>()[..] {
                [key, "in"] => Self::new(key, "In", values),
                [key, "notin"] => Self::new(key, "NotIn", values),
                _ => return Err(Error::usage("a list needs `in` or `notin` before it")),
            }
        } else if let Some(((key, value), operator)) = comparison {
            if ["Gt", "Lt"].contains(&operator) && value.trim().parse::<i64>().is_err() {
                return Err(Error::usage("`<` and `>` compare with an integer"));
            }
            Self::new(key.trim(), operator, one(value))
        } else if let Some(key) = text.strip_prefix('!') {
            Self::new(key.trim(), "DoesNotExist", vec![])
        } else {
            Self::new(text, "Exists", vec![])
        };
        metadata::check_key(&requirement.key)?;
        requirement.values.iter().try_for_each(|value| metadata::check_value(value))?;
        Ok(requirement)
    }

    fn matches(&self, labels: &Value) -> bool {
        let value = labels[&self.key].as_str();
        let listed = value.is_some_and(|value| self.values.iter().any(|known| known == value));
        let order = || Some(value?.parse::<i64>().ok()?.cmp(&self.values.first()?.parse().ok()?));
        match &*self.operator {
            "In" => listed,
            "NotIn" => !listed,
            "Exists" => value.is_some(),
            "DoesNotExist" => value.is_none(),
            "Gt" => order().is_some_and(|order| order.is_gt()),
            "Lt" => order().is_some_and(|order| order.is_lt()),
            _ => false,
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (key, values) = (&self.key, self.values.join(","));
        match (&*self.operator, self.values.len()) {
            ("In", 1) => write!(f, "{key}={values}"),
            ("NotIn", 1) => write!(f, "{key}!={values}"),
            ("Exists", _) => write!(f, "{key}"),
            ("DoesNotExist", _) => write!(f, "!{key}"),
            ("Gt", _) => write!(f, "{key}>{values}"),
            ("Lt", _) => write!(f, "{key}<{values}"),
            (operator, _) => write!(f, "{key} {} ({values})", operator.to_lowercase()),
        }
    }
}

/// Requirements that must all hold. The default matches everything.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Selector(Vec<Requirement>);

impl Selector {
    /// Reads kubectl's `-l` syntax.
    pub fn parse(text: &str) -> Result<Self> {
        if text.trim().is_empty() {
            return Ok(Self::default());
        }
        let mut in_list = false;
        let parts = text.split(|c| {
            in_list = c == '(' || (in_list && c != ')');
            c == ',' && !in_list
        });
        let requirements: Result<_> = parts.map(|part| Requirement::parse(part.trim())).collect();
        requirements.map(Self).map_err(|error| error.context(format_args!("bad selector {text:?}")))
    }

    /// From a plain map, such as a `nodeSelector`.
    pub fn from_labels(labels: &Value) -> Self {
        let equals = |(key, value): (&String, &Value)| Requirement::new(key, "In", vec![value.text().into()]);
        Self(labels.entries().map(equals).collect())
    }

    fn from_expressions(expressions: &Value) -> Self {
        let read = |expression: &Value| {
            let values = expression["values"].items().iter().map(|value| value.text().into());
            Requirement::new(expression["key"].text(), expression["operator"].text(), values.collect())
        };
        Self(expressions.items().iter().map(read).collect())
    }

    /// From a LabelSelector. An absent one selects nothing, and gives `None`.
    pub fn from_api(selector: &Value) -> Option<Self> {
        selector.as_object()?;
        let mut all = Self::from_labels(&selector["matchLabels"]);
        all.0.extend(Self::from_expressions(&selector["matchExpressions"]).0);
        Some(all)
    }

    pub fn matches(&self, labels: &Value) -> bool {
        self.0.iter().all(|requirement| requirement.matches(labels))
    }

    /// The requirements that `labels` do not meet.
    pub fn unmet(&self, labels: &Value) -> Vec<String> {
        self.0.iter().filter(|requirement| !requirement.matches(labels)).map(ToString::to_string).collect()
    }
}

/// In kubectl's `-l` syntax.
impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
    }
}

/// Whether a Service, PDB or workload selects `pod`.
pub fn selects(owner: &Object, pod: &Object) -> bool {
    let selector = &owner["spec"]["selector"];
    let selector = if owner["kind"] == "Service" {
        Some(Selector::from_labels(selector)).filter(|selector| !selector.0.is_empty())
    } else {
        Selector::from_api(selector)
    };
    owner.namespace() == pod.namespace() && selector.is_some_and(|selector| selector.matches(pod.labels()))
}

/// Why no term of a NodeSelector matches `node`; `None` if one does or there is no selector.
pub fn unmet_node_terms(required: &Value, node: &Object) -> Option<String> {
    required.as_object()?;
    let fields = json!({ "metadata.name": node.name() });
    let mut alternatives = vec![];
    for term in required["nodeSelectorTerms"].items() {
        let by_label = Selector::from_expressions(&term["matchExpressions"]);
        let by_field = Selector::from_expressions(&term["matchFields"]);
        let unmet = [by_label.unmet(node.labels()), by_field.unmet(&fields)].concat();
        if by_label.0.is_empty() && by_field.0.is_empty() {
            alternatives.push("an empty term".to_owned());
        } else if unmet.is_empty() {
            return None;
        } else {
            alternatives.push(unmet.join(" and "));
        }
    }
    Some(alternatives.join(", or "))
}

/// What of `pod`'s node selector and required affinity `node` does not meet.
pub fn unmet_node_choice(pod: &Object, node: &Object) -> Vec<String> {
    let spec = &pod["spec"];
    let selector = Selector::from_labels(&spec["nodeSelector"]).unmet(node.labels());
    let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let affinity = unmet_node_terms(required, node).map(|terms| format!("node affinity needs {terms}"));
    selector.iter().map(|label| format!("node selector needs {label}")).chain(affinity).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_kubectl() {
        let labels = json!({ "app": "web", "rank": "3" });
        let matches = |text| Selector::parse(text).unwrap().matches(&labels);
        for text in ["", "app", "app=web", "app == web", "tier!=db", "!tier", "app in (db, web),rank>2", "x notin (y)"]
        {
            assert!(matches(text), "{text}");
        }
        for text in ["tier", "app=db", "app!=web", "!app", "app in (db)", "app=web,rank<3", "app="] {
            assert!(!matches(text), "{text}");
        }
    }

    #[test]
    fn refuses_what_kubectl_refuses() {
        for text in ["app in (a", "app of (a)", "a=b,", "a=b c", "=b", "a>b", "app: web"] {
            assert!(Selector::parse(text).is_err(), "{text}");
        }
    }
}
