//! Applying a set of manifests.

use std::{path::Path, time::Duration};

use serde_json::{Value, json};

use super::{Drill, Handle, Mention, live::Live};
use crate::{
    base::{Error, Result},
    change::Change,
    cluster::manifest::{self, Manifest},
    k8s::{
        Json,
        kind::{CRD, NAMESPACE},
    },
};

/// For five seconds after a CRD is established, the API server delays each create by two.
const CRD_SETTLING: Duration = Duration::from_secs(6);

/// What others depend on goes first. Webhooks go last, lest they judge their own server's pods.
fn rank(manifest: &Manifest) -> u8 {
    match manifest.kind() {
        "Namespace" => 0,
        "CustomResourceDefinition" => 1,
        "PriorityClass" | "RuntimeClass" | "ServiceAccount" | "StorageClass" => 2,
        "APIService" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => 4,
        _ => 3,
    }
}

/// Takes out what calls a Service, adding the object's name and that part to `left_out`. False if nothing remains.
fn without_service_calls(object: &mut Value, left_out: &mut Vec<(String, String)>) -> bool {
    let name = format!("{}/{}", object["kind"].text().to_lowercase(), object["metadata"]["name"].text());
    let calls_service = |hook: &Value| !hook["clientConfig"]["service"].is_null();
    match object["kind"].text() {
        "APIService" if !object["spec"]["service"].is_null() => {
            left_out.push((name, "it".into()));
            false
        }
        "CustomResourceDefinition" if calls_service(&object["spec"]["conversion"]["webhook"]) => {
            left_out.push((name, "its conversion webhook".into()));
            object["spec"].remove_key("conversion");
            true
        }
        "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration"
            if object["webhooks"].items().iter().any(calls_service) =>
        {
            let (dropped, kept): (Vec<_>, Vec<_>) = object["webhooks"].items().iter().cloned().partition(calls_service);
            left_out.extend(dropped.iter().map(|hook| (name.clone(), format!("its webhook {}", hook["name"].text()))));
            object["webhooks"] = json!(kept);
            !kept.is_empty()
        }
        _ => true,
    }
}

impl Drill {
    /// A file or a folder, relative to the script.
    pub fn apply_path(&self, path: &Path) -> Result<Vec<Handle>> {
        self.apply(manifest::load(&self.resolve(path))?)
    }

    pub fn resolve(&self, path: &Path) -> std::path::PathBuf {
        let joined = self.settings().folder.join(path);
        joined.strip_prefix(".").map_or(joined.clone(), Path::to_owned)
    }

    /// Returns a handle for each object applied. It does not wait for any of them to be ready.
    pub fn apply(&self, mut manifests: Vec<Manifest>) -> Result<Vec<Handle>> {
        self.forbid_in_condition("change the cluster")?;
        let live = self.live()?;
        if !self.settings().launcher.has_real_pods() {
            let mut left_out = vec![];
            manifests.retain_mut(|manifest| without_service_calls(&mut manifest.object, &mut left_out));
            for (object, part) in left_out {
                self.assume(live, object, format!("{part} was left out, since simulated nodes run no server for it"));
            }
        }
        manifests.sort_by_key(rank);
        let mut handles = vec![];
        for group in manifests.chunk_by(|a, b| rank(a) == rank(b)) {
            let applied = group.iter().map(|manifest| {
                self.apply_one(live, manifest)
                    .map_err(|error| if error.kind.is_catchable() { manifest.locate(error) } else { error })
            });
            let applied = applied.collect::<Result<Vec<_>>>()?;
            self.await_usable(live, &applied)?;
            handles.extend(applied);
        }
        Ok(handles)
    }

    fn apply_one(&self, live: &Live, manifest: &Manifest) -> Result<Handle> {
        let mut object = manifest.object.clone();
        let kind = live.discovery.exact(object["apiVersion"].text(), manifest.kind())?;
        let namespace = object["metadata"].remove_key("namespace").unwrap_or_default();
        let namespace = match &namespace {
            Value::String(name) if !name.is_empty() => name,
            Value::String(_) | Value::Null => &live.namespace,
            other => {
                return Err(manifest
                    .locate(Error::usage(format!("the namespace {other} in .metadata.namespace: must be a string"))));
            }
        };
        let target = kind.named(namespace, object["metadata"]["name"].text());
        // A script may well check that what the server refused does not exist.
        self.mention(Mention::Name(target.clone()), true, || None);
        live.note_applied(&target);
        self.perform(&Change::Apply { target: target.clone(), object, file: manifest.file().map(Into::into) })?;
        Ok(self.follow_name(target))
    }

    /// Waits until new namespaces take pods and new kinds are served.
    fn await_usable(&self, live: &Live, applied: &[Handle]) -> Result<()> {
        applied
            .iter()
            .filter(|handle| *handle.kind() == NAMESPACE)
            .try_for_each(|handle| self.await_namespace(handle.name()))?;
        for definition in applied.iter().filter(|handle| *handle.kind() == CRD) {
            if !self
                .wait_until(Duration::from_secs(60), &mut || Ok(definition.object()?.has_condition("Established")))?
            {
                let cause = definition.object()?.condition("NamesAccepted")["message"].text().to_owned();
                return Err(Error::refused(format!("{definition} was not established: {cause}")));
            }
        }
        if applied.iter().any(|handle| *handle.kind() == CRD) {
            live.discovery.forget();
            live.schemas.forget();
            self.sleep(CRD_SETTLING)?;
        }
        Ok(())
    }
}
