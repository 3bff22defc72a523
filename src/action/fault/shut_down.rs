//! A graceful shutdown of a node, in which its kubelet ends the pods first.

use std::time::Duration;

use indoc::indoc;
use serde_json::Value;

use crate::{
    action::{
        Definition, On,
        arguments::{self, argument},
        form,
        options::Options,
    },
    base::{Error, Result},
    change::fault::{Fault, FaultKind, KindCommand, OnKind},
    event::Reach,
    sim::Primitive,
};

const DEFAULT_GRACE: Duration = Duration::from_secs(30);

/// kind's kubelets have no grace period, so this one is given one first. It learns of the shutdown from logind, which is
/// started without devices so that it leaves the host's terminals and power button alone. All that is written is under
/// /run, and so is gone after the shutdown.
const SHUT_DOWN: &str = concat!(
    "mkdir -p /run/systemd/logind.conf.d; ",
    // The machine stays on a little longer, for the kubelet to report the pods that used up the grace period.
    r"printf '[Login]\nNAutoVTs=0\nReserveVT=0\nInhibitDelayMaxSec=%s\n' $(({seconds} + 6)) > /run/systemd/logind.conf.d/kubedrill.conf; ",
    "sed 's/^shutdownGracePeriod:.*/shutdownGracePeriod: {seconds}s/' /var/lib/kubelet/config.yaml > /run/kubelet.yaml; ",
    "mount --bind /run/kubelet.yaml /var/lib/kubelet/config.yaml; systemctl start dbus; systemctl stop systemd-logind; ",
    "systemd-run --unit kubedrill-logind -p Type=notify -p PrivateDevices=yes /lib/systemd/systemd-logind; ",
    // Without this delay, the machine is off before the kubelet has reported the pods that it ended.
    "systemd-run systemd-inhibit --what=shutdown --mode=delay sleep infinity; systemctl restart kubelet; ",
    // Docker starts a kind node again that ends with any code but 0, and one that powers off does.
    "mkdir -p /run/systemd/system/systemd-poweroff.service.d; ",
    r"printf '[Unit]\nSuccessAction=exit-force\nSuccessActionExitStatus=0\n' > /run/systemd/system/systemd-poweroff.service.d/kubedrill.conf; ",
    "systemctl daemon-reload; ",
    // A kubelet that has not taken its pods on again would reject them, and not end them in good order.
    "for try in $(seq 60); do systemd-inhibit --list | grep -q kubelet && sleep 8 && exec systemctl poweroff; sleep 1; done; exit 1",
);

pub static ACTION: Definition = Definition {
    name: "shut_down",
    on: On::NODE,
    reach: Reach::Machine { ends_pods: true },
    forms: &[form!(|call, options: Option<Grace>| {
        let period = Some(options.and_then(|grace| grace.0).unwrap_or(DEFAULT_GRACE));
        call.inject(Fault { period, ..call.node_fault()? })
    })],
    faults: &[FaultKind {
        key: "shut_down",
        noun: "shutdown",
        simulated: Primitive::ShutDown,
        on_kind: OnKind::Commands {
            inject: KindCommand::InNode(SHUT_DOWN),
            cure: Some(KindCommand::Docker("restart")),
            needs: Some((
                "ls /usr/bin/dbus-daemon /lib/systemd/systemd-logind",
                "D-Bus and logind, which tell the kubelet of it",
            )),
        },
        cause: "shut {node} down in good order, with its kubelet's shutdownGracePeriod at {seconds}s",
        cure: Some("switch {node} on"),
    }],
    gives: "",
    text: indoc! {"
        Shuts the machine down gracefully. Its kubelet reports NotReady and ends the pods within the option `grace`
        (default 30 s). They stay as Failed, with the reason `Terminated`. The machine is then off until `heal()`.
    "},
    example: indoc! {r#"
        let host = web.nodes()[0];
        let ended = host.pods();
        host.shut_down(#{ grace: "10s" });
        eventually("1m", || ended.all(|p| p.phase == "Failed" && p.reason == "Terminated"));
        ended.delete();
    "#},
};

struct Grace(Option<Duration>);
argument!(Grace, Options, |options| Options::only(options, "grace", read_grace).map(Self));

fn read_grace(value: &Value) -> Result<Duration> {
    let grace = arguments::duration(value)?;
    if grace < Duration::from_secs(1) {
        return Err(Error::usage("a graceful shutdown needs at least 1s").help("for none, use power_off()"));
    }
    Ok(grace)
}
