//! Killing a container or a controller.

use std::time::Duration;

use indoc::indoc;

use crate::{
    action::{Call, Definition, On, form},
    base::{Error, Result},
    change::fault::{Fault, FaultKind, FaultTarget, KindCommand, OnKind, RunningContainer},
    event::Reach,
    k8s::kind::{CONTROLLER, POD},
    sim::Primitive,
};

/// How long a kubelet gets to report that a container has ended.
pub const REPORT_TIMEOUT: Duration = Duration::from_secs(10);

pub static ACTION: Definition = Definition {
    name: "kill",
    on: On::Each(|kind| [&POD, &CONTROLLER].contains(&kind)),
    reach: Reach::Container,
    forms: &[form!(|call, container: Option<String>| kill(call, container.as_deref()))],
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
        restart policy and back-off decide what follows. It returns once the kubelet has reported that, if it can.

        A [controller](controllers.md) that is killed stays down until `heal()` or the rollback starts it again.
    "},
    example: indoc! {r#"
        let first = web.pods()[0];
        let before = first.restarts;
        first.kill();
        eventually("1m", || first.restarts == before + 1 && first.ready);
    "#},
};

static OF_CONTROLLER: FaultKind = FaultKind {
    key: "kill_controller",
    noun: "kill",
    simulated: Primitive::KillController,
    on_kind: OnKind::Unavailable(""),
    cause: "stop the controller {component}",
    cure: Some("start the controller {component} again"),
};

/// Waits for the pod's status, so that no later check passes on the status from before the kill.
fn kill(call: &Call, name: Option<&str>) -> Result<()> {
    if call.target().kind == CONTROLLER {
        if name.is_some() {
            return Err(Error::usage("a controller has no containers").help("call kill() without an argument"));
        }
        return call.inject(call.fault(&OF_CONTROLLER, FaultTarget::Controller(call.target().name.clone()))?);
    }
    let (session, faults) = (call.drill.session()?, call.container_faults(name)?);
    faults.iter().try_for_each(|fault| call.inject(fault.clone()))?;
    let node = faults.first().and_then(|fault| fault.target.host());
    let silences = |fault: &Fault| fault.target.as_node() == node && fault.kind.simulated.silences();
    if session.breakage().faults().iter().any(silences) {
        return Ok(());
    }
    let was_killed = |container| {
        faults.iter().any(|fault| matches!(&fault.target, FaultTarget::Container(killed) if *killed == container))
    };
    let is_reported = || {
        let pod = session.view().get(call.target());
        pod.is_none_or(|pod| !RunningContainer::all_in(&pod).into_iter().any(was_killed))
    };
    if !call.drill.waiter().until(REPORT_TIMEOUT, &mut || Ok(is_reported()))? {
        call.drill.warn(format!("{} still shows its killed container as running", call.handle()));
    }
    Ok(())
}
