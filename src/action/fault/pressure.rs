//! Having a node run short of memory, disk space or process ids.

use indoc::indoc;

use crate::{
    action::{Definition, On, arguments::parsed, form},
    base::Error,
    change::fault::{Fault, FaultKind, OnKind},
    event::Reach,
    k8s::node::Pressure,
    sim::Primitive,
};

macro_rules! pressure {
    ($word:literal, $pressure:ident) => {
        FaultKind {
            key: concat!($word, "_pressure"),
            noun: concat!($word, " pressure"),
            simulated: Primitive::Pressure(Pressure::$pressure),
            on_kind: OnKind::Unavailable("would strain this machine, which all of kind's nodes share"),
            cause: concat!("put {node} under ", $word, " pressure, until its kubelet reports it"),
            cure: Some(concat!("relieve the ", $word, " pressure on {node}")),
        }
    };
}

pub static ACTION: Definition = Definition {
    name: "pressure",
    on: On::NODE,
    reach: Reach::Machine { ends_pods: true },
    forms: &[form!(|call, resource: Pressure| {
        let kind =
            ACTION.fault(Some(&resource.to_string())).ok_or_else(|| Error::usage("there is no such pressure"))?;
        call.inject(Fault { kind, ..call.node_fault()? })
    })],
    faults: &[pressure!("memory", Memory), pressure!("disk", Disk), pressure!("pid", Pid)],
    gives: "",
    text: r#"Has the kubelet report `"memory"`, `"disk"` or `"pid"` pressure, and evict pods."#,
    example: indoc! {r#"
        node("gpu-1").pressure("disk");
        eventually("30s", || node("gpu-1").has_taint("node.kubernetes.io/disk-pressure"));
    "#},
};

parsed!(Pressure, Pressure::parse);
