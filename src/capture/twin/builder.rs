//! The cluster while it is being built: writing many objects, and waiting for its controllers.

use std::{collections::HashMap, time::Duration};

use backon::Retryable;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::{
    base::{Error, Order, Result},
    clock::FINE_STEP,
    cluster::{Api, PatchType, Request, backoff},
    k8s::{
        Json, Kind, Object, Target,
        kind::{POD, REPLICA_SET},
    },
    spec::capture::{self, Capture, address},
};

const AT_ONCE: usize = 16;
/// Admission plugins reject pods that use a new PriorityClass or RuntimeClass until their cache has it.
const ATTEMPTS: usize = 7;
/// Cluster time for which a wait may make no progress.
const TIMEOUT: Duration = Duration::from_secs(90);
const POLL: Duration = Duration::from_millis(500);
const MOST_COMPLAINTS: usize = 20;
/// Exists in every cluster, and holds no pods.
const SPARE_NAMESPACE: &str = "kube-node-lease";

pub struct Builder<'a> {
    pub api: &'a Api,
    pub capture: &'a Capture,
    /// Fails after a signal, or once the control plane has died.
    check: &'a dyn Fn() -> Result<()>,
    uids: Mutex<HashMap<Target, String>>,
}

/// The spec of a pod that no node ever runs.
pub fn idle_pod() -> Value {
    json!({ "schedulingGates": [{ "name": "kubedrill/never" }], "containers": [{ "name": "idle", "image": "none" }] })
}

/// The API demands a command of an `exec` probe, and a capture has none.
fn fill_probes(part: &mut Value) {
    if let Some(Value::Object(action)) = part.get_mut("exec") {
        action.entry("command").or_insert(json!(["true"]));
    }
    match part {
        Value::Array(items) => items.iter_mut().for_each(fill_probes),
        Value::Object(fields) => fields.values_mut().for_each(fill_probes),
        _ => {}
    }
}

impl<'a> Builder<'a> {
    pub fn new(api: &'a Api, capture: &'a Capture, check: &'a dyn Fn() -> Result<()>) -> Self {
        Self { api, capture, check, uids: Mutex::default() }
    }

    /// The UID of what was written at this address.
    pub fn uid(&self, target: &Target) -> String {
        self.uids.lock().get(target).cloned().unwrap_or_default()
    }

    /// A value for `ownerReferences`.
    pub fn controlled_by(&self, owner: &Target) -> Value {
        let (version, kind) = (owner.kind.api_version(), &owner.kind.name);
        json!([{ "apiVersion": version, "kind": kind, "name": owner.name, "uid": self.uid(owner), "controller": true }])
    }

    /// Sends the requests, several at a time. What exists already, as `kube-system` does, is left alone.
    pub fn send(&self, requests: impl IntoIterator<Item = (Target, Request)>) -> Result<()> {
        self.send_each(&mut requests.into_iter())
    }

    /// Not generic, so that it is compiled once and not for each caller.
    fn send_each(&self, requests: &mut dyn Iterator<Item = (Target, Request)>) -> Result<()> {
        let send = async |(target, request): (Target, Request)| {
            // The twin's version of Kubernetes may not know every captured field.
            let request = request.lenient();
            (self.check)()?;
            let attempt = (|| self.api.send(&request)).retry(backoff(Duration::from_millis(50), ATTEMPTS));
            let reply = match attempt.when(|error| matches!(error.code(), Some(403 | 429))).await {
                Err(error) if error.to_string().ends_with("already exists") => {
                    self.api.send(&Request::get(&target)).await
                }
                reply => reply,
            };
            let refused = |error| Error::cluster(format!("the twin cannot have {}: {error}", target.relative_to("")));
            if let Some(uid) = reply.map_err(refused)?.body["metadata"]["uid"].as_str() {
                self.uids.lock().insert(target, uid.into());
            }
            Ok(())
        };
        let _busy = self.api.clock.busy();
        self.api.runtime.block_on(stream::iter(requests).map(send).buffer_unordered(AT_ONCE).try_collect())
    }

    /// Creates captured objects, as `adapt` leaves them. Each gets its owner if that exists by now.
    pub fn create<'o>(
        &self,
        objects: impl IntoIterator<Item = &'o Object>,
        adapt: impl Fn(&Object, &mut Value),
    ) -> Result<()> {
        self.send(objects.into_iter().map(|object| {
            let (target, mut value) = (address(object), object.to_value());
            let owner = capture::owner(object).filter(|owner| !self.uid(owner).is_empty());
            value["metadata"]["ownerReferences"] = owner.map(|owner| self.controlled_by(&owner)).into();
            value["metadata"].remove_key("deletionTimestamp");
            value.remove_key("status");
            fill_probes(&mut value);
            adapt(object, &mut value);
            let request = Request::create(&target.kind, &target.namespace, &value);
            (target, request)
        }))
    }

    pub fn create_all(&self, kind: &Kind) -> Result<()> {
        self.create(self.capture.all(kind), |_, _| {})
    }

    /// Merges into each object what `patch` gives for it.
    pub fn patch<'o>(
        &self,
        objects: impl IntoIterator<Item = &'o Object>,
        patch: impl Fn(&Object) -> Value,
    ) -> Result<()> {
        let request = |object| Request::patch(&address(object), PatchType::Merge, &patch(object));
        self.send(objects.into_iter().map(|object| (address(object), request(object))))
    }

    /// What the twin holds now.
    pub fn current(&self, kind: &Kind) -> Result<HashMap<Target, Object>> {
        Ok(self.api.list(kind, "")?.into_iter().map(|object| (kind.target(&object), object)).collect())
    }

    pub fn pause(&self, length: Duration) -> Result<()> {
        let clock = &self.api.clock;
        let until = clock.now() + length;
        while clock.now() < until {
            (self.check)()?;
            if !clock.is_virtual() {
                std::thread::sleep(Duration::from_millis(50));
            } else if clock.wait_until_quiet(Duration::from_millis(100)) {
                clock.advance(FINE_STEP);
            }
        }
        Ok(())
    }

    /// Polls until `complaints` is empty. Fails if their number has not reached a new low for `TIMEOUT`.
    pub fn settle(&self, mut complaints: impl FnMut() -> Result<Vec<String>>) -> Result<()> {
        let clock = &self.api.clock;
        let (mut fewest, mut since) = (usize::MAX, clock.now());
        loop {
            let began = clock.now();
            let mut found = complaints()?;
            if found.is_empty() {
                return Ok(());
            } else if found.len() < fewest {
                (fewest, since) = (found.len(), clock.now());
            } else if clock.now() > since + TIMEOUT {
                found.order();
                let more = found.drain(MOST_COMPLAINTS.min(found.len())..).count();
                found.extend((more > 0).then(|| format!("and {more} more")));
                return Err(Error::cluster("the twin does not match the capture")
                    .detail("what differs", found)
                    .help("if the cluster was changing at the time, capture it again"));
            }
            // Asking a large cluster all the time would starve the controllers that we wait for.
            self.pause(POLL.max(2 * (clock.now() - began)))?;
        }
    }

    /// Returns once the controller manager has seen every pod and ReplicaSet written so far. Watches are ordered, so it
    /// is enough to create a marker ReplicaSet and wait until its status counts a pod.
    pub fn catch_up(&self) -> Result<()> {
        let name = "kubedrill-marker";
        let (marker, labels) = (REPLICA_SET.named(SPARE_NAMESPACE, name), json!({ name: "" }));
        let template = json!({ "metadata": { "labels": labels }, "spec": idle_pod() });
        let set = json!({ "metadata": { "name": name }, "spec": { "selector": { "matchLabels": labels }, "template": template } });
        let unless = |done: bool| Ok(Vec::from_iter((!done).then(|| "the controller manager lags behind".to_owned())));
        self.send([(marker.clone(), Request::create(&REPLICA_SET, SPARE_NAMESPACE, &set))])?;
        self.settle(|| unless(self.api.get(&marker)?.is_some_and(|set| set["status"]["replicas"].int() > 0)))?;
        self.api.call(&Request::delete(&marker, &self.uid(&marker), None))?;
        let its_pods = Request::list(&POD, SPARE_NAMESPACE).param("labelSelector", name);
        self.settle(|| unless(self.api.call(&its_pods)?.body["items"].items().is_empty()))
    }
}
