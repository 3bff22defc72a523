//! Differences between two versions of an object, field by field, and how to reverse them.

use std::{collections::BTreeSet, fmt};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Json,
    metadata::STAMP_LABEL,
    revert::{Reverted, revert},
    rollout,
    taint::Taint,
};

/// One step into an object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Segment {
    Key(String),
    /// The item of a list that has this `name`.
    Named(String),
    /// The taint with this `key:Effect`.
    Taint(String),
}

/// A field's value before and after. Null means absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FieldEdit {
    pub path: Vec<Segment>,
    pub before: Value,
    pub after: Value,
}

/// Fields maintained by the API server or its controllers, which a diff ignores.
fn is_bookkeeping(path: &[Segment]) -> bool {
    match path {
        [Segment::Key(top)] => ["status", "apiVersion", "kind"].contains(&&**top),
        [Segment::Key(top), Segment::Key(key)] if top == "metadata" => {
            !["labels", "annotations", "finalizers", "ownerReferences"].contains(&&**key)
        }
        [Segment::Key(top), _, Segment::Key(key)] if top == "metadata" => {
            [rollout::REVISION, "deprecated.daemonset.template.generation"].contains(&&**key)
        }
        _ => false,
    }
}

pub fn diff(before: &Value, after: &Value) -> Vec<FieldEdit> {
    let mut edits = vec![];
    let is_node = before["kind"] == "Node";
    compare(&mut vec![], before, after, is_node, &mut edits);
    edits
}

fn compare(path: &mut Vec<Segment>, before: &Value, after: &Value, is_node: bool, edits: &mut Vec<FieldEdit>) {
    if before == after || is_bookkeeping(path) {
        return;
    }
    let Some(children) = children(path, before, after, is_node) else {
        edits.push(FieldEdit { path: path.clone(), before: before.clone(), after: after.clone() });
        return;
    };
    for segment in children {
        let (before, after) = (segment.get(before), segment.get(after));
        path.push(segment);
        compare(path, before, after, is_node, edits);
        path.pop();
    }
}

/// The parts that can change independently; `None` for a value that changes as a whole.
fn children(path: &[Segment], before: &Value, after: &Value, is_node: bool) -> Option<Vec<Segment>> {
    let field = match path.last() {
        Some(Segment::Key(key)) => key.as_str(),
        Some(Segment::Taint(_)) => return None,
        _ => "",
    };
    if is_node && field == "taints" {
        let taints = before.items().iter().chain(after.items());
        let identities: BTreeSet<_> = taints.map(|taint| Taint::from_json(taint).identity()).collect();
        return Some(identities.into_iter().map(Segment::Taint).collect());
    }
    // Others add keys to these maps too, so diff them key by key even if we created the map.
    let shared = ["labels", "annotations", "data"].contains(&field);
    let is_map = |value: &Value| value.is_object() || (shared && value.is_null());
    if is_map(before) && is_map(after) {
        let keys: BTreeSet<_> = before.entries().chain(after.entries()).map(|(key, _)| key.clone()).collect();
        return Some(keys.into_iter().map(Segment::Key).collect());
    }
    let names = |list: &Value| -> Option<Vec<String>> {
        list.as_array()?.iter().map(|item| item["name"].as_str().map(Into::into)).collect()
    };
    let same = names(before).filter(|found| Some(found) == names(after).as_ref())?;
    let unique = same.iter().collect::<BTreeSet<_>>().len() == same.len();
    unique.then(|| same.into_iter().map(Segment::Named).collect())
}

impl Segment {
    fn position(&self, list: &Value) -> Option<usize> {
        list.items().iter().position(|item| match self {
            Self::Named(name) => item["name"] == **name,
            Self::Taint(identity) => Taint::from_json(item).identity() == *identity,
            Self::Key(_) => false,
        })
    }

    fn get<'a>(&self, parent: &'a Value) -> &'a Value {
        match self {
            Self::Key(key) => &parent[key],
            _ => self.position(parent).map_or(&Value::Null, |at| &parent[at]),
        }
    }
}

/// Sets, or with null removes, the value at `path`. False if the object no longer has that shape.
fn set(parent: &mut Value, path: &[Segment], value: &Value) -> bool {
    let Some((segment, rest)) = path.split_first() else {
        *parent = value.clone();
        return true;
    };
    let removing = rest.is_empty() && value.is_null();
    match (segment, segment.position(parent)) {
        (Segment::Key(key), _) if removing => parent.remove_key(key).is_some(),
        (Segment::Key(key), _) => (parent.is_object() || parent.is_null()) && set(&mut parent[key], rest, value),
        (_, Some(at)) if removing => parent.as_array_mut().map(|items| items.remove(at)).is_some(),
        (_, Some(at)) => set(&mut parent[at], rest, value),
        (Segment::Taint(_), None) => {
            *parent = json!([std::slice::from_ref(value), parent.items()].concat());
            true
        }
        (Segment::Named(_), None) => false,
    }
}

/// Successive edits, newest first, as their net effect. Reversing them one by one would pass through every
/// state between, and so put back for a moment a taint that had been taken off.
pub fn compose(newest_first: impl IntoIterator<Item = FieldEdit>) -> Vec<FieldEdit> {
    let mut net: Vec<FieldEdit> = vec![];
    for older in newest_first {
        let overlaps =
            |newer: &&mut FieldEdit| newer.path.starts_with(&older.path) || older.path.starts_with(&newer.path);
        match net.iter_mut().rfind(overlaps) {
            Some(newer) if newer.path == older.path && newer.before == older.after => newer.before = older.before,
            _ => net.push(older),
        }
    }
    net.retain(|edit| edit.before != edit.after);
    net
}

/// The merge patch that turns `from` into `to`.
pub fn merge_patch(from: &Value, to: &Value) -> Value {
    if !(from.is_object() && to.is_object()) {
        return to.clone();
    }
    let changed = from.entries().chain(to.entries()).map(|(key, _)| key).filter(|key| from[key] != to[key]);
    changed.map(|key| (key.clone(), merge_patch(&from[key], &to[key]))).collect()
}

impl FieldEdit {
    pub fn value_in<'a>(&self, object: &'a Value) -> &'a Value {
        self.path.iter().fold(object, |parent, segment| segment.get(parent))
    }

    /// Puts the old value back, as far as nobody else has changed the field since.
    pub fn reverse(&self, object: &mut Value) -> Reverted {
        let mut value = self.value_in(object).clone();
        let outcome = match self.path.last() {
            Some(Segment::Key(field)) => revert(field, &mut value, &self.before, &self.after),
            _ if value == self.after || value == self.before => {
                value.clone_from(&self.before);
                Reverted::Wholly
            }
            _ => Reverted::Overwritten,
        };
        let is_set = value == *self.value_in(object) || set(object, &self.path, &value);
        if is_set { outcome } else { Reverted::Overwritten }
    }

    /// Whether `object` has any of this change in it.
    pub fn shows_in(&self, object: &Value) -> bool {
        let mut reversed = object.clone();
        self.reverse(&mut reversed) == Reverted::Entangled || reversed != *object
    }

    /// The path, with a list's items by their names.
    pub fn keys(&self) -> Vec<&str> {
        self.path.iter().map(|(Segment::Key(key) | Segment::Named(key) | Segment::Taint(key))| &**key).collect()
    }

    pub fn is_under(&self, keys: &[&str]) -> bool {
        self.keys().starts_with(keys)
    }

    pub fn is_stamp(&self) -> bool {
        matches!(&self.path[..], [_, _, Segment::Key(key)] if key == STAMP_LABEL)
    }

    pub fn is_taint(&self) -> bool {
        matches!(self.path.last(), Some(Segment::Taint(_)))
    }
}

/// The field's name: `labels.tier`, `taints.gpu:NoSchedule`, `spec.containers[web].image`.
impl fmt::Display for FieldEdit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let implied = self.is_taint() || self.path.first() == Some(&Segment::Key("metadata".into()));
        for (index, segment) in self.path.iter().skip(implied.into()).enumerate() {
            match segment {
                Segment::Named(name) => write!(f, "[{name}]")?,
                Segment::Key(key) | Segment::Taint(key) => write!(f, "{}{key}", if index == 0 { "" } else { "." })?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(labels: Value, taints: &[&str]) -> Value {
        let taints: Vec<_> = taints.iter().map(|spec| Taint::parse(spec).unwrap().to_json()).collect();
        json!({ "kind": "Node", "metadata": { "labels": labels }, "spec": { "taints": taints } })
    }

    #[test]
    fn reversing_keeps_what_others_did_meanwhile() {
        let before = node(json!(null), &["a=old:NoSchedule", "gone:NoSchedule"]);
        let after = node(json!({ "ours": "1" }), &["new:NoExecute", "a=new:NoSchedule"]);
        let mut now =
            node(json!({ "ours": "1", "theirs": "1" }), &["theirs:NoSchedule", "new:NoExecute", "a=new:NoSchedule"]);
        for _ in 0..2 {
            assert!(diff(&before, &after).iter().all(|edit| edit.reverse(&mut now) == Reverted::Wholly));
            assert_eq!(
                now,
                node(json!({ "theirs": "1" }), &["gone:NoSchedule", "theirs:NoSchedule", "a=old:NoSchedule"])
            );
        }
    }

    #[test]
    fn a_field_changed_again_is_left_alone() {
        let [before, after, mut now] = ["1", "2", "3"].map(|value| node(json!({ "k": value }), &[]));
        let edits = diff(&before, &after);
        assert_eq!(edits[0].to_string(), "labels.k");
        assert_eq!(edits[0].reverse(&mut now), Reverted::Overwritten);
        assert_eq!(now["metadata"]["labels"]["k"], "3");
    }

    #[test]
    fn edits_that_cancel_out_leave_nothing_to_reverse() {
        let (plain, tainted) = (node(json!({ "k": "1" }), &[]), node(json!({ "k": "2" }), &["a:NoExecute"]));
        let last = node(json!({ "k": "3" }), &[]);
        let net = compose([diff(&tainted, &last), diff(&plain, &tainted)].concat());
        assert_eq!(net, diff(&plain, &last));
    }

    #[test]
    fn containers_are_told_apart_by_name() {
        let pod = |image| json!({ "spec": { "containers": [{ "name": "a", "image": "x" }, { "name": "b", "image": image }] } });
        let names: Vec<_> = diff(&pod("1"), &pod("2")).iter().map(ToString::to_string).collect();
        assert_eq!(names, ["spec.containers[b].image"]);
    }
}
