//! The `local` backend: upstream binaries as child processes, on loopback and on virtual time.

mod boot;
mod children;
mod prepared;
mod warm_pool;

use std::{
    path::PathBuf,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use boot::Boot;
use warm_pool::WarmPool;

use super::{
    Backend, Launcher,
    binaries::{BinarySource, Bundle},
    control_plane::{ControlPlane, components},
};
use crate::{
    base::{
        Error, Result, Stop,
        workspace::{self, Workspace},
    },
    clock::Warp,
    event::{Event, Notify},
    k8s::version::Version,
    spec::ClusterSpec,
};

const PORT_ATTEMPTS: usize = 3;

pub struct Local {
    source: BinarySource,
    version: Version,
    /// Set by `--real-time`, or when the virtual clock does not work on this machine.
    real_time: AtomicBool,
    binaries: OnceLock<Result<PathBuf>>,
    warm_pool: WarmPool,
}

enum StartError {
    /// The virtual clock cannot be had here, for this reason.
    NoWarp(std::io::Error),
    Other(Error),
}

impl From<Error> for StartError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Local {
    pub fn new(source: BinarySource, version: Version, real_time: bool) -> Self {
        workspace::sweep();
        Self { source, version, real_time: real_time.into(), binaries: OnceLock::new(), warm_pool: WarmPool::default() }
    }

    fn binaries(&self, notify: Notify, stop: &Stop) -> Result<PathBuf> {
        check_system()?;
        self.binaries.get_or_init(|| self.source.provide(Bundle::ControlPlane, self.version, notify, stop)).clone()
    }

    fn start(&self, spec: &ClusterSpec, binaries: PathBuf, stop: &Stop) -> Result<Box<dyn Backend>, StartError> {
        let fetched = self.source.bin_dir.is_none().then_some(self.version);
        let boot = Boot { binaries, fetched, real_time: self.real_time.load(SeqCst) };
        let standby = if components::is_stock(spec) { self.warm_pool.take(&boot, stop)? } else { None };
        let parts = match standby.filter(|standby| standby.control_plane.check().is_ok()) {
            Some(standby) => standby,
            None => boot.run(spec, stop)?,
        };
        Ok(parts.populate(spec, stop)?)
    }
}

fn check_system() -> Result<()> {
    if cfg!(target_os = "linux") {
        return Ok(());
    }
    Err(Error::cluster("the local backend needs Linux: upstream builds the control plane for nothing else")
        .help("use --backend container"))
}

/// What a run on this backend would find. The virtual clock is tried on `probe`, any program that ends by itself.
pub fn examine(source: &BinarySource, version: Version, probe: &mut std::process::Command) -> Result<Vec<String>> {
    check_system()?;
    Workspace::create()?;
    let warped = Warp::new(crate::clock::current_thread()).and_then(|warp| warp.spawn(probe)?.wait());
    let clock = match warped {
        Ok(_) => "the virtual clock works".into(),
        Err(cause) => format!("scenarios will run in real time, without the virtual clock: {cause}"),
    };
    Ok(vec![format!("Kubernetes {version} {}", source.origin(Bundle::ControlPlane, version)?), clock])
}

fn lost_its_port(error: &Error) -> bool {
    error.details.iter().flat_map(|detail| &detail.lines).any(|line| line.contains("address already in use"))
}

impl Launcher for Local {
    fn name(&self) -> &'static str {
        "local"
    }

    fn version(&self) -> Version {
        self.version
    }

    fn has_real_pods(&self) -> bool {
        false
    }

    fn expect(&self, launches: usize) {
        self.warm_pool.expect(launches);
    }

    fn launch(&self, spec: &ClusterSpec, notify: Notify, stop: &Stop) -> Result<Box<dyn Backend>> {
        let binaries = self.binaries(notify, stop)?;
        notify(Event::Progress { activity: "starting the cluster".into() });
        let mut attempt = 1;
        loop {
            match self.start(spec, binaries.clone(), stop) {
                Ok(backend) => return Ok(backend),
                Err(StartError::NoWarp(cause)) => {
                    if !self.real_time.swap(true, SeqCst) {
                        notify(Event::Warning {
                            text: format!("running in real time, without the virtual clock: {cause}"),
                        });
                    }
                }
                // Another process can take the port between our choosing it and the server's binding it.
                Err(StartError::Other(error)) if lost_its_port(&error) && attempt < PORT_ATTEMPTS => attempt += 1,
                Err(StartError::Other(error)) => return Err(error),
            }
        }
    }
}
