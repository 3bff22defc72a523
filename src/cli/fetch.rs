//! `kubedrill fetch`, and the options that say which binaries to use.

use std::path::PathBuf;

use clap::Args;

use super::console::{self, Console};
use crate::{
    backend::binaries::{BinarySource, Bundle, Source},
    base::Result,
    k8s::version::Version,
    suite::Exit,
};

#[derive(Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct Binaries {
    /// Kubernetes versions, such as 1.33,1.34.3 [default: the newest supported; for a dry run, the cluster's]
    #[arg(long = "k8s", value_name = "VERSION", value_delimiter = ',')]
    pub chosen: Vec<Version>,
    /// Use the etcd, kube-apiserver, kube-controller-manager and kube-scheduler in this folder
    #[arg(long, value_name = "DIR", env = "KUBEDRILL_BIN_DIR")]
    bin_dir: Option<PathBuf>,
    /// Where to fetch from [default: conda if micromamba has the version, else upstream]
    #[arg(long, env = "KUBEDRILL_SOURCE")]
    source: Option<Source>,
}

impl Binaries {
    pub fn versions(&self) -> Vec<Version> {
        if self.chosen.is_empty() { vec![Version::default()] } else { self.chosen.clone() }
    }

    pub fn binary_source(&self) -> BinarySource {
        BinarySource { bin_dir: self.bin_dir.clone(), source: self.source }
    }
}

#[derive(Args)]
pub struct Arguments {
    /// Fetch the matching kubectl instead
    #[arg(long)]
    kubectl: bool,
    #[command(flatten)]
    binaries: Binaries,
}

pub fn execute(arguments: Arguments) -> Result<Exit> {
    let console = Console::new(false, console::complain);
    let stop = console.stop_on_signal()?;
    let bundle = if arguments.kubectl { Bundle::Kubectl } else { Bundle::ControlPlane };
    let provide = |version: &Version| {
        arguments.binaries.binary_source().provide(bundle, *version, &|event| console.notify(&event), &stop)
    };
    let folders: Result<Vec<PathBuf>> = arguments.binaries.versions().iter().map(provide).collect();
    console.close();
    folders?.iter().for_each(|folder| console::say(&folder.display().to_string()));
    Ok(Exit::Passed)
}
