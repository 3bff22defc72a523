//! An upstream control plane, wherever its programs run, and the clusters of simulated machines that use it in turn.

mod cluster;
pub mod components;
mod controllers;
pub mod credentials;
mod etcd;
mod pool;
pub mod processes;
mod reset;
mod tunnel;

use std::{path::Path, sync::Arc, time::Duration};

use components::{CONTROLLER_MANAGER, Component, ETCD_SOCKET, Network, Ports, Readiness};
use credentials::Credentials;

use crate::{
    base::{Error, Result, Stop, Stopwatch, error::Cause, process, workspace::Workspace},
    clock::{Clock, Warp},
    cluster::{Api, Request, Runtime},
    k8s::{
        kind::{NAMESPACE, SERVICE_ACCOUNT},
        version::Version,
    },
    spec::ClusterSpec,
};

pub use controllers::{Controllers, Launch};
pub use pool::Pool;

/// Real time allowed for each stage of starting.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const START_POLL: Duration = Duration::from_millis(50);
const REAL_POLL: Duration = Duration::from_millis(10);
const START_STEP: Duration = Duration::from_millis(200);

/// Where components run. Dropping this ends them.
pub trait Host: Send + Sync + 'static {
    fn start(&self, component: &Component) -> Result<()>;
    /// Kills a component, whose end is then no failure. It can be started again, and keeps its log.
    fn stop(&self, component: &str) -> Result<()>;
    /// Fails, with the end of its log, if a component has exited by itself.
    fn check(&self) -> Result<()>;
    fn log(&self, component: &str) -> String;
    fn clear_log(&self, component: &str);
    /// What the running components hold between them, in bytes.
    fn memory(&self) -> Option<u64>;
    /// The virtual clock that the components follow.
    fn warp(&self) -> Option<Arc<Warp>> {
        None
    }
    /// The folder of the components' programs, if they run on this machine.
    fn binaries(&self) -> Option<&Path> {
        None
    }
}

/// Fields drop in order: the programs, then their folder.
pub struct ControlPlane {
    pub host: Box<dyn Host>,
    pub components: Vec<Component>,
    pub network: Network,
    /// That of the programs, if it is known for sure.
    pub version: Option<Version>,
    /// Where it is reached on this machine's loopback.
    pub ports: Ports,
    pub credentials: Credentials,
    pub workspace: Workspace,
}

/// A control plane with a client, a clock and an I/O thread, which serve one cluster. They are dropped first.
pub struct Connected {
    pub api: Api,
    runtime: Runtime,
    pub plane: ControlPlane,
}

pub fn no_virtual_clock(cause: std::io::Error) -> Error {
    Error::cluster(cause.to_string()).because(Cause::NoVirtualClock)
}

impl ControlPlane {
    fn components_for(&self, spec: &ClusterSpec) -> Vec<Component> {
        components::list(spec, &self.network, self.version)
    }

    /// Whether the components that survive a reset have the flags that `spec` needs.
    fn suits(&self, spec: &ClusterSpec) -> bool {
        let mut pairs = self.components.iter().zip(self.components_for(spec));
        pairs.all(|(running, wanted)| !running.survives_reset() || *running == wanted)
    }

    fn controllers(&self) -> impl Iterator<Item = &Component> {
        self.components.iter().filter(|component| !component.survives_reset())
    }

    fn stop_controllers(&self) -> Result<()> {
        self.controllers().try_for_each(|component| self.host.stop(component.name))
    }

    pub fn connect(self) -> Result<Connected> {
        let runtime = Runtime::new()?;
        let clock = Clock::new(runtime.handle());
        if let Some(warp) = self.host.warp() {
            warp.observe_own(runtime.thread).map_err(no_virtual_clock)?;
            clock.make_virtual(warp);
        }
        let kubeconfig = self.credentials.kubeconfig(self.ports.api_server);
        Ok(Connected { api: Api::on_loopback(&kubeconfig, clock, runtime.handle().clone())?, runtime, plane: self })
    }
}

impl Connected {
    /// Ends every task of ours, and with them the simulated machines.
    fn disconnect(self) -> ControlPlane {
        drop((self.api, self.runtime));
        self.plane
    }

    /// Polls `done`, with `pause` in between. A timeout names `component` and quotes its log.
    fn poll(&self, component: &str, stop: &Stop, done: impl Fn() -> bool, pause: impl Fn()) -> Result<()> {
        let start = Stopwatch::start();
        while !done() {
            stop.check()?;
            self.plane.host.check()?;
            if start.elapsed() > START_TIMEOUT {
                let error = Error::cluster(format!("{component} was not ready after {} s", START_TIMEOUT.as_secs()));
                return Err(error.detail("the end of its log", process::last_lines(&self.plane.host.log(component))));
            }
            pause();
        }
        Ok(())
    }

    /// Skips `step` once the cluster is idle, where the clock allows.
    fn skip(&self, step: Duration) {
        let clock = &self.api.clock;
        if !clock.is_virtual() {
            std::thread::sleep(REAL_POLL);
        } else if clock.wait_until_quiet(START_POLL) {
            clock.advance(step);
        }
    }

    fn wait_for(&self, component: &str, stop: &Stop, done: impl Fn(&Api) -> bool) -> Result<()> {
        self.poll(component, stop, || done(&self.api), || self.skip(START_STEP))
    }

    /// Lets `length` of cluster time pass, in steps of at most `step`.
    fn pass(&self, length: Duration, step: Duration, stop: &Stop) -> Result<()> {
        let until = self.api.clock.now() + length;
        self.poll(components::API_SERVER, stop, || self.api.clock.now() >= until, || self.skip(step))
    }

    /// Starts a component, and waits until the next one may start.
    pub fn start(&self, component: &Component, stop: &Stop) -> Result<()> {
        self.plane.host.start(component)?;
        match component.readiness {
            Readiness::EtcdSocket => {
                let socket = self.plane.workspace.path().join(ETCD_SOCKET);
                self.poll(component.name, stop, || socket.exists(), || std::thread::sleep(REAL_POLL))
            }
            Readiness::Serving => self.wait_for(component.name, stop, |api| {
                let has_default = || api.get(&NAMESPACE.named("", "default")).is_ok_and(|found| found.is_some());
                api.call(&Request::path("/readyz").once()).is_ok() && has_default()
            }),
            Readiness::AtOnce => Ok(()),
        }
    }

    /// `name` is without the `kube-` that upstream's programs begin with.
    fn restart(&self, name: &str) -> Result<()> {
        let found = self.plane.components.iter().find(|component| component.name.strip_prefix("kube-") == Some(name));
        let component = found.ok_or_else(|| Error::usage(format!("the control plane has no component {name:?}")))?;
        self.plane.host.stop(component.name)?;
        self.start(component, &Stop::default())
    }

    pub fn wait_for_controllers(&self, stop: &Stop) -> Result<()> {
        let account = SERVICE_ACCOUNT.named("default", "default");
        self.wait_for(CONTROLLER_MANAGER, stop, |api| api.get(&account).is_ok_and(|found| found.is_some()))
    }
}
