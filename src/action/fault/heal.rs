//! Ending the faults of a node or of a pod.

use indoc::indoc;

use crate::{
    action::{Definition, On, form},
    change::{ByHand, Operation, Wording},
    event::Reach,
    k8s::kind::{NODE, POD},
};

pub static ACTION: Definition = Definition {
    name: "heal",
    on: On::Each(|kind| [&NODE, &POD].contains(&kind)),
    reach: Reach::OwnFaults,
    forms: &[form!(|call| {
        call.object()?;
        call.perform(Operation::Heal(call.target().clone()), Wording::new("heal", call.target(), ByHand::Nothing))
            .map(drop)
    })],
    faults: &[],
    gives: "",
    text: "Ends all the faults of the node, or of the pod's containers.",
    example: indoc! {r#"
        let gpu = node("gpu-1");
        gpu.report_not_ready();
        eventually("30s", || !gpu.ready);
        gpu.heal();
        gpu.wait_ready();
    "#},
};
