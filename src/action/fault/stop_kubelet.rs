//! Stopping a node's kubelet.

use indoc::indoc;

use crate::{
    action::{Definition, On, form},
    change::fault::{FaultKind, KindCommand, OnKind},
    event::Reach,
    sim::Primitive,
};

// Just after a power cut, systemd does not answer yet.
const STOP: &str = "for try in $(seq 30); do systemctl stop kubelet && exit; sleep 1; done; exit 1";
const START: &str = "for try in $(seq 30); do systemctl start kubelet && exit; sleep 1; done; exit 1";

pub static ACTION: Definition = Definition {
    name: "stop_kubelet",
    on: On::NODE,
    reach: Reach::Machine { ends_pods: false },
    forms: &[form!(|call| call.inject(call.node_fault()?))],
    faults: &[FaultKind {
        key: "stop_kubelet",
        noun: "stopped kubelet",
        simulated: Primitive::StopKubelet,
        on_kind: OnKind::Commands {
            inject: KindCommand::InNode(STOP),
            cure: Some(KindCommand::InNode(START)),
            needs: None,
        },
        cause: "stop the kubelet on {node}",
        cure: Some("start the kubelet on {node}"),
    }],
    gives: "",
    text: "Stops the node's kubelet, which admits its pods afresh when it comes back.",
    example: indoc! {r#"
        node("gpu-1").stop_kubelet();
        eventually("90s", || node("gpu-1").condition("Ready") == "Unknown");
    "#},
};
