//! Going back to an earlier revision of a workload. There is no API for this, so it is done client-side.

use indoc::indoc;
use serde_json::{Map, Value, json};

use crate::{
    action::{Call, Definition, On, form},
    base::{CollectMap, Error, Result},
    change::{ByHand, Patch, Wording, qualified},
    cluster::{Api, PatchType},
    drill::NOTICE_TIMEOUT,
    event::Reach,
    k8s::{
        Json, Kind, Object,
        kind::{DEPLOYMENT, REPLICA_SET, REVISION},
        metadata::LAST_APPLIED,
        rollout,
    },
};

pub static ACTION: Definition = Definition {
    name: "rollout_undo",
    on: On::Each(Kind::rolls_out),
    reach: Reach::Objects,
    forms: &[form!(|call, revision: Option<usize>| undo(call, revision.unwrap_or_default() as i64))],
    faults: &[],
    gives: "",
    text: "Goes back to the previous revision, or to the given one, as `kubectl rollout undo` does.",
    example: indoc! {r#"
        web.set_image("busybox:1.37");
        web.rollout_undo();
        assert_eq(web.get(".spec.template.spec.containers[0].image"), "busybox:1.36");
    "#},
};

/// Revision 0 is the one before the current one.
fn undo(call: &Call, revision: i64) -> Result<()> {
    call.drill.changes().check_allowed()?;
    // Until the controller has recorded the latest revision, "the one before" is the wrong one.
    call.drill.waiter().until(NOTICE_TIMEOUT, &mut || Ok(call.handle().object()?.is_observed()))?;
    let flag = (revision != 0).then(|| format!("--to-revision={revision}"));
    let by_hand = ByHand::kubectl(&["rollout", "undo", &qualified(call.target())]).with([flag]);
    let wording = Wording::new("undo the rollout", format_args!("of {}", call.target()), by_hand);
    call.edit(Patch::Planned(Box::new(move |workload, api| undo_patch(workload, revision, api))), wording)
}

/// The annotations that stay with the Deployment; all others are taken from the ReplicaSet.
const BOOKKEEPING: [&str; 6] = [
    LAST_APPLIED,
    rollout::REVISION,
    "deployment.kubernetes.io/revision-history",
    "deployment.kubernetes.io/desired-replicas",
    "deployment.kubernetes.io/max-replicas",
    "deprecated.deployment.rollback.to",
];

fn undo_patch(workload: &Object, wanted: i64, api: &Api) -> Result<(PatchType, Value)> {
    let is_deployment = workload["kind"] == *DEPLOYMENT.name;
    let kind = if is_deployment { &REPLICA_SET } else { &REVISION };
    let history = rollout::history(workload.uid(), api.list(kind, workload.namespace())?);
    let chosen = if wanted == 0 {
        history
            .iter()
            .nth_back(1)
            .ok_or_else(|| Error::refused("no rollout history found: it has no earlier revision"))?
    } else {
        history.iter().find(|entry| rollout::revision(entry) == wanted).ok_or_else(|| {
            let known: Vec<String> = history.iter().map(|entry| rollout::revision(entry).to_string()).collect();
            Error::refused(format!("unable to find specified revision {wanted} in history"))
                .help(format!("it has {}", known.join(", ")))
        })?
    };
    if !is_deployment {
        return Ok((PatchType::Strategic, chosen["data"].clone()));
    }
    if workload["spec"]["paused"].is_true() {
        return Err(Error::refused("you cannot rollback a paused deployment"));
    }
    let template = rollout::template_in(chosen);
    if template == workload["spec"]["template"] {
        return Ok((PatchType::Merge, json!({})));
    }
    let kept = workload.annotations().entries().filter(|(key, _)| BOOKKEEPING.contains(&key.as_str()));
    let restored = chosen.annotations().entries().filter(|(key, _)| !BOOKKEEPING.contains(&key.as_str()));
    let annotations: Map<_, _> = kept.chain(restored).map(|(key, value)| (key.clone(), value.clone())).collect_map();
    // Replaced, not merged: a merge would leave the newer revision's fields behind.
    Ok((
        PatchType::Json,
        json!([
            { "op": "replace", "path": "/spec/template", "value": template },
            { "op": "add", "path": "/metadata/annotations", "value": annotations },
        ]),
    ))
}
