//! A cluster that is someone else's: used under guards, with the journal stored in it.

mod dry_run;

mod preflight;
pub mod timings;

use std::{path::PathBuf, sync::Arc};

use super::{Backend, Launcher, machines::Machines};
use crate::{
    base::{Error, Result, Stop, workspace::Workspace},
    change::{
        access::{AccessPolicy, ClusterAccess, Guards},
        fault::{Fault, FaultCommands, FaultKind},
        store::JournalStore,
    },
    cluster::{Api, Connection, Site},
    event::Notify,
    k8s::{kind::NODE, version::Version},
    sim::Fleet,
    spec::{ClusterSpec, node_mapping::NodeMapping},
};

pub use dry_run::DryRun;

pub use preflight::{Allowance, Preflight};

pub const NAME: &str = "existing";

/// A scenario that does not call `cluster()` takes the nodes that there are.
fn any_cluster() -> ClusterSpec {
    ClusterSpec { pools: Default::default(), ..ClusterSpec::default() }
}

pub struct Existing {
    name: &'static str,
    site: Site,
    version: Version,
    namespace: Option<String>,
    guards: Option<Guards>,
    machines: Arc<dyn Machines>,
    journal_store: Arc<JournalStore>,
}

impl Existing {
    /// Takes the cluster's Lease, which is held until [`Launcher::finish`].
    pub fn claim(
        name: &'static str,
        site: Site,
        preflight: Preflight,
        guarded: bool,
        machines: Arc<dyn Machines>,
    ) -> Result<Self> {
        let journal_store = Arc::new(JournalStore::claim(&site, &[], None)?);
        let Preflight { version, namespace, guards, .. } = preflight;
        Ok(Self { name, site, version, namespace, guards: guarded.then_some(guards), machines, journal_store })
    }
}

impl Launcher for Existing {
    fn name(&self) -> &'static str {
        self.name
    }

    fn version(&self) -> Version {
        self.version
    }

    fn has_real_pods(&self) -> bool {
        true
    }

    fn supports(&self, fault: &FaultKind) -> Result<()> {
        self.machines.supports(fault)
    }

    fn default_spec(&self) -> ClusterSpec {
        any_cluster()
    }

    fn launch(&self, spec: &ClusterSpec, _notify: Notify, _stop: &Stop) -> Result<Box<dyn Backend>> {
        self.journal_store.check_empty()?;
        let connection = self.site.connect()?;
        let policy = policy_for(&connection.api, spec, &self.namespace, &self.guards)?;
        let policy = AccessPolicy { journal_store: Some(self.journal_store.clone()), ..policy };
        Ok(Box::new(ExistingCluster {
            connection,
            workspace: Workspace::create()?,
            policy,
            machines: Some(self.machines.clone()),
        }))
    }

    fn most_at_once(&self) -> Option<usize> {
        Some(1)
    }

    fn finish(&self, _notify: Notify) -> Result<()> {
        self.journal_store.release()
    }

    fn recovery_command(&self) -> Option<String> {
        Some(self.site.recovery_command.clone())
    }
}

/// A connection to the existing cluster, for one scenario or one recovery.
pub struct ExistingCluster {
    connection: Connection,
    workspace: Workspace,
    policy: AccessPolicy,
    /// Absent in a recovery, which causes no faults.
    machines: Option<Arc<dyn Machines>>,
}
impl ExistingCluster {
    /// For undoing what `journal_store` holds. The journal has the cures, so no configuration is needed.
    pub fn to_recover(site: &Site, journal_store: Arc<JournalStore>) -> Result<Self> {
        let (policy, machines) = (AccessPolicy { journal_store: Some(journal_store), ..AccessPolicy::default() }, None);
        Ok(Self { connection: site.connect()?, workspace: Workspace::create()?, policy, machines })
    }
}

impl ClusterAccess for ExistingCluster {
    fn api(&self) -> &Api {
        &self.connection.api
    }

    fn check(&self) -> Result<()> {
        self.policy.journal_store.as_deref().map_or(Ok(()), JournalStore::check)
    }

    fn write_kubeconfig(&self, namespace: &str) -> Result<PathBuf> {
        self.workspace.write_kubeconfig(&self.connection.kubeconfig()?, namespace)
    }

    fn outlives_scenario(&self) -> bool {
        true
    }

    fn fleet(&self) -> Option<&Fleet> {
        None
    }

    fn fault_commands(&self, fault: &Fault) -> Result<Option<FaultCommands>> {
        self.machines.as_ref().map(|machines| machines.commands_for(self.api(), fault)).transpose()
    }

    fn policy(&self) -> Option<&AccessPolicy> {
        Some(&self.policy)
    }
}

impl Backend for ExistingCluster {
    fn context(&self) -> String {
        self.connection.context.clone()
    }

    /// Not collected: a shared cluster's logs hold other users' data.
    fn component_logs(&self) -> Vec<(String, String)> {
        vec![]
    }
}

/// Skips the scenario unless the cluster meets `spec`.
pub(super) fn policy_for(
    api: &Api,
    spec: &ClusterSpec,
    namespace: &Option<String>,
    guards: &Option<Guards>,
) -> Result<AccessPolicy> {
    if spec.capture.is_some() {
        return Err(Error::skipped("it starts from a capture of its own"));
    }
    timings::require(api, spec)?;
    let allowed = guards.as_ref().and_then(|guards| guards.nodes.as_ref());
    let mapping = NodeMapping::choose(spec, &api.list(&NODE, "")?, allowed)?;
    Ok(AccessPolicy { namespace: namespace.clone(), guards: guards.clone(), mapping, journal_store: None })
}
