//! Marking a node unschedulable.

use indoc::indoc;
use serde_json::json;

use crate::{
    action::{Call, Definition, On, form},
    base::Result,
    change::{ByHand, Patch, Wording},
    cluster::PatchType,
    event::Reach,
};

pub static ACTION: Definition = Definition {
    name: "cordon",
    on: On::NODE,
    reach: Reach::Objects,
    forms: &[form!(|call| set(call, true))],
    faults: &[],
    gives: "",
    text: "Marks the node unschedulable.",
    example: indoc! {r#"
        zone("a").cordon();
        assert(node("general-1").cordoned);
    "#},
};

pub(super) fn set(call: &Call, is_cordoned: bool) -> Result<()> {
    let (target, verb) = (call.target(), if is_cordoned { "cordon" } else { "uncordon" });
    let patch = Patch::Fixed(PatchType::Merge, json!({ "spec": { "unschedulable": is_cordoned.then_some(true) } }));
    call.edit(patch, Wording::new(verb, target, ByHand::kubectl(&[verb, &target.name])))
}
