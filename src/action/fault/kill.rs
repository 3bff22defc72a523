//! Killing a container.

use std::time::Duration;

use indoc::indoc;

use crate::{
    action::{Call, Definition, On, form},
    base::Result,
    change::fault::{Fault, FaultKind, FaultTarget, KindCommand, OnKind, RunningContainer},
    event::Reach,
    sim::Primitive,
};

/// How long a kubelet gets to report that a container has ended.
const REPORT_TIMEOUT: Duration = Duration::from_secs(10);

pub static ACTION: Definition = Definition {
    name: "kill",
    on: On::POD,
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
    "},
    example: indoc! {r#"
        let first = web.pods()[0];
        let before = first.restarts;
        first.kill();
        eventually("1m", || first.restarts == before + 1 && first.ready);
    "#},
};

/// Waits for the pod's status, so that no later check passes on the status from before the kill.
fn kill(call: &Call, name: Option<&str>) -> Result<()> {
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
