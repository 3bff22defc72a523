//! Replacing a workload's pods.

use indoc::indoc;
use serde_json::{Value, json};

use crate::{
    action::{Definition, On, form},
    base::{Error, Result},
    change::{ByHand, Patch, Wording, qualified},
    cluster::{Api, PatchType},
    event::Reach,
    k8s::{Json, Kind, Object},
};

const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";

pub static ACTION: Definition = Definition {
    name: "restart",
    on: On::Each(Kind::rolls_out),
    reach: Reach::Objects,
    forms: &[form!(|call| {
        let by_hand = ByHand::kubectl(&["rollout", "restart", &qualified(call.target())]);
        call.edit(Patch::Planned(Box::new(patch)), Wording::new("restart", call.target(), by_hand))
    })],
    faults: &[],
    gives: "",
    text: "Replaces the pods, as `kubectl rollout restart` does.",
    example: indoc! {r#"
        let before = web.pods();
        web.restart();
        eventually("2m", || before.all(|p| !p.exists));
    "#},
};

fn patch(workload: &Object, api: &Api) -> Result<(PatchType, Value)> {
    if workload["spec"]["paused"].is_true() {
        return Err(Error::refused("can't restart paused deployment"));
    }
    let now = api.clock.timestamp(api.clock.now());
    let mut stamp = format!("{now:.0}");
    // kubectl's timestamp has whole seconds, so a second restart within the same second would change nothing.
    if workload["spec"]["template"]["metadata"]["annotations"][RESTARTED_AT]
        .text()
        .starts_with(stamp.trim_end_matches('Z'))
    {
        stamp = now.to_string();
    }
    Ok((
        PatchType::Merge,
        json!({ "spec": { "template": { "metadata": { "annotations": { RESTARTED_AT: stamp } } } } }),
    ))
}
