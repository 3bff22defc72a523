//! Setting a workload's number of replicas.

use indoc::indoc;
use serde_json::json;

use crate::{
    action::{Call, Definition, On, form},
    base::Result,
    change::{ByHand, Patch, Wording, qualified},
    cluster::PatchType,
    event::Reach,
    k8s::kind::{DEPLOYMENT, Kind, REPLICA_SET, STATEFUL_SET},
};

pub static ACTION: Definition = Definition {
    name: "scale",
    on: On::Each(applies),
    reach: Reach::Objects,
    forms: &[form!(|call, replicas: usize| scale(call, replicas))],
    faults: &[],
    gives: "",
    text: "Sets the number of replicas.",
    example: indoc! {r#"
        web.scale(5);
        eventually("1m", || web.ready_replicas == 5);
    "#},
};

pub fn applies(kind: &Kind) -> bool {
    [&DEPLOYMENT, &STATEFUL_SET, &REPLICA_SET].contains(&kind)
}

fn scale(call: &Call, replicas: usize) -> Result<()> {
    let target = call.target();
    let by_hand = ByHand::kubectl(&["scale", &qualified(target), &format!("--replicas={replicas}")]);
    let patch = Patch::Fixed(PatchType::Merge, json!({ "spec": { "replicas": replicas } }));
    call.edit(patch, Wording::new("scale", format_args!("{target} to {replicas}"), by_hand))
}
