//! Where a scenario's cluster comes from. Nothing above this seam asks which backend it is on.

pub mod binaries;
mod capture;
mod components;
mod credentials;
pub mod local;
pub mod process;
mod simulated;
pub mod workspace;

use std::path::PathBuf;

use crate::{
    clock::Stop,
    cluster::Api,
    model::{
        Result,
        event::Event,
        fault::Fault,
        spec::{ClusterSpec, NodeSpec},
        version::Version,
    },
    sim::Fleet,
};

/// Tells the user what a backend is doing.
pub type Notify<'a> = &'a (dyn Fn(Event) + Sync);

/// A way to get clusters.
pub trait Launcher: Send + Sync {
    fn name(&self) -> &'static str;
    fn version(&self) -> Version;
    /// Whether pods run real containers.
    fn has_real_pods(&self) -> bool;
    /// A cluster with every node of `spec` ready. Dropping it releases everything that it holds.
    fn launch(&self, spec: &ClusterSpec, notify: Notify, stop: &Stop) -> Result<Box<dyn Backend>>;
    /// How many scenarios it can serve at once, if that is limited.
    fn most_at_once(&self) -> Option<usize> {
        None
    }
    /// Ends what outlives single scenarios. Called once, after the last of them.
    fn finish(&self, _notify: Notify) -> Result<()> {
        Ok(())
    }
}

/// One running cluster.
pub trait Backend: Send + Sync {
    fn api(&self) -> &Api;
    /// The name of the kubeconfig's context.
    fn context(&self) -> String;
    /// Fails if a part of the cluster has died.
    fn check(&self) -> Result<()>;
    /// Writes a private kubeconfig for this cluster, with `namespace` as its default.
    fn write_kubeconfig(&self, namespace: &str) -> Result<PathBuf>;
    /// Injects or cures a fault. Curing one that is absent is harmless.
    fn set_fault(&self, node: &str, fault: Fault, present: bool) -> Result<()>;
    fn add_node(&self, node: &NodeSpec) -> Result<()>;
    /// Switches off a machine that `add_node` made.
    fn remove_node(&self, node: &str) -> Result<()>;
    /// The simulated machines, unless the nodes are real.
    fn fleet(&self) -> Option<&Fleet>;
    /// The log of each part of the control plane, by its name, where we have them.
    fn component_logs(&self) -> Vec<(String, String)>;
}
