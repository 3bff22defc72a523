//! A machine that goes off, and comes back by itself.

use std::time::Duration;

use indoc::indoc;

use crate::{
    action::{
        Definition, On,
        arguments::{self, argument},
        form,
        options::Options,
    },
    change::fault::{Fault, FaultKind, KindCommand, OnKind},
    event::Reach,
    sim::Primitive,
};

const DEFAULT_DOWN: Duration = Duration::from_secs(60);

pub static ACTION: Definition = Definition {
    name: "reboot",
    on: On::NODE,
    reach: Reach::Machine { ends_pods: true },
    forms: &[form!(|call, options: Option<Down>| {
        let (fault, down) = (call.node_fault()?, options.and_then(|down| down.0).unwrap_or(DEFAULT_DOWN));
        call.inject(Fault { period: Some(down), ends: Some(fault.began + down), ..fault })
    })],
    faults: &[FaultKind {
        key: "reboot",
        noun: "reboot",
        simulated: Primitive::PowerOff,
        on_kind: OnKind::Commands {
            inject: KindCommand::Docker("kill"),
            cure: Some(KindCommand::Docker("start")),
            needs: None,
        },
        cause: "switch {node} off, without a shutdown, and on again after {seconds}s",
        cure: Some("switch {node} on, if it is still off"),
    }],
    gives: "",
    text: indoc! {"
        Switches the machine off, and on again after the option `down` (default 60 s). It returns at once. The node's
        containers then restart. `heal()` or a rollback brings it back early.
    "},
    example: indoc! {r#"
        let first = web.pods()[0];
        first.node.reboot(#{ down: "20s" });
        eventually("2m", || first.restarts == 1 && first.ready);
    "#},
};

struct Down(Option<Duration>);
argument!(Down, Options, |options| Options::only(options, "down", arguments::duration).map(Self));
