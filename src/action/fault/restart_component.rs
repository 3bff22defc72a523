//! Restarting a component of the control plane.

use indoc::indoc;
use strum::{Display, EnumString, VariantNames};

use crate::{
    action::{Definition, On, arguments::parsed, form},
    base::text,
    change::fault::{FaultKind, FaultTarget, KindCommand, OnKind},
    event::Reach,
    sim::Primitive,
};

/// The kubelet starts the static pod's container again, after a back-off if it has done so lately.
const RESTART: &str = "running() { pgrep -f '^[^ ]*kube-{component} '; }; old=$(running); kill -KILL $old; \
    for try in $(seq 400); do running | grep -qvx $old && exit; sleep 1; done; exit 1";

pub static ACTION: Definition = Definition {
    name: "restart_component",
    on: On::Cluster,
    reach: Reach::ControlPlane,
    forms: &[form!(
        |call, name: Name| call.inject(call.fault(&ACTION.faults[0], FaultTarget::Component(name.to_string()))?)
    )],
    faults: &[FaultKind {
        key: "restart_component",
        noun: "component restart",
        simulated: Primitive::RestartComponent,
        on_kind: OnKind::Commands { inject: KindCommand::InNode(RESTART), cure: None, needs: None },
        cause: "restart kube-{component}, on the node that runs its leader",
        cure: None,
    }],
    gives: "",
    text: indoc! {r#"
        Kills the `"controller-manager"` or the `"scheduler"`, and returns once it has been started again. Its timers
        are lost: for example, a pod's `tolerationSeconds` start again.
    "#},
    example: indoc! {r#"
        restart_component("scheduler");
        web.scale(4);
        web.wait_ready();
    "#},
};

#[derive(Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
enum Name {
    ControllerManager,
    Scheduler,
}

parsed!(Name, |word| text::variant(word, || format!("{word:?} is not a component that can be restarted")));
