//! Asking the Eviction API to remove a pod.

use indoc::indoc;
use serde_json::json;

use crate::{
    action::{Call, Definition, On, definition::Returned, form, object::delete},
    base::{Error, ErrorKind, Result, text::shell_line},
    change::{ByHand, Eviction, Operation, Wording},
    drill::NOTICE_TIMEOUT,
    event::Reach,
    k8s::{
        Object, Target,
        kind::{PDB, POD},
    },
};

pub static ACTION: Definition = Definition {
    name: "evict",
    on: On::One(|kind| *kind == POD),
    reach: Reach::Objects,
    forms: &[form!(|call| evict(call, None).map(|answer| Returned::Data(json!(answer))))],
    faults: &[],
    gives: "Map",
    text: indoc! {r#"
        Tries once to evict the pod. Gives `#{ evicted, status, reason }`, such as `false`, `429` and
        `"DisruptionBudget: …"`; a refusal is not a failure.
    "#},
    example: "assert(web.pods()[0].evict().evicted);",
};

/// One try. A refusal is an answer, not an error.
pub fn evict(call: &Call, grace_seconds: Option<i64>) -> Result<Eviction> {
    let (drill, pod, target) = (call.drill, call.handle(), call.target());
    drill.changes().check_allowed()?;
    let session = drill.session()?;
    if pod.slot()?.is_none() && session.api.get(target)?.is_none() {
        return Err(pod.missing().context("cannot evict it").into_kind(ErrorKind::Usage));
    }
    // A PDB that its controller has not seen yet refuses everything.
    let are_observed = || session.view().in_namespace(&PDB, pod.namespace()).iter().all(Object::is_observed);
    drill.waiter().until(NOTICE_TIMEOUT, &mut || Ok(are_observed()))?;
    let wording =
        Wording::new("evict", target, ByHand::Shell(command(target, grace_seconds))).lasting(delete::lasting(target));
    let effect = call.perform(Operation::Evict { subject: pod.subject(), grace_seconds }, wording)?;
    effect.eviction.ok_or_else(|| Error::cluster("the eviction got no answer"))
}

/// kubectl has no verb for one eviction.
fn command(pod: &Target, grace_seconds: Option<i64>) -> String {
    let mut body = json!({ "apiVersion": "policy/v1", "kind": "Eviction", "metadata": { "name": pod.name } });
    if let Some(seconds) = grace_seconds {
        body["deleteOptions"] = json!({ "gracePeriodSeconds": seconds });
    }
    let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", pod.namespace, pod.name);
    format!(
        "{} | {}",
        shell_line(&["echo", &body.to_string()]),
        shell_line(&["kubectl", "create", "--raw", &path, "-f", "-"])
    )
}
