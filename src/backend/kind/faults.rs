//! Real faults on kind's nodes, which are containers.

use super::tools;
use crate::{
    backend::machines::{Machines, fill_in},
    base::{Error, Result},
    change::fault::{Fault, FaultCommand, FaultCommands, FaultKind, KindCommand, OnKind},
    k8s::{Json, Object},
};

pub struct Containers;

fn unavailable(fault: &FaultKind, reason: &str) -> Error {
    Error::skipped(format!("real {} {reason}", fault.noun))
}

impl Machines for Containers {
    fn supports(&self, fault: &FaultKind) -> Result<()> {
        if let OnKind::Unavailable(reason) = fault.on_kind { Err(unavailable(fault, reason)) } else { Ok(()) }
    }

    fn commands(&self, fault: &Fault, node: Option<&Object>) -> Result<FaultCommands> {
        let node = node.ok_or_else(|| Error::cluster("the kind cluster has no control-plane node"))?;
        if node.is_control_plane() && fault.target.as_node().is_some() {
            return Err(Error::skipped("on kind, a fault on the control-plane node would take the API server with it"));
        }
        let provider = node["spec"]["providerID"].text().strip_prefix("kind://");
        let container = provider.and_then(|path| path.rsplit('/').next());
        let container = container.ok_or_else(|| Error::refused(format!("{} has no machine behind it", node.name())))?;
        let command = |command: &KindCommand| {
            let words = match *command {
                KindCommand::Docker(verb) => ["docker", verb, "--", container].map(Into::into).into(),
                KindCommand::InNode(script) => {
                    let script = fill_in(script, fault, Some(node))?;
                    ["docker", "exec", "--", container, "sh", "-efc", &script].map(Into::into).into()
                }
            };
            Ok::<_, Error>(FaultCommand { words, folder: None })
        };
        let (inject, cure, needs) = match &fault.kind.on_kind {
            OnKind::Commands { inject, cure, needs } => (inject, cure, needs),
            OnKind::Unavailable(reason) => return Err(unavailable(fault.kind, reason)),
        };
        if let Some((test, lack)) = needs {
            // Ignore a failed `docker exec`: the node may be off, which injecting the fault will report.
            let script = format!("{test} >/dev/null || echo lacking");
            let answer = tools::docker(&["exec", "--", container, "sh", "-c", &script], || Error::cluster(""));
            if answer.is_ok_and(|said| !said.is_empty()) {
                return Err(Error::skipped(format!(
                    "it needs a {}, and the node image has no {lack}",
                    fault.kind.noun
                )));
            }
        }
        Ok(FaultCommands { inject: command(inject)?, cure: cure.as_ref().map(command).transpose()? })
    }
}
