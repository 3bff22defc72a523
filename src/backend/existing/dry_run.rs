//! A rehearsal on a twin of the cluster, under the same policy. The real one is only read.

use std::{path::PathBuf, sync::Arc};

use super::{Preflight, any_cluster, policy_for, timings};
use crate::{
    backend::{Backend, Launcher, machines::Machines},
    base::{Result, Stop},
    change::{
        access::{AccessPolicy, ClusterAccess},
        fault::{Fault, FaultCommands, FaultKind},
    },
    cluster::{Api, Connection, Site},
    event::Notify,
    k8s::version::Version,
    sim::Fleet,
    spec::{ClusterSpec, capture::Capture},
};

/// What the scenarios of a dry run share.
struct Original {
    connection: Connection,
    preflight: Preflight,
    machines: Arc<dyn Machines>,
}

pub struct DryRun {
    original: Arc<Original>,
    twin: ClusterSpec,
    simulator: Arc<dyn Launcher>,
}

impl DryRun {
    /// Captures the cluster. There is a dry run for each of the `simulators`, which builds its twins.
    pub fn prepare(
        site: &Site,
        preflight: Preflight,
        machines: Arc<dyn Machines>,
        simulators: Vec<Arc<dyn Launcher>>,
        notify: Notify,
        stop: &Stop,
    ) -> Result<Vec<Arc<dyn Launcher>>> {
        let connection = site.connect()?;
        let capture = Capture::take(&connection.api, notify, stop)?;
        let (node_grace, default_toleration) = timings::stated(&connection.api)?;
        let twin = ClusterSpec { node_grace, default_toleration, ..ClusterSpec::twin_of(capture.into()) };
        let original = Arc::new(Original { connection, preflight, machines });
        let dry_run = |simulator| Arc::new(Self { original: original.clone(), twin: twin.clone(), simulator }) as _;
        Ok(simulators.into_iter().map(dry_run).collect())
    }
}

impl Launcher for DryRun {
    fn name(&self) -> &'static str {
        "dry-run"
    }

    fn version(&self) -> Version {
        self.simulator.version()
    }

    fn has_real_pods(&self) -> bool {
        false
    }

    fn supports(&self, fault: &FaultKind) -> Result<()> {
        self.original.machines.supports(fault)
    }

    fn default_spec(&self) -> ClusterSpec {
        any_cluster()
    }

    fn launch(&self, spec: &ClusterSpec, notify: Notify, stop: &Stop) -> Result<Box<dyn Backend>> {
        let Original { connection, preflight, .. } = &*self.original;
        let policy = policy_for(&connection.api, spec, &preflight.namespace, &Some(preflight.guards.clone()))?;
        Ok(Box::new(Twin {
            copy: self.simulator.launch(&self.twin, notify, stop)?,
            original: self.original.clone(),
            policy,
        }))
    }

    fn set_reuse(&self, reuses: bool) {
        self.simulator.set_reuse(reuses);
    }

    fn finish(&self, notify: Notify) -> Result<()> {
        self.simulator.finish(notify)
    }
}

struct Twin {
    copy: Box<dyn Backend>,
    original: Arc<Original>,
    policy: AccessPolicy,
}

impl ClusterAccess for Twin {
    fn api(&self) -> &Api {
        self.copy.api()
    }

    fn check(&self) -> Result<()> {
        self.copy.check()
    }

    fn write_kubeconfig(&self, namespace: &str) -> Result<PathBuf> {
        self.copy.write_kubeconfig(namespace)
    }

    fn fleet(&self) -> Option<&Fleet> {
        self.copy.fleet()
    }

    fn restart_component(&self, name: &str) -> Result<()> {
        self.copy.restart_component(name)
    }

    /// The commands are displayed, not run. A capture has no node addresses, so they come from the real cluster.
    fn fault_commands(&self, fault: &Fault) -> Result<Option<FaultCommands>> {
        self.original.machines.commands_for(&self.original.connection.api, fault).map(Some)
    }

    fn policy(&self) -> Option<&AccessPolicy> {
        Some(&self.policy)
    }
}

impl Backend for Twin {
    fn context(&self) -> String {
        self.original.connection.context.clone()
    }

    fn component_logs(&self) -> Vec<(String, String)> {
        self.copy.component_logs()
    }
}
