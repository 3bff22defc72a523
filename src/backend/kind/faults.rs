//! Real faults on kind's nodes, which are containers.

use crate::{
    backend::existing::Machines,
    base::{Error, Result},
    k8s::{Json, Object},
    sim::failure::{Fault, FaultCommand, FaultCommands},
};

/// Runs `BODY` for each rule that cuts a node off. kind's own network has IPv6 too.
const EACH_RULE: &str = "for tool in iptables $(ip -6 address show scope global | grep -q . && echo ip6tables); do \
    for rule in 'raw PREROUTING -i' 'mangle POSTROUTING -o'; do \
    set -- $rule; table=\"$tool -w -t $1\"; rule=\"$2 $3 eth+ -j DROP\"; BODY; done; done";
/// The runtime reads only the first file, so a broken one takes the pod network down until it goes.
const BROKEN_NETWORK: &str = "/etc/cni/net.d/00-kubedrill.conflist";

pub struct Containers;

impl Machines for Containers {
    fn supports(&self, fault: Fault) -> Result<()> {
        scripts(fault).map(drop)
    }

    fn commands(&self, node: &Object, fault: Fault) -> Result<FaultCommands> {
        if node.is_control_plane() {
            return Err(Error::skipped("on kind, a fault on the control-plane node would take the API server with it"));
        }
        let provider = node["spec"]["providerID"].text().strip_prefix("kind://");
        let container = provider.and_then(|path| path.rsplit('/').next());
        let container = container.ok_or_else(|| Error::refused(format!("{} has no machine behind it", node.name())))?;
        let docker = |words: &[&str]| FaultCommand {
            words: [&["docker"], words].concat().into_iter().map(Into::into).collect(),
            folder: None,
        };
        let inside = |script: &str| docker(&["exec", "--", container, "sh", "-efc", script]);
        Ok(match scripts(fault)? {
            Some([inject, cure]) => FaultCommands { inject: inside(&inject), cure: inside(&cure) },
            // Killed, not stopped: a machine that loses power does not shut down first.
            None => {
                FaultCommands { inject: docker(&["kill", "--", container]), cure: docker(&["start", "--", container]) }
            }
        })
    }
}

/// The shell scripts that cause and cure a fault from inside the node. Each can be run twice.
fn scripts(fault: Fault) -> Result<Option<[String; 2]>> {
    Ok(Some(match fault {
        Fault::PowerOff => return Ok(None),
        Fault::Partition => [
            "$table -C $rule 2>/dev/null || $table -I $rule",
            "while $table -C $rule 2>/dev/null; do $table -D $rule; done",
        ]
        .map(|body| EACH_RULE.replace("BODY", body)),
        // Just after a power cut, systemd does not answer yet.
        Fault::StopKubelet => ["stop", "start"]
            .map(|verb| format!("for try in $(seq 30); do systemctl {verb} kubelet && exit; sleep 1; done; exit 1")),
        Fault::ReportNotReady => [format!("echo broken > {BROKEN_NETWORK}"), format!("rm -f {BROKEN_NETWORK}")],
        Fault::Pressure(_) => {
            return Err(Error::skipped(format!(
                "real {fault} would strain this machine, which all of kind's nodes share"
            )));
        }
    }))
}
