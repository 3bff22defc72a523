//! Stopping a container's processes where they are.

use indoc::indoc;

use crate::{
    action::{Call, Definition, On, form},
    base::Result,
    change::fault::{FaultKind, FaultTarget, KindCommand, OnKind},
    event::Reach,
    k8s::pod,
    sim::Primitive,
};

/// The container may have gone since, or its node may have been restarted.
const RESUME: &str = "if ctr -n k8s.io tasks list --quiet | grep -q {container_id}; then \
    ctr -n k8s.io tasks kill --all --signal SIGCONT {container_id} || ! ctr -n k8s.io tasks list | grep {container_id}.*RUNNING; fi";

pub static ACTION: Definition = Definition {
    name: "hang",
    on: On::POD,
    reach: Reach::Container,
    forms: &[form!(|call, container: Option<String>| hang(call, container.as_deref()))],
    faults: &[FaultKind {
        key: "hang",
        noun: "container hang",
        simulated: Primitive::HangContainer,
        on_kind: OnKind::Commands {
            inject: KindCommand::InNode("ctr -n k8s.io tasks kill --all --signal SIGSTOP {container_id}"),
            cure: Some(KindCommand::InNode(RESUME)),
            needs: None,
        },
        cause: "on its node, send SIGSTOP to every process in the container {container} of the pod {pod}",
        cure: Some(
            "send SIGCONT to every process in the container {container} of the pod {pod}, unless it has been restarted",
        ),
    }],
    gives: "",
    text: indoc! {"
        The program in the container of that name, or in every running one, stops answering. Its probes fail, except a
        `tcpSocket` one. That lasts until a liveness probe has it restarted, or until `heal()`.
    "},
    example: indoc! {"
        let first = web.pods()[0];
        first.hang();
        assert(first.ready && !first.working);
        first.heal();
        assert(first.working);
    "},
};

fn hang(call: &Call, name: Option<&str>) -> Result<()> {
    for fault in call.container_faults(name)? {
        if let FaultTarget::Container(container) = &fault.target
            && !call.drill.settings().launcher.has_real_pods()
        {
            note_probes(call, &container.name)?;
        }
        call.inject(fault)?;
    }
    Ok(())
}

/// Reports how exec and tcpSocket probes react to a hang: the first is an assumption, and the second is surprising.
fn note_probes(call: &Call, name: &str) -> Result<()> {
    let pod = call.object()?;
    let containers = pod::containers(&pod["spec"]).filter(|container| container["name"] == name);
    for probe in containers.flat_map(|container| [&container["readinessProbe"], &container["livenessProbe"]]) {
        let text = match (probe["exec"].is_object(), probe["tcpSocket"].is_object()) {
            (true, _) => "its exec probe is taken to ask the program, and so to fail while that hangs",
            (_, true) => {
                "its tcpSocket probe goes on passing, since the kernel accepts connections for a hung program. \
                 A real one fails once the program's backlog of connections is full"
            }
            _ => continue,
        };
        call.drill.assumptions().assume(call.handle().to_string(), format!("for the container {name}, {text}"));
    }
    Ok(())
}
