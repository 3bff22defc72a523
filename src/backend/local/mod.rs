//! The `local` backend: upstream binaries as child processes, on loopback and on virtual time.

mod boot;
mod children;
mod prepared;

use std::{
    path::PathBuf,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use boot::Boot;

use super::{
    Backend, Launcher,
    binaries::{BinarySource, Bundle},
    control_plane::{Connected, Pool},
};
use crate::{
    base::{
        Error, Result, Stop,
        error::Cause,
        workspace::{self, Workspace},
    },
    clock,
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
    pool: Arc<Pool>,
}

impl Local {
    pub fn new(source: BinarySource, version: Version, real_time: bool) -> Self {
        workspace::sweep();
        Self { source, version, real_time: real_time.into(), binaries: OnceLock::new(), pool: Arc::default() }
    }

    fn binaries(&self, notify: Notify, stop: &Stop) -> Result<PathBuf> {
        check_system()?;
        let provide = || {
            if let Some(text) = self.version.caveat() {
                notify(Event::Warning { text });
            }
            self.source.provide(Bundle::ControlPlane, self.version, notify, stop)
        };
        self.binaries.get_or_init(provide).clone()
    }

    fn boot(&self, spec: &ClusterSpec, notify: Notify, stop: &Stop) -> Result<Connected> {
        let fetched = self.source.bin_dir.is_none().then_some(self.version);
        let mut attempt = 1;
        loop {
            let boot = Boot { binaries: self.binaries(notify, stop)?, fetched, real_time: self.real_time.load(SeqCst) };
            match boot.run(spec, stop) {
                Err(error) if error.cause.as_deref() == Some(&Cause::NoVirtualClock) => {
                    if !self.real_time.swap(true, SeqCst) {
                        let text = format!("running in real time, without the virtual clock: {error}");
                        notify(Event::Warning { text });
                    }
                }
                // Another process can take a port between our choosing it and the server's binding it.
                Err(error) if lost_its_port(&error) && attempt < PORT_ATTEMPTS => attempt += 1,
                Ok(connected) if fetched.is_none() => return self.compare_version(connected, notify),
                result => return result,
            }
        }
    }

    /// Reports name the version that was asked for, but `--bin-dir` may hold another.
    fn compare_version(&self, connected: Connected, notify: Notify) -> Result<Connected> {
        let (asked, running) = (self.version, Version::of_server(&connected.api.git_version()?));
        if let Some(running) = running.filter(|running| running.minor != asked.minor) {
            let text = format!("--bin-dir holds Kubernetes {running}, not {asked}; give --k8s {running} with it");
            notify(Event::Warning { text });
        }
        Ok(connected)
    }
}

fn check_system() -> Result<()> {
    if cfg!(target_os = "linux") {
        return Ok(());
    }
    Err(Error::cluster("the local backend needs Linux: upstream builds the control plane for nothing else")
        .help("use the kubedrill image: `kubedrill doctor` prints the command. `run` also takes --backend container"))
}

/// What a run on this backend would find. The virtual clock is tried on `probe`, any program that ends by itself.
pub fn examine(source: &BinarySource, version: Version, probe: &mut std::process::Command) -> Result<Vec<String>> {
    check_system()?;
    Workspace::create()?;
    let warped = clock::new_warp().and_then(|warp| warp.spawn(probe)?.wait());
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

    fn set_reuse(&self, reuses: bool) {
        self.pool.set_reuse(reuses);
    }

    fn warm_up(&self, stop: &Stop) {
        // A first start may have something to report, so it is left to a scenario.
        if self.binaries.get().is_some() {
            self.pool.warm_up(&|| self.boot(&ClusterSpec::default(), &|_| {}, stop), stop);
        }
    }

    fn launch(&self, spec: &ClusterSpec, notify: Notify, stop: &Stop) -> Result<Box<dyn Backend>> {
        self.binaries(notify, stop)?;
        self.pool.launch(spec, &|| self.boot(spec, notify, stop), notify, stop)
    }
}
