//! Cutting a node off from the network.

use indoc::indoc;

use crate::{
    action::{Definition, On, form},
    change::fault::{FaultKind, KindCommand, OnKind},
    event::Reach,
    sim::Primitive,
};

/// A script that runs `$body` for each rule that cuts a node off. kind's own network has IPv6 too.
macro_rules! for_each_rule {
    ($body:literal) => {
        concat!(
            "for tool in iptables $(ip -6 address show scope global | grep -q . && echo ip6tables); do ",
            "for rule in 'raw PREROUTING -i' 'mangle POSTROUTING -o'; do ",
            "set -- $rule; table=\"$tool -w -t $1\"; rule=\"$2 $3 eth+ -j DROP\"; ",
            $body,
            "; done; done"
        )
    };
}

const CUT: &str = for_each_rule!("$table -C $rule 2>/dev/null || $table -I $rule");
const RECONNECT: &str = for_each_rule!("while $table -C $rule 2>/dev/null; do $table -D $rule; done");

pub static ACTION: Definition = Definition {
    name: "partition",
    on: On::NODE,
    reach: Reach::Machine { ends_pods: false },
    forms: &[form!(|call| call.inject(call.node_fault()?))],
    faults: &[FaultKind {
        key: "partition",
        noun: "partition",
        simulated: Primitive::Partition,
        on_kind: OnKind::Commands {
            inject: KindCommand::InNode(CUT),
            cure: Some(KindCommand::InNode(RECONNECT)),
            needs: None,
        },
        cause: "cut {node} off from the network, and leave it running",
        cure: Some("reconnect {node} to the network"),
    }],
    gives: "",
    text: indoc! {"
        Cuts the node off from the control plane, while its pods keep running. [Faults](simulated-nodes.md#faults)
        compares this with the others.
    "},
    example: indoc! {r#"
        node("gpu-1").partition();
        eventually("90s", || node("gpu-1").has_taint("node.kubernetes.io/unreachable"));
    "#},
};
