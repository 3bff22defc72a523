//! Killing a container.

use indoc::indoc;

use crate::{
    action::{Definition, On, form},
    change::fault::{FaultKind, KindCommand, OnKind},
    event::Reach,
    sim::Primitive,
};

pub static ACTION: Definition = Definition {
    name: "kill",
    on: On::POD,
    reach: Reach::Container,
    forms: &[form!(|call, container: Option<String>| {
        let faults = call.container_faults(container.as_deref())?;
        faults.into_iter().try_for_each(|fault| call.inject(fault))
    })],
    faults: &[FaultKind {
        key: "kill",
        noun: "container kill",
        simulated: Primitive::KillContainer,
        on_kind: OnKind::Commands {
            inject: KindCommand::InNode("ctr -n k8s.io tasks kill --signal SIGKILL {container_id}"),
            cure: None,
            needs: None,
        },
        cause: "on its node, send SIGKILL to the container {container} of the pod {pod}",
        cure: None,
    }],
    gives: "",
    text: indoc! {"
        Sends SIGKILL to the container of that name, or to every running one. It exits with code 137, and the pod's
        restart policy and back-off decide what follows.
    "},
    example: indoc! {r#"
        let first = web.pods()[0];
        first.kill();
        eventually("1m", || first.restarts == 1 && first.ready);
    "#},
};
