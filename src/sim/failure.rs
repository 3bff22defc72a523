//! The ways in which a node can fail.

use std::{fmt, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::k8s::{Object, node::Pressure};

/// A failure of a node, which lasts until it is healed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// No contact with the cluster; pods keep running.
    Partition,
    /// The kubelet is down; pods keep running.
    StopKubelet,
    /// The machine is off, and its containers with it.
    PowerOff,
    /// The kubelet reports pressure and evicts pods.
    Pressure(Pressure),
    /// The kubelet says that the node is not ready.
    ReportNotReady,
}

/// A command that causes or cures a fault on a real machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FaultCommand {
    pub words: Vec<String>,
    /// Where it runs. Another machine has no such folder, so it is never stored.
    #[serde(skip)]
    pub folder: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct FaultCommands {
    pub inject: FaultCommand,
    pub cure: FaultCommand,
}

impl Fault {
    /// Each fault, by the name that it has in the configuration.
    pub const NAMED: [(&str, Self); 7] = [
        ("partition", Self::Partition),
        ("stop_kubelet", Self::StopKubelet),
        ("power_off", Self::PowerOff),
        ("report_not_ready", Self::ReportNotReady),
        ("memory_pressure", Self::Pressure(Pressure::Memory)),
        ("disk_pressure", Self::Pressure(Pressure::Disk)),
        ("pid_pressure", Self::Pressure(Pressure::Pid)),
    ];

    pub fn key(self) -> &'static str {
        Self::NAMED.iter().find(|(_, own)| *own == self).map_or("", |(name, _)| name)
    }

    /// Whether Kubernetes has noticed it, or a worse one, by the Node's conditions.
    pub(crate) fn shows_in(self, node: &Object) -> bool {
        node.condition("Ready")["status"] == "Unknown"
            || match self {
                Self::Pressure(pressure) => node.has_condition(pressure.condition()),
                _ => !self.silences() && !node.is_ready(),
            }
    }

    /// Whether the control plane stops hearing from the node.
    pub(crate) fn silences(self) -> bool {
        matches!(self, Self::Partition | Self::StopKubelet | Self::PowerOff)
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Partition => f.write_str("partition"),
            Self::StopKubelet => f.write_str("stopped kubelet"),
            Self::PowerOff => f.write_str("power-off"),
            Self::Pressure(pressure) => write!(f, "{} pressure", pressure),
            Self::ReportNotReady => f.write_str("not-ready report"),
        }
    }
}
