//! Applying a set of manifests.

use std::time::Duration;

use indoc::indoc;
use serde_json::Value;

use crate::{
    action::{
        Definition, On,
        arguments::{self, argument, checked_text},
        definition::Returned,
        form,
    },
    base::{Error, ErrorKind, Order, Result},
    change::Change,
    cluster::manifest::{self, Manifest},
    drill::{Drill, Handle, Mention, Session},
    event::Reach,
    k8s::{
        Json, Target,
        kind::{CRD, MUTATING_WEBHOOKS, NAMESPACE, VALIDATING_WEBHOOKS},
    },
    sim,
};

pub static ACTION: Definition = Definition {
    name: "apply",
    on: On::Cluster,
    reach: Reach::Objects,
    forms: &[
        form!(|call, path: ManifestPath| apply(
            call.drill,
            manifest::load(&call.drill.input(&path.0, |path| manifest::files_at(path).unwrap_or_default()))?
        )
        .map(Returned::Handles)),
        form!(|call, object: ManifestMap| apply(call.drill, object.0).map(Returned::Handles)),
    ],
    faults: &[],
    gives: "[Handle]",
    text: indoc! {"
        Applies the [manifests](scripts.md#manifests) of a file, a folder or a map, forcing any conflict, and returns
        their handles. It does not wait for readiness.
    "},
    example: indoc! {r#"
        apply("manifests/agent.yaml").wait_ready();
        apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "flags" }, data: #{ beta: "on" } });
    "#},
};

checked_text!(ManifestPath, |path, folder| arguments::resolve(folder, &path.0)
    .map_or(Ok(()), |path| manifest::load(&path).map(drop)));

struct ManifestMap(Vec<Manifest>);
argument!(ManifestMap, Map, |object| {
    arguments::map(object).map_err(|_| arguments::wrong_type("a path or a map", object))?;
    manifest::from_value(object.clone()).map(Self)
});

/// For five seconds after a CRD is established, the API server delays each create by two.
const CRD_SETTLING: Duration = Duration::from_secs(6);

/// Dependencies go first. Webhooks go last, so that they cannot block the pods of their own server.
fn rank(manifest: &Manifest) -> u8 {
    match manifest.kind() {
        "Namespace" => 0,
        "CustomResourceDefinition" | "CSIDriver" | "CSINode" => 1,
        "PriorityClass" | "RuntimeClass" | "ServiceAccount" | "StorageClass" => 2,
        "APIService" | "MutatingWebhookConfiguration" | "ValidatingWebhookConfiguration" => 4,
        _ => 3,
    }
}

/// Removes the parts that call a Service for which we cannot answer, and lists them in `left_out`. False if nothing remains.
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
        _ => true,
    }
}

/// Returns a handle for each object applied. It does not wait for any of them to be ready.
pub fn apply(drill: &Drill, mut manifests: Vec<Manifest>) -> Result<Vec<Handle>> {
    drill.changes().check_allowed()?;
    let session = drill.session()?;
    if !drill.settings().launcher.has_real_pods() {
        let mut left_out = vec![];
        manifests.retain_mut(|manifest| without_service_calls(&mut manifest.object, &mut left_out));
        for (object, part) in left_out {
            drill
                .assumptions()
                .assume(object, format!("{part} was left out, since simulated nodes run no server for it"));
        }
    }
    manifests.order_by_key(rank);
    let mut handles = vec![];
    for group in manifests.chunk_by(|a, b| rank(a) == rank(b)) {
        let applied = group.iter().map(|manifest| {
            apply_one(drill, session, manifest)
                .map_err(|error| if error.kind.is_catchable() { manifest.locate(error) } else { error })
        });
        let applied = applied.collect::<Result<Vec<_>>>()?;
        await_usable(drill, session, &applied)?;
        handles.extend(applied);
    }
    Ok(handles)
}

/// The object that a manifest describes, and the manifest without its namespace.
pub fn target_of(session: &Session, manifest: &Manifest) -> Result<(Target, Value)> {
    let mut object = manifest.object.clone();
    let kind = session.discovery.exact(object["apiVersion"].text(), manifest.kind())?;
    let namespace = object["metadata"].remove_key("namespace").unwrap_or_default();
    let namespace = match &namespace {
        Value::String(name) if !name.is_empty() => name,
        Value::String(_) | Value::Null => &session.namespace,
        other => {
            return Err(manifest
                .locate(Error::usage(format!("the namespace {other} in .metadata.namespace: must be a string"))));
        }
    };
    Ok((kind.named(namespace, object["metadata"]["name"].text()), object))
}

fn apply_one(drill: &Drill, session: &Session, manifest: &Manifest) -> Result<Handle> {
    let (target, object) = target_of(session, manifest)?;
    // Count the name as matched: a script may check that an object the server refused does not exist.
    drill.doubts().mention(Mention::Name(target.clone()), true, || None);
    let kept = target.kind.is_workload().then(|| object.clone());
    drill.changes().perform(&Change::apply(target.clone(), object, manifest.file().map(Into::into)))?;
    if let Some(manifest) = kept {
        session.scope.note_manifest(target.clone(), manifest);
    }
    drill.assumptions().note_applied(&target);
    Ok(Handle::new(drill, target))
}

/// Waits until new namespaces take pods, new kinds are served, and simulated webhooks can be called.
fn await_usable(drill: &Drill, session: &Session, applied: &[Handle]) -> Result<()> {
    applied
        .iter()
        .filter(|handle| *handle.kind() == NAMESPACE)
        .try_for_each(|handle| session.await_namespace(drill, handle.name()))?;
    for definition in applied.iter().filter(|handle| *handle.kind() == CRD) {
        if !drill
            .waiter()
            .until(Duration::from_secs(60), &mut || Ok(definition.object()?.has_condition("Established")))?
        {
            let cause = definition.object()?.condition("NamesAccepted")["message"].text().to_owned();
            return Err(Error::refused(format!("{definition} was not established: {cause}")));
        }
    }
    for webhooks in applied.iter().filter(|handle| [&MUTATING_WEBHOOKS, &VALIDATING_WEBHOOKS].contains(&handle.kind()))
    {
        let Some(fleet) = session.backend.fleet() else { break };
        let is_prepared =
            &mut || Ok(session.api.get(webhooks.target())?.is_none_or(|found| sim::is_prepared(fleet, &found)));
        if !drill.waiter().until(Duration::from_secs(60), is_prepared)? {
            return Err(Error::cluster(format!(
                "the simulator could not put its certificate authority into {webhooks}"
            )));
        }
        // The API server takes up a configuration from its own watch.
        drill.waiter().synchronize()?;
    }
    if applied.iter().any(|handle| *handle.kind() == CRD) {
        session.discovery.forget();
        session.schemas.forget();
        drill.waiter().sleep(CRD_SETTLING)?;
    }
    Ok(())
}

/// Applies what `command` prints. `name` stands for the file in messages.
pub(super) fn apply_rendered(drill: &Drill, name: &str, command: &[String]) -> Result<Returned> {
    drill.changes().check_allowed()?;
    let output = drill.changes().with_executor(|executor| executor.run(command))?;
    if output.code != 0 {
        let message = format!("{} could not render it:\n{}", command[0], output.last_words().join("\n"));
        return Err(Error::new(ErrorKind::Rejected, message));
    }
    apply(drill, manifest::from_text(name, &output.stdout)?).map(Returned::Handles)
}
