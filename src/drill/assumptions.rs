//! What simulated nodes made up or left out for the scenario's own objects.

use std::collections::{BTreeMap, HashSet};

use parking_lot::Mutex;

use super::{Drill, session::Session};
use crate::{
    event::Event,
    k8s::{
        Json, Kind, Object, Target,
        kind::{CONFIG_MAP, PVC, SECRET, STORAGE_CLASS},
        pod,
    },
    sim,
};

#[derive(Default)]
pub struct State {
    /// The UIDs of the controllers and bare pods whose dependencies are already in `needs`.
    examined: HashSet<String>,
    /// The objects that pods depend on, each with the first workload to need it. Keyed by name for a stable order.
    needs: BTreeMap<String, (Target, String)>,
    /// What the script has applied, even if it has deleted it since.
    applied: HashSet<Target>,
    told: HashSet<(String, String)>,
}

/// The objects without which a real kubelet would not start the pod.
fn needs(pod: &Object) -> Vec<Target> {
    let mut found = vec![];
    let mut note = |kind: &Kind, reference: &serde_json::Value, field: &str| {
        let name = reference[field].as_str().filter(|_| !reference["optional"].is_true());
        found.extend(name.map(|name| kind.named(pod.namespace(), name)));
    };
    for container in pod::containers(&pod["spec"]) {
        for variable in container["env"].items() {
            note(&SECRET, &variable["valueFrom"]["secretKeyRef"], "name");
            note(&CONFIG_MAP, &variable["valueFrom"]["configMapKeyRef"], "name");
        }
        for source in container["envFrom"].items() {
            note(&SECRET, &source["secretRef"], "name");
            note(&CONFIG_MAP, &source["configMapRef"], "name");
        }
    }
    for volume in pod["spec"]["volumes"].items() {
        note(&SECRET, &volume["secret"], "secretName");
        note(&PVC, &volume["persistentVolumeClaim"], "claimName");
        for source in volume["projected"]["sources"].items().iter().chain([volume]) {
            note(&SECRET, &source["secret"], "name");
            note(&CONFIG_MAP, &source["configMap"], "name");
        }
    }
    // Every pod mounts this ConfigMap, and the control plane provides it.
    found.retain(|target| target.name != "kube-root-ca.crt");
    found
}

/// Collects assumptions, and reports each once.
pub struct Assumptions<'a> {
    pub(super) drill: &'a Drill,
    pub(super) state: &'a Mutex<State>,
}

impl Assumptions<'_> {
    /// Records the objects that a pod on a simulated node depends on.
    pub(super) fn note_needs(&self, session: &Session, pod: &Object) {
        let view = session.view();
        let owner = pod.controller()["uid"].as_str().unwrap_or(pod.uid());
        if !session.scope.covers(&view, pod) || !self.state.lock().examined.insert(owner.into()) {
            return;
        }
        let workload = view.workload_of(pod).map_or_else(|| crate::k8s::kind::POD.target(pod), |(target, _)| target);
        for target in needs(&pod.packed()) {
            let name = target.relative_to(&session.namespace);
            self.state.lock().needs.entry(name).or_insert((target, workload.relative_to(&session.namespace)));
        }
    }

    pub fn note_applied(&self, target: &Target) {
        self.state.lock().applied.insert(target.clone());
    }

    /// What was assumed about an object that `workload` needs, and of which object.
    fn assumption(&self, session: &Session, target: &Target, workload: &str) -> Option<(Target, String)> {
        if target.kind != PVC {
            let is_missing = !self.state.lock().applied.contains(target) && session.api.get(target).ok()?.is_none();
            let text =
                format!("it does not exist. Simulated nodes ran {workload} as if it did; real ones would wait for it");
            return is_missing.then(|| (target.clone(), text));
        }
        let claim = session.api.get(target).ok()??;
        let provisioner = claim.annotations()["volume.kubernetes.io/storage-provisioner"].as_str()?;
        let text = format!("its provisioner {provisioner} does not run here, so its volumes are made up");
        (provisioner != sim::PROVISIONER)
            .then(|| (STORAGE_CLASS.named("", claim["spec"]["storageClassName"].text()), text))
    }

    pub fn assume(&self, object: String, text: String) {
        if self.state.lock().told.insert((object.clone(), text.clone())) {
            self.drill.emit(Event::Assumption { object, text });
        }
    }

    /// At the script's end, since a manifest may bring a Secret after the pod that needs it.
    pub(super) fn report(&self) {
        let Some(session) = self.drill.started().filter(|session| session.backend.check().is_ok()) else { return };
        let needs = std::mem::take(&mut self.state.lock().needs);
        for (object, text) in needs.values().filter_map(|(target, workload)| self.assumption(session, target, workload))
        {
            self.assume(object.relative_to(&session.namespace), text);
        }
    }
}
