//! The cluster as a scenario sees it: a cache that moves one watch event at a time.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;

use super::api::Listing;
use crate::k8s::{Json, Kind, Object, Target, kind::POD};

/// How many deleted objects of a kind can still be read by name.
const REMEMBERED: usize = 2000;

/// Namespace, then name.
type Key = (String, String);
type Slots = BTreeMap<Key, Slot>;

fn key_of(object: &Object) -> Key {
    (object.namespace().into(), object.name().into())
}

/// One object through its life: its last state, and whether it still exists.
#[derive(Clone, Debug)]
pub struct Slot(Arc<Mutex<(Object, bool)>>);

impl Slot {
    pub fn object(&self) -> Object {
        self.0.lock().0.clone()
    }

    pub fn exists(&self) -> bool {
        self.0.lock().1
    }
}

/// Kept for each owner, so that a condition on a large workload does not read all its pods at every event.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PodCounts {
    pub serving: i64,
    pub pending: i64,
    pub terminating: i64,
}

impl PodCounts {
    fn of(pod: &Object, weight: i64) -> Self {
        let count = |is_so: bool| weight * i64::from(is_so);
        Self {
            serving: count(pod.is_serving()),
            pending: count(pod.is_pending()),
            terminating: count(pod.is_terminating()),
        }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            serving: self.serving + other.serving,
            pending: self.pending + other.pending,
            terminating: self.terminating + other.terminating,
        }
    }
}

#[derive(Default)]
struct Store {
    live: Slots,
    deleted: VecDeque<(Key, Slot)>,
    by_owner: HashMap<String, Slots>,
    by_node: HashMap<String, Slots>,
    counts_by_owner: HashMap<String, PodCounts>,
    version: u64,
    /// Whether objects are stored packed (see [`Object::packed`]). Only pods are numerous enough to benefit.
    packs: bool,
}

impl Store {
    fn kept(&self, object: Object) -> Object {
        let object = object.without_stamp();
        if self.packs { object.packed() } else { object }
    }

    /// Adds `object` to the owner and node indexes, or removes it from them if `slot` is `None`.
    fn index(&mut self, object: &Object, slot: Option<&Slot>) {
        let entries =
            [(&mut self.by_owner, object.controller()["uid"].text()), (&mut self.by_node, object.node_name())];
        for (index, value) in entries.into_iter().filter(|(_, value)| !value.is_empty()) {
            let slots = index.entry(value.into()).or_default();
            if let Some(slot) = slot {
                slots.insert(key_of(object), slot.clone());
            } else if slots.remove(&key_of(object)).is_some() && slots.is_empty() {
                index.remove(value);
            }
        }
        let owner = object.controller()["uid"].text();
        if self.by_owner.contains_key(owner) {
            let counts = self.counts_by_owner.entry(owner.into()).or_default();
            *counts = counts.plus(PodCounts::of(object, if slot.is_some() { 1 } else { -1 }));
        } else {
            self.counts_by_owner.remove(owner);
        }
    }

    fn put(&mut self, object: Object) -> Option<Object> {
        let object = self.kept(object);
        let key = key_of(&object);
        let before = self.live.get(&key).map(Slot::object);
        match &before {
            Some(before) if before.uid() == object.uid() => self.index(before, None),
            Some(namesake) => self.remove(namesake.clone()),
            None => {}
        }
        let slot = self.live.entry(key).or_insert_with(|| Slot(Arc::new(Mutex::new((object.clone(), true))))).clone();
        self.index(&object, Some(&slot));
        let before = before.filter(|before| before.uid() == object.uid());
        slot.0.lock().0 = object;
        before
    }

    fn remove(&mut self, last: Object) {
        let key = key_of(&last);
        let Some(slot) = self.live.remove(&key) else { return };
        self.index(&slot.object(), None);
        *slot.0.lock() = (self.kept(last), false);
        self.deleted.push_front((key, slot));
        self.deleted.truncate(REMEMBERED);
    }
}

fn objects_in(slots: Option<&Slots>) -> Vec<Object> {
    slots.into_iter().flat_map(Slots::values).map(Slot::object).collect()
}

#[derive(Default)]
pub struct View {
    stores: HashMap<Kind, Store>,
}

impl View {
    pub fn kinds(&self) -> Vec<Kind> {
        self.stores.keys().cloned().collect()
    }

    pub fn has(&self, kind: &Kind) -> bool {
        self.stores.contains_key(kind)
    }

    /// The resourceVersion up to which this kind is complete.
    pub fn version(&self, kind: &Kind) -> Option<u64> {
        self.stores.get(kind).map(|store| store.version)
    }

    pub fn reset(&mut self, kind: &Kind, listing: Listing) {
        let store =
            self.stores.entry(kind.clone()).or_insert_with(|| Store { packs: *kind == POD, ..Store::default() });
        let listed: BTreeSet<Key> = listing.objects.iter().map(key_of).collect();
        let missing: Vec<Object> =
            store.live.iter().filter(|(key, _)| !listed.contains(key)).map(|(_, slot)| slot.object()).collect();
        missing.into_iter().for_each(|object| store.remove(object));
        listing.objects.into_iter().for_each(|object| drop(store.put(object)));
        store.version = listing.version;
    }

    pub fn forget(&mut self, kind: &Kind) {
        self.reset(kind, Listing { objects: vec![], version: 0 });
        self.stores.remove(kind);
    }

    /// Returns the same object's previous state.
    pub fn put(&mut self, kind: &Kind, object: Object) -> Option<Object> {
        let store = self.stores.get_mut(kind)?;
        store.version = object.version();
        store.put(object)
    }

    pub fn remove(&mut self, kind: &Kind, last: Object) {
        if let Some(store) = self.stores.get_mut(kind) {
            store.version = last.version();
            store.remove(last);
        }
    }

    /// The object with this name, or else the most recently deleted one.
    pub fn slot(&self, target: &Target) -> Option<Slot> {
        let store = self.stores.get(&target.kind)?;
        let key = (target.namespace.clone(), target.name.clone());
        let deleted = || store.deleted.iter().find(|(known, _)| *known == key).map(|(_, slot)| slot);
        store.live.get(&key).or_else(deleted).cloned()
    }

    pub fn get(&self, target: &Target) -> Option<Object> {
        self.slot(target).filter(Slot::exists).map(|slot| slot.object())
    }

    /// Sorted by namespace, then name.
    pub fn all(&self, kind: &Kind) -> Vec<Object> {
        objects_in(self.stores.get(kind).map(|store| &store.live))
    }

    pub fn in_namespace(&self, kind: &Kind, namespace: &str) -> Vec<Object> {
        let from = (namespace.to_owned(), String::new());
        let entries = self.stores.get(kind).into_iter().flat_map(|store| store.live.range(from.clone()..));
        entries.take_while(|((first, _), _)| first == namespace).map(|(_, slot)| slot.object()).collect()
    }

    pub fn owned_by(&self, kind: &Kind, owner: &Object) -> Vec<Object> {
        objects_in(self.stores.get(kind).and_then(|store| store.by_owner.get(owner.uid())))
    }

    /// Of the pods that `owner` controls directly.
    pub(super) fn counts_owned_by(&self, owner: &Object) -> PodCounts {
        self.stores.get(&POD).and_then(|store| store.counts_by_owner.get(owner.uid())).copied().unwrap_or_default()
    }

    pub fn on_node(&self, kind: &Kind, node: &str) -> Vec<Object> {
        objects_in(self.stores.get(kind).and_then(|store| store.by_node.get(node)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_counts_agree_with_the_pods_after_any_sequence_of_events() {
        let (mut random, mut view) = (fastrand::Rng::with_seed(1), View::of(&[]));
        let owners = ["a", "b"].map(|uid| Object::new(json!({ "metadata": { "uid": uid } })));
        for _ in 0..2000 {
            let (name, ready) = (random.u8(..4), if random.bool() { "True" } else { "False" });
            let pod = Object::new(json!({
                "metadata": {
                    "name": name.to_string(),
                    "uid": format!("{name}-{}", random.u8(..2)),
                    "ownerReferences": [{ "controller": random.u8(..4) > 0, "uid": owners[random.usize(..2)].uid() }],
                    "deletionTimestamp": random.bool().then_some("now"),
                },
                "status": { "phase": random.choice(["Pending", "Running"]), "conditions": [{ "type": "Ready", "status": ready }] },
            }));
            if random.u8(..3) == 0 {
                view.remove(&POD, pod)
            } else {
                drop(view.put(&POD, pod))
            }
            for owner in &owners {
                let count =
                    |counts: fn(&Object) -> bool| view.owned_by(&POD, owner).into_iter().filter(counts).count() as i64;
                let (serving, pending, terminating) =
                    (count(Object::is_serving), count(Object::is_pending), count(Object::is_terminating));
                assert_eq!(view.counts_owned_by(owner), PodCounts { serving, pending, terminating });
            }
        }
    }
}
