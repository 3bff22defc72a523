//! Running a chart's hooks in Helm's order, and deleting them as their policies say.

use std::time::Duration;

use serde_json::Value;

use super::{objects, release::Helm};
use crate::{
    action::cluster::apply::apply,
    base::{Error, Order, Result, duration},
    cluster::manifest::Manifest,
    drill::Handle,
    k8s::{
        Json,
        kind::{CRD, JOB, POD},
    },
};

fn has_policy(hook: &Value, policy: &str) -> bool {
    match hook["delete_policies"].items() {
        [] => policy == "before-hook-creation",
        policies => policies.iter().any(|listed| listed == policy),
    }
}

/// Those of the hooks for any event. One that cannot be read fails only if it is run.
pub fn manifests(helm: &Helm, revision: &Value) -> Vec<Manifest> {
    revision["hooks"].items().iter().flat_map(|hook| helm.manifests(hook["manifest"].text())).flatten().collect()
}

/// Runs the hooks of `revision` for an event such as `pre-install`, one after the other.
pub fn run(helm: &Helm, revision: &Value, event: &str, timeout: Duration) -> Result<()> {
    let is_for_event = |hook: &&Value| hook["events"].items().iter().any(|listed| listed == event);
    let mut hooks: Vec<&Value> = revision["hooks"].items().iter().filter(is_for_event).collect();
    hooks.order_by_key(|hook| (hook["weight"].int(), hook["name"].text()));
    let (mut finished, mut failure) = (vec![], None);
    for hook in hooks {
        let handles = start(helm, hook, timeout)?;
        for handle in &handles {
            let cause = await_end(helm, handle, timeout)?;
            failure = failure.or(cause.map(|cause| format!("the {event} hook {handle} {cause}")));
        }
        let policy = if failure.is_some() { "hook-failed" } else { "hook-succeeded" };
        finished.extend(handles.into_iter().filter(|_| has_policy(hook, policy)));
        if failure.is_some() {
            break;
        }
    }
    // Only now, since a later hook may need an earlier one, such as its ServiceAccount.
    finished.iter().rev().try_for_each(|handle| remove(helm, handle, timeout))?;
    failure.map_or(Ok(()), |message| Err(Error::assertion(message)))
}

fn start(helm: &Helm, hook: &Value, timeout: Duration) -> Result<Vec<Handle>> {
    let manifests = objects::placed(helm, helm.manifests(hook["manifest"].text())?)?;
    for (target, _) in &manifests {
        let handle = Handle::new(helm.drill, target.clone());
        if has_policy(hook, "before-hook-creation") {
            remove(helm, &handle, timeout)?;
        } else if [&JOB, &POD].contains(&handle.kind()) && handle.exists()? {
            return Err(Error::refused(format!("the hook {handle} already exists, and so cannot run again"))
                .help("add `before-hook-creation` to its helm.sh/hook-delete-policy"));
        }
    }
    apply(helm.drill, manifests.into_iter().map(|(_, manifest)| manifest).collect())
}

/// Why the hook did not succeed, if it did not. Only Jobs and pods take time.
fn await_end(helm: &Helm, hook: &Handle, timeout: Duration) -> Result<Option<String>> {
    if ![&JOB, &POD].contains(&hook.kind()) {
        return Ok(None);
    }
    let has =
        |phase: &str, condition: &str| hook.object().map(|hook| hook.phase() == phase || hook.has_condition(condition));
    if !helm.drill.waiter().until(timeout, &mut || Ok(has("Succeeded", "Complete")? || has("Failed", "Failed")?))? {
        return Ok(Some(format!("did not finish within {}", duration::format(timeout))));
    }
    let reason = hook.object()?.condition("Failed")["reason"].as_str().map(|reason| format!(": {reason}"));
    Ok(has("Failed", "Failed")?.then(|| format!("failed{}", reason.unwrap_or_default())))
}

/// Helm never deletes a CRD, which would take all its objects with it.
fn remove(helm: &Helm, hook: &Handle, timeout: Duration) -> Result<()> {
    let api = &helm.drill.session()?.api;
    let Some(object) = api.get(hook.target())?.filter(|_| *hook.kind() != CRD) else { return Ok(()) };
    objects::delete(helm, hook.target(), &object, None)?;
    if helm.drill.waiter().until(timeout, &mut || Ok(api.get(hook.target())?.is_none()))? {
        return Ok(());
    }
    Err(Error::assertion(format!("the hook {hook} was not gone within {}", duration::format(timeout))))
}
