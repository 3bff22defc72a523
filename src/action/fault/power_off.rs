//! Switching a node's machine off, without a shutdown.

use indoc::indoc;

use crate::{
    action::{Definition, On, form},
    change::fault::{FaultKind, KindCommand, OnKind},
    event::Reach,
    sim::Primitive,
};

pub static ACTION: Definition = Definition {
    name: "power_off",
    on: On::NODE,
    reach: Reach::Machine { ends_pods: true },
    forms: &[form!(|call| call.inject(call.node_fault()?))],
    faults: &[FaultKind {
        key: "power_off",
        noun: "power-off",
        simulated: Primitive::PowerOff,
        on_kind: OnKind::Commands {
            inject: KindCommand::Docker("kill"),
            cure: Some(KindCommand::Docker("start")),
            needs: None,
        },
        cause: "switch {node} off, without a shutdown",
        cure: Some("switch {node} on"),
    }],
    gives: "",
    text: "Switches the machine off, so that its containers restart when it comes back.",
    example: indoc! {r#"
        node("gpu-1").power_off();
        eventually("90s", || !node("gpu-1").ready);
    "#},
};
