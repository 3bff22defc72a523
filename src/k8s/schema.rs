//! A kind's OpenAPI schema: which fields its objects can have.

use std::sync::Arc;

use serde_json::Value;

use super::{Json, Kind};
use crate::base::{Error, Result};

/// One step into an object.
#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Field(String),
    /// An item of a list, or any value of a map.
    Any,
    /// Any number of steps.
    Descend,
}

pub struct Schema {
    /// The `components.schemas` of the kind's group and version.
    definitions: Arc<Value>,
    name: String,
    kind: Kind,
}

/// What follows from taking a step.
enum Found<'a> {
    /// The schemas of what it can lead to.
    These(Vec<&'a Value>),
    /// The schema allows any field there.
    Anything,
}

impl Schema {
    pub fn find(definitions: Arc<Value>, kind: &Kind) -> Option<Self> {
        let is_it = |declared: &Value| declared["kind"] == *kind.name && declared["group"] == *kind.group;
        let (name, _) = definitions
            .entries()
            .find(|(_, definition)| definition["x-kubernetes-group-version-kind"].items().iter().any(is_it))?;
        Some(Self { name: name.clone(), definitions, kind: kind.clone() })
    }

    /// Kubernetes wraps a reference in `allOf` to give it a description.
    fn resolved<'a>(&'a self, schema: &'a Value) -> &'a Value {
        let reference = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str());
        reference.and_then(|path| path.rsplit('/').next()).map_or(schema, |name| &self.definitions[name])
    }

    fn children<'a>(&'a self, schema: &'a Value) -> impl Iterator<Item = &'a Value> {
        let fields = schema["properties"].entries().map(|(_, field)| field);
        let all = fields.chain([&schema["items"], &schema["additionalProperties"]]);
        all.filter(|child| child.is_object()).map(|child| self.resolved(child))
    }

    fn take<'a>(&'a self, schemas: &[&'a Value], step: &Step) -> Found<'a> {
        let mut found: Vec<&Value> = vec![];
        for &schema in schemas {
            let keeps_unknown = schema["x-kubernetes-preserve-unknown-fields"].is_true()
                || schema["additionalProperties"].is_true()
                || (schema["type"] == "object" && self.children(schema).next().is_none());
            let field = |name: &String| [&schema["properties"][name], &schema["additionalProperties"]];
            match step {
                _ if keeps_unknown => return Found::Anything,
                Step::Field(name) => {
                    found.extend(
                        field(name).into_iter().find(|schema| schema.is_object()).map(|schema| self.resolved(schema)),
                    );
                }
                Step::Any => found.extend(self.children(schema)),
                // Labels take any key, so no name can be ruled out at every depth.
                Step::Descend => return Found::Anything,
            }
        }
        Found::These(found)
    }

    /// Fails at the first field of `path` that the schema does not have.
    pub fn check(&self, path: &[Step]) -> Result<()> {
        let mut schemas = vec![&self.definitions[&self.name]];
        for (index, step) in path.iter().enumerate() {
            let Found::These(next) = self.take(&schemas, step) else { return Ok(()) };
            if next.is_empty() {
                let error = Error::usage(format!("a {} has no field {}", self.kind.name, spell(&path[..=index])));
                let known = schemas.iter().flat_map(|schema| schema["properties"].entries()).map(|(name, _)| &**name);
                return Err(match step {
                    Step::Field(_) if schemas.iter().any(|schema| schema["type"] == "array") => {
                        error.help(format!("{} is a list: choose an item first", spell(&path[..index])))
                    }
                    Step::Field(name) => error.suggest(name, known),
                    _ => error,
                });
            }
            schemas = next;
        }
        Ok(())
    }

    /// The CEL rules that use `oldSelf` and apply to `path`: the field's own, and its ancestors' that mention it.
    pub fn transition_rules(&self, path: &[Step]) -> Vec<&str> {
        let (mut schemas, mut found) = (vec![&self.definitions[&self.name]], vec![]);
        for depth in 0..=path.len() {
            let below = path[depth..]
                .iter()
                .rev()
                .find_map(|step| if let Step::Field(name) = step { Some(name) } else { None });
            let rules = schemas.iter().flat_map(|schema| schema["x-kubernetes-validations"].items());
            let rules = rules.map(|rule| rule["rule"].text()).filter(|rule| rule.contains("oldSelf"));
            found.extend(rules.filter(|rule| below.is_none_or(|name| rule.contains(name))));
            match path.get(depth).map(|step| self.take(&schemas, step)) {
                Some(Found::These(next)) => schemas = next,
                _ => break,
            }
        }
        found
    }
}

fn spell(path: &[Step]) -> String {
    let word = |step: &Step| if let Step::Field(name) = step { format!(".{name}") } else { "[*]".into() };
    path.iter().map(word).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::{jsonpath, kind::POD};

    fn schema() -> Schema {
        let definitions = json!({
            "Pod": {
                "x-kubernetes-group-version-kind": [{ "group": "", "kind": "Pod" }],
                "properties": { "spec": { "allOf": [{ "$ref": "#/components/schemas/Spec" }] } },
            },
            "Spec": { "type": "object", "properties": {
                "size": { "type": "integer", "x-kubernetes-validations": [{ "rule": "self >= oldSelf" }, { "rule": "self > 0" }] },
                "labels": { "type": "object", "additionalProperties": { "type": "string" } },
                "free": { "type": "object", "x-kubernetes-preserve-unknown-fields": true },
                "ports": { "type": "array", "items": { "type": "object", "properties": { "name": { "type": "string" } } } },
            } },
        });
        Schema::find(definitions.into(), &POD).unwrap()
    }

    #[test]
    fn a_path_is_refused_at_its_first_unknown_field() {
        let check = |path| jsonpath::fields(path).unwrap().iter().try_for_each(|steps| schema().check(steps));
        for path in [".spec.size", ".spec.labels.a", ".spec.free.a.b", ".spec.ports[?(@.name=='a')].name", "..x"] {
            assert!(check(path).is_ok(), "{path}");
        }
        for (path, field) in [
            (".spec.sise.x", ".spec.sise"),
            (".spec.labels.a.b", ".spec.labels.a.b"),
            (".spec.ports.name", ".spec.ports.name"),
            (".spec.size[0]", ".spec.size[*]"),
            (".spec.ports[?(@.nmae=='a')]", ".spec.ports[*].nmae"),
            (".spec['size','sise']", ".spec.sise"),
        ] {
            assert_eq!(check(path).unwrap_err().message, format!("a Pod has no field {field}"));
        }
    }

    #[test]
    fn only_rules_about_the_old_value_are_transition_rules() {
        let path = |name: &str| [Step::Field("spec".into()), Step::Field(name.into())];
        assert_eq!(schema().transition_rules(&path("size")), ["self >= oldSelf"]);
        assert!(schema().transition_rules(&path("labels")).is_empty());
    }
}
