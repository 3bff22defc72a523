//! The options that say where scenarios run.

use std::sync::Arc;

use clap::{Args, ValueEnum};

use super::{config::Config, fetch::Binaries};
use crate::{
    backend::{Launcher, local::Local},
    model::Result,
};

#[derive(Clone, Copy, ValueEnum)]
enum BackendChoice {
    /// The upstream control plane as child processes, with simulated nodes
    Local,
}

#[derive(Args)]
#[command(next_help_heading = "Cluster")]
pub struct Backends {
    /// Where scenarios run
    #[arg(long, default_value = "local")]
    backend: BackendChoice,
    /// Turn the virtual clock off
    #[arg(long)]
    real_time: bool,
    /// Leave the cluster running, and print how to connect to it
    #[arg(long)]
    pub keep: bool,
    #[command(flatten)]
    binaries: Binaries,
}

impl Backends {
    /// One for each Kubernetes version.
    pub fn launchers(&self, _config: &Config) -> Result<Vec<Arc<dyn Launcher>>> {
        let launcher = |version: &_| match self.backend {
            BackendChoice::Local => {
                Arc::new(Local::new(self.binaries.supply(), *version, self.real_time)) as Arc<dyn Launcher>
            }
        };
        Ok(self.binaries.versions.iter().map(launcher).collect())
    }
}
