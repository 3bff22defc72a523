//! Who manages which field of an object, as `metadata.managedFields` records it for server-side apply.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    Json,
    fields::{FieldEdit, Segment},
};

/// The field manager of our writes.
pub const OURS: &str = "kubedrill";
pub const CONTROLLER_MANAGER: &str = "kube-controller-manager";
/// The node controller writes this whole list in answer to a cordon or a fault.
pub const TAINTS: [&str; 2] = ["f:spec", "f:taints"];

/// The keys that lead to a field, such as `f:spec`, `k:{"name":"web"}`.
pub type Path = Vec<String>;

/// The path of an edited field as `managedFields` spells it, as far as that can be told.
pub fn managed_path(edit: &FieldEdit) -> Path {
    let key = |segment: &Segment| match segment {
        Segment::Key(key) => Some(format!("f:{key}")),
        Segment::Named(name) => Some(format!("k:{}", json!({ "name": name }))),
        Segment::Taint(_) => None,
    };
    edit.path.iter().map_while(key).collect()
}

#[derive(Clone, Debug, PartialEq)]
struct Manager {
    /// Its entry, less the fields.
    header: Value,
    paths: BTreeSet<Path>,
}

impl Manager {
    fn is_ours(&self) -> bool {
        self.header["manager"] == OURS
    }

    /// Whether the server would keep the two in one entry.
    fn is(&self, other: &Self) -> bool {
        let same = |key: &str| self.header[key] == other.header[key];
        same("manager")
            && same("operation")
            && same("subresource")
            && (self.header["operation"] == "Apply" || same("apiVersion"))
    }
}

/// All or a part of an object's `managedFields`, and stored in their form.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "Vec<Value>", into = "Vec<Value>")]
pub struct Managers(Vec<Manager>);

fn paths_in(fields: &Value, way: &mut Path, found: &mut BTreeSet<Path>) {
    for (key, inner) in fields.entries() {
        if key == "." {
            found.insert(way.clone());
            continue;
        }
        way.push(key.clone());
        if inner.entries().next().is_none() {
            found.insert(way.clone());
        }
        paths_in(inner, way, found);
        way.pop();
    }
}

impl From<Vec<Value>> for Managers {
    fn from(entries: Vec<Value>) -> Self {
        let read = |mut header: Value| {
            let mut paths = BTreeSet::new();
            paths_in(&header.remove_key("fieldsV1").unwrap_or_default(), &mut vec![], &mut paths);
            Manager { header, paths }
        };
        Self(entries.into_iter().filter(Value::is_object).map(read).collect())
    }
}

impl From<Managers> for Vec<Value> {
    fn from(managers: Managers) -> Self {
        let write = |Manager { mut header, paths }| {
            // Children first, so that a field which has some is known to need the dot.
            for path in paths.iter().rev() {
                let place = path.iter().fold(&mut header["fieldsV1"], |parent, key| &mut parent[key]);
                *if place.is_null() { place } else { &mut place["."] } = json!({});
            }
            header
        };
        managers.0.into_iter().filter(|manager| !manager.paths.is_empty()).map(write).collect()
    }
}

impl Managers {
    pub fn of(object: &Value) -> Self {
        object["metadata"]["managedFields"].items().to_vec().into()
    }

    pub fn is_empty(&self) -> bool {
        self.0.iter().all(|manager| manager.paths.is_empty())
    }

    fn filtered(&self, keep: impl Fn(&Manager, &Path) -> bool) -> Self {
        let part = |manager: &Manager| Manager {
            header: manager.header.clone(),
            paths: manager.paths.iter().filter(|path| keep(manager, path)).cloned().collect(),
        };
        Self(self.0.iter().map(part).filter(|manager| !manager.paths.is_empty()).collect())
    }

    fn has(&self, path: &Path, is_meant: impl Fn(&Manager) -> bool) -> bool {
        self.0.iter().any(|manager| is_meant(manager) && manager.paths.contains(path))
    }

    pub fn ours(&self) -> Self {
        self.filtered(|manager, _| manager.is_ours())
    }

    /// The other managers' ownership of exactly this field.
    pub fn at(&self, field: &[&str]) -> Self {
        self.filtered(|manager, path| !manager.is_ours() && path == field)
    }

    /// The other managers' ownership of these fields and of everything below them.
    pub fn under(&self, fields: &[Path]) -> Self {
        self.filtered(|manager, path| !manager.is_ours() && fields.iter().any(|field| path.starts_with(field)))
    }

    /// The fields that other managers own in `self` but no longer own in `after`.
    pub fn lost_in(&self, after: &Self) -> Self {
        self.filtered(|manager, path| !manager.is_ours() && !after.has(path, |other| other.is(manager)))
    }

    /// Drops the fields that a third manager has taken over in `now`. Unowned fields stay: one that we removed has no
    /// manager until it is restored.
    pub fn still_owed(&self, now: &Self) -> Self {
        self.filtered(|manager, path| {
            now.has(path, |other| other.is(manager)) || now.owes(path) || !now.has(path, |_| true)
        })
    }

    /// Whether we own the field, or it is the taint list, which the node controller takes over after our changes.
    fn owes(&self, path: &Path) -> bool {
        self.has(path, |manager| {
            manager.is_ours() || (*path == TAINTS && manager.header["manager"] == CONTROLLER_MANAGER)
        })
    }

    pub fn add(&mut self, more: Self) {
        for manager in more.0 {
            match self.0.iter_mut().find(|other| other.is(&manager)) {
                Some(known) => known.paths.extend(manager.paths),
                None => self.0.push(manager),
            }
        }
    }

    /// These managers with our own entries removed, and the fields in `taken` returned to their previous owners.
    pub fn given_back(&self, taken: &Self) -> Self {
        let owed = taken.filtered(|_, path| self.owes(path));
        let mut managers = self.filtered(|manager, path| {
            let is_on_loan =
                *path == TAINTS && manager.header["manager"] == CONTROLLER_MANAGER && owed.has(path, |_| true);
            !manager.is_ours() && !is_on_loan
        });
        managers.add(owed);
        managers
    }

    /// Whether each manager has the same fields in both.
    pub fn is_like(&self, other: &Self) -> bool {
        let within =
            |a: &Self, b: &Self| a.filtered(|manager, path| !b.has(path, |other| other.is(manager))).is_empty();
        within(self, other) && within(other, self)
    }

    /// The fields that are ours here, and were not in `before`.
    pub fn gained_since(&self, before: &Self) -> Vec<String> {
        self.filtered(|manager, path| manager.is_ours() && !before.has(path, Manager::is_ours)).names()
    }

    /// The fields that someone else has here, and that nobody has in `after`.
    pub fn orphaned_in(&self, after: &Self) -> Vec<String> {
        let is_status = |manager: &Manager| manager.header["subresource"] == "status";
        self.filtered(|manager, path| !manager.is_ours() && !is_status(manager) && !after.has(path, |_| true)).names()
    }

    /// Whether someone else has written, since `before`, and now has a field at, above or below `field`.
    pub fn is_rewritten_since(&self, before: &Self, field: &[String]) -> bool {
        let has_written = |manager: &&Manager| !manager.is_ours() && !before.0.contains(manager);
        // Owning a parent covers `field` only if the manager lists no children under that parent.
        let covers = |manager: &Manager, path: &Path| {
            path.starts_with(field)
                || (field.starts_with(path)
                    && manager.paths.iter().filter(|inner| inner.starts_with(path)).count() == 1)
        };
        self.0.iter().filter(has_written).any(|manager| manager.paths.iter().any(|path| covers(manager, path)))
    }

    fn names(&self) -> Vec<String> {
        let name = |path: &Path| path.iter().map(|key| key.get(2..).unwrap_or(key)).collect::<Vec<_>>().join(".");
        self.0.iter().flat_map(|manager| &manager.paths).map(name).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each manager with the fields of `spec` that it has.
    fn managers(all: &[(&str, &str)]) -> Managers {
        let entry = |(name, fields): &(&str, &str)| {
            let fields: Value = fields.split(' ').map(|field| (format!("f:{field}"), json!({}))).collect();
            json!({ "manager": name, "operation": "Apply", "fieldsV1": { "f:spec": fields } })
        };
        all.iter().map(entry).collect::<Vec<_>>().into()
    }

    #[test]
    fn entries_read_back_as_they_were() {
        let entries =
            vec![json!({ "manager": "a", "fieldsV1": { "f:a": { ".": {}, "f:b": {} }, "f:c": { "f:d": {} } } })];
        assert_eq!(Vec::<Value>::from(Managers::from(entries.clone())), entries);
    }

    #[test]
    fn only_what_we_still_hold_is_given_back() {
        let before = managers(&[("ci", "image replicas paused"), ("hpa", "replicas")]);
        let taken = before.lost_in(&managers(&[("ci", "paused"), (OURS, "image replicas new")]));
        let now = managers(&[("ci", "paused"), (OURS, "replicas"), ("colleague", "image")]);
        let expected = managers(&[("ci", "paused replicas"), ("colleague", "image"), ("hpa", "replicas")]);
        assert_eq!(now.given_back(&taken), expected);
    }

    #[test]
    fn a_removed_field_is_still_owed() {
        let now = managers(&[("colleague", "image")]);
        assert_eq!(managers(&[("ci", "image paused")]).still_owed(&now), managers(&[("ci", "paused")]));
    }

    #[test]
    fn taints_come_back_from_the_node_controller() {
        let before = managers(&[("terraform", "taints")]);
        let now = managers(&[(CONTROLLER_MANAGER, "taints podCIDR")]);
        let expected = managers(&[(CONTROLLER_MANAGER, "podCIDR"), ("terraform", "taints")]);
        assert_eq!(now.given_back(&before.at(&TAINTS)), expected);
    }
}
