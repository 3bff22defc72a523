//! Which namespaces and objects belong to the scenario.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::OnceLock,
};

use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    change::Change,
    cluster::View,
    k8s::{
        Kind, Object, Target,
        kind::{CORE_KINDS, NAMESPACE, POD},
    },
};

#[derive(Default)]
struct Written {
    namespaces: BTreeSet<String>,
    kinds: HashSet<Kind>,
    is_dirty: bool,
    /// The manifest that was last applied for each workload.
    manifests: HashMap<Target, Value>,
}

pub struct Scope {
    home: String,
    allowed: BTreeSet<String>,
    written: Mutex<Written>,
    /// The UIDs of what the backend itself runs.
    system: OnceLock<HashSet<String>>,
}

impl Scope {
    /// `captured` namespaces count as the scenario's own. In `allowed` ones it may disturb pods.
    pub fn new(home: &str, captured: impl Iterator<Item = String>, allowed: BTreeSet<String>) -> Self {
        let written = Written { namespaces: captured.chain([home.into()]).collect(), ..Written::default() };
        Self { home: home.into(), allowed, written: Mutex::new(written), system: OnceLock::new() }
    }

    /// Those that the scenario created or wrote to.
    pub fn namespaces(&self) -> BTreeSet<String> {
        self.written.lock().namespaces.clone()
    }

    fn has_namespace(&self, name: &str) -> bool {
        self.written.lock().namespaces.contains(name)
    }

    /// The other namespaces whose pods the scenario may disturb.
    pub fn allowed_namespaces(&self) -> impl Iterator<Item = &String> {
        self.allowed.iter()
    }

    pub fn written_kinds(&self) -> HashSet<Kind> {
        self.written.lock().kinds.clone()
    }

    /// Whether something outside the scenario's namespace was changed irreversibly.
    pub fn is_dirty(&self) -> bool {
        self.written.lock().is_dirty
    }

    pub fn note_change(&self, change: &Change) {
        let mut written = self.written.lock();
        if let Some(target) = change.target() {
            let namespace = if target.kind == NAMESPACE { &target.name } else { &target.namespace };
            written.namespaces.extend((!namespace.is_empty()).then(|| namespace.clone()));
            written.kinds.insert(target.kind.clone());
        }
        // Pods are replaced by their controllers, and the scenario's namespace is deleted anyway.
        let leaves_no_trace = |target: Target| target.kind == POD || target.namespace == self.home;
        written.is_dirty |= !change.is_reversible() && !change.object().is_some_and(leaves_no_trace);
    }

    pub fn note_manifest(&self, workload: Target, manifest: Value) {
        self.written.lock().manifests.insert(workload, manifest);
    }

    pub fn manifest_of(&self, workload: &Target) -> Option<Value> {
        self.written.lock().manifests.get(workload).cloned()
    }

    /// Call it once, before the scenario has changed anything.
    pub fn note_system_objects(&self, view: &View) {
        let is_system = |object: &Object| {
            let namespace = object.namespace();
            namespace.starts_with("kube-")
                || namespace == "local-path-storage"
                || (namespace, object.name()) == ("default", "kubernetes")
        };
        let objects = CORE_KINDS.iter().flat_map(|kind| view.all(kind));
        self.system.get_or_init(|| objects.filter(is_system).map(|object| object.uid().to_owned()).collect());
    }

    /// Whether a namespaced object is the scenario's own.
    pub fn covers(&self, view: &View, object: &Object) -> bool {
        let is_system = |object: &Object| self.system.get().is_some_and(|uids| uids.contains(object.uid()));
        self.has_namespace(object.namespace())
            && !is_system(object)
            && !view.workload_of(object).is_some_and(|(_, workload)| is_system(&workload))
    }

    /// Whether what happens to an object may be the scenario's doing.
    pub fn concerns(&self, view: &View, object: &Object) -> bool {
        self.covers(view, object) || self.allowed.contains(object.namespace())
    }

    /// Whether a script's lists of `kind` take in this namespace.
    pub fn lists_in(&self, kind: &Kind, namespace: &str) -> bool {
        self.has_namespace(namespace) || (*kind == POD && self.allowed.contains(namespace))
    }

    /// Whether a script's lists of `kind` hold this namespaced object.
    pub fn lists(&self, view: &View, kind: &Kind, object: &Object) -> bool {
        if *kind == POD { self.concerns(view, object) } else { self.covers(view, object) }
    }
}
