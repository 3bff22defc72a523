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

#[derive(Default)]
struct Store {
    live: Slots,
    deleted: VecDeque<(Key, Slot)>,
    by_owner: HashMap<String, Slots>,
    by_node: HashMap<String, Slots>,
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

    pub fn on_node(&self, kind: &Kind, node: &str) -> Vec<Object> {
        objects_in(self.stores.get(kind).and_then(|store| store.by_node.get(node)))
    }
}
