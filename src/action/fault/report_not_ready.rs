//! Having a kubelet report that its node is not ready.

use indoc::indoc;

use crate::{
    action::{Definition, On, form},
    change::fault::{FaultKind, KindCommand, OnKind},
    event::Reach,
    sim::Primitive,
};

// The runtime reads only the first CNI config, so a broken one takes the pod network down until it is removed.
const BREAK: &str = "echo broken > /etc/cni/net.d/00-kubedrill.conflist";
const REPAIR: &str = "rm -f /etc/cni/net.d/00-kubedrill.conflist";

pub static ACTION: Definition = Definition {
    name: "report_not_ready",
    on: On::NODE,
    reach: Reach::Machine { ends_pods: false },
    forms: &[form!(|call| call.inject(call.node_fault()?))],
    faults: &[FaultKind {
        key: "report_not_ready",
        noun: "not-ready report",
        simulated: Primitive::ReportNotReady,
        on_kind: OnKind::Commands {
            inject: KindCommand::InNode(BREAK),
            cure: Some(KindCommand::InNode(REPAIR)),
            needs: None,
        },
        cause: "make the kubelet on {node} report NotReady, as by stopping the container runtime",
        cure: Some("repair what makes the kubelet on {node} report NotReady"),
    }],
    gives: "",
    text: "Has the kubelet report Ready=False. It keeps its pods and starts no new ones.",
    example: indoc! {r#"
        node("gpu-1").report_not_ready();
        eventually("30s", || node("gpu-1").condition("Ready") == "False");
    "#},
};
