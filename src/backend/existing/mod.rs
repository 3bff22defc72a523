//! A cluster that is someone else's: used under guards, with the journal stored in it.

mod dry_run;
pub mod lease;
mod ledger;
mod machines;
mod survey;
pub mod timings;

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

pub use dry_run::DryRun;
pub use ledger::{Ledger, Standing, StoredJournal};
pub use machines::{ConfiguredFaults, Machines};
pub use survey::{Allowance, Survey};

use super::{Backend, Launcher, Notify, workspace::Workspace};
use crate::{
    clock::Stop,
    cluster::{Api, Connection},
    model::{
        Error, Result,
        fault::{Fault, FaultCommands},
        guards::Guards,
        kind::NODE,
        roster::Roster,
        spec::ClusterSpec,
        text::shell_line,
        version::Version,
    },
    sim::Fleet,
};

pub const NAME: &str = "existing";
/// Every cluster has it, so the journal and the Lease need no namespace made for them.
const LEDGER_NAMESPACE: &str = "default";

/// Where a cluster is.
pub struct Site {
    kubeconfig: Option<PathBuf>,
    pub context: String,
    pub recovery_command: String,
    /// Holds a kubeconfig that is ours.
    _workspace: Option<Workspace>,
}

impl Site {
    pub fn new(kubeconfig: Option<&Path>, context: &str) -> Self {
        let file = kubeconfig.map(|path| path.to_string_lossy());
        let file = file.iter().flat_map(|path| ["--kubeconfig", path]);
        let words: Vec<&str> = ["kubedrill", "recover", "--context", context].into_iter().chain(file).collect();
        Self {
            kubeconfig: kubeconfig.map(Into::into),
            context: context.into(),
            recovery_command: shell_line(&words),
            _workspace: None,
        }
    }

    pub(super) fn from_text(kubeconfig: &str, context: String, recovery_command: String) -> Result<Self> {
        let workspace = Workspace::create()?;
        Ok(Self {
            kubeconfig: Some(workspace.write("kubeconfig", kubeconfig)?),
            context,
            recovery_command,
            _workspace: Some(workspace),
        })
    }

    pub fn connect(&self) -> Result<Connection> {
        Connection::open(self.kubeconfig.as_deref(), &self.context)
    }
}

/// How one scenario may use a cluster that is someone else's.
#[derive(Default)]
pub struct Terms {
    /// An existing namespace to be the scenario's own.
    pub namespace: Option<String>,
    /// Without them, anything goes that can be undone.
    pub guards: Option<Guards>,
    pub roster: Roster,
    /// Absent in a dry run.
    pub ledger: Option<Arc<Ledger>>,
}

impl Terms {
    /// Skips the scenario unless the cluster meets `spec`.
    fn settle(api: &Api, spec: &ClusterSpec, namespace: &Option<String>, guards: &Option<Guards>) -> Result<Self> {
        if spec.capture.is_some() {
            return Err(Error::skipped("it starts from a capture of its own"));
        }
        timings::require(api, spec)?;
        let allowed = guards.as_ref().and_then(|guards| guards.nodes.as_ref());
        let roster = Roster::cast(spec, &api.list(&NODE, "")?, allowed)?;
        Ok(Self { namespace: namespace.clone(), guards: guards.clone(), roster, ledger: None })
    }
}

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
    ledger: Arc<Ledger>,
}

impl Existing {
    /// Takes the cluster's Lease, which is held until [`Launcher::finish`].
    pub fn claim(
        name: &'static str,
        site: Site,
        survey: Survey,
        guarded: bool,
        machines: Arc<dyn Machines>,
    ) -> Result<Self> {
        let ledger = Arc::new(Ledger::claim(&site, &[], None)?);
        let Survey { version, namespace, guards, .. } = survey;
        Ok(Self { name, site, version, namespace, guards: guarded.then_some(guards), machines, ledger })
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

    fn supports(&self, fault: Fault) -> Result<()> {
        self.machines.supports(fault)
    }

    fn default_spec(&self) -> ClusterSpec {
        any_cluster()
    }

    fn launch(&self, spec: &ClusterSpec, _notify: Notify, _stop: &Stop) -> Result<Box<dyn Backend>> {
        self.ledger.check_empty()?;
        let connection = self.site.connect()?;
        let terms = Terms::settle(&connection.api, spec, &self.namespace, &self.guards)?;
        let terms = Terms { ledger: Some(self.ledger.clone()), ..terms };
        Ok(Box::new(Visit { connection, workspace: Workspace::create()?, terms, machines: self.machines.clone() }))
    }

    fn most_at_once(&self) -> Option<usize> {
        Some(1)
    }

    fn finish(&self, _notify: Notify) -> Result<()> {
        self.ledger.release()
    }

    fn recovery_command(&self) -> Option<String> {
        Some(self.site.recovery_command.clone())
    }
}

/// One scenario's stay in the cluster, or one recovery's.
pub struct Visit {
    connection: Connection,
    workspace: Workspace,
    terms: Terms,
    machines: Arc<dyn Machines>,
}

impl Visit {
    /// For undoing what `ledger` holds. The journal has the cures, so no configuration is needed.
    pub fn to_recover(site: &Site, ledger: Arc<Ledger>) -> Result<Self> {
        let (terms, machines) =
            (Terms { ledger: Some(ledger), ..Terms::default() }, Arc::new(ConfiguredFaults::default()));
        Ok(Self { connection: site.connect()?, workspace: Workspace::create()?, terms, machines })
    }
}

impl Backend for Visit {
    fn api(&self) -> &Api {
        &self.connection.api
    }

    fn context(&self) -> String {
        self.connection.context.clone()
    }

    fn check(&self) -> Result<()> {
        self.terms.ledger.iter().try_for_each(|ledger| ledger.check())
    }

    fn write_kubeconfig(&self, namespace: &str) -> Result<PathBuf> {
        self.workspace.write_kubeconfig(&self.connection.kubeconfig()?, namespace)
    }

    fn fleet(&self) -> Option<&Fleet> {
        None
    }

    fn fault_commands(&self, node: &str, fault: Fault) -> Result<Option<FaultCommands>> {
        self.machines.commands_for(self.api(), node, fault).map(Some)
    }

    fn terms(&self) -> Option<&Terms> {
        Some(&self.terms)
    }

    fn outlives_scenario(&self) -> bool {
        true
    }

    /// They hold other people's affairs.
    fn component_logs(&self) -> Vec<(String, String)> {
        vec![]
    }
}
