//! A cluster made of an upstream control plane and simulated machines, wherever the former runs.

pub mod components;
pub mod credentials;

use std::{path::PathBuf, time::Duration};

use serde_json::{Value, json};

use components::{CONTROLLER_MANAGER, Component, ETCD_SOCKET, Readiness};

use super::Backend;
use crate::{
    base::{Error, Result, Stop, Stopwatch, process, workspace::Workspace},
    capture::twin,
    change::access::ClusterAccess,
    cluster::{Api, Request, Runtime},
    k8s::{
        Json,
        kind::{NAMESPACE, NODE, SERVICE_ACCOUNT},
        taint::Taint,
        version::Version,
    },
    sim::Fleet,
    spec::ClusterSpec,
};

/// Real time allowed for each stage of starting.
const START_TIMEOUT: Duration = Duration::from_secs(120);
const START_POLL: Duration = Duration::from_millis(50);
const REAL_POLL: Duration = Duration::from_millis(10);
const START_STEP: Duration = Duration::from_millis(200);

/// Where components run. Dropping this ends them.
pub trait ControlPlane: Send + Sync + 'static {
    fn start(&self, component: &Component) -> Result<()>;
    /// Kills a component, whose end is then no failure. It can be started again, and keeps its log.
    fn stop(&self, component: &str) -> Result<()>;
    /// Fails, with the end of its log, if a component has exited by itself.
    fn check(&self) -> Result<()>;
    fn log(&self, component: &str) -> String;
}

/// Fields drop in order: our own tasks, then the programs, then their folder.
pub struct Parts<C> {
    pub api: Api,
    pub _runtime: Runtime,
    pub control_plane: C,
    pub components: Vec<Component>,
    pub kubeconfig: Value,
    pub workspace: Workspace,
}

impl<C: ControlPlane> Parts<C> {
    /// Polls `done`, with `pause` in between. A timeout names `component` and quotes its log.
    fn poll(&self, component: &str, stop: &Stop, done: impl Fn() -> bool, pause: impl Fn()) -> Result<()> {
        let start = Stopwatch::start();
        while !done() {
            stop.check()?;
            self.control_plane.check()?;
            if start.elapsed() > START_TIMEOUT {
                let error = Error::cluster(format!("{component} was not ready after {} s", START_TIMEOUT.as_secs()));
                return Err(error.detail("the end of its log", process::last_lines(&self.control_plane.log(component))));
            }
            pause();
        }
        Ok(())
    }

    /// Skips idle time where the clock allows.
    fn wait_for(&self, component: &str, stop: &Stop, done: impl Fn(&Api) -> bool) -> Result<()> {
        let clock = &self.api.clock;
        let skip = || {
            if !clock.is_virtual() {
                std::thread::sleep(REAL_POLL);
            } else if clock.wait_until_quiet(START_POLL) {
                clock.advance(START_STEP);
            }
        };
        self.poll(component, stop, || done(&self.api), skip)
    }

    /// Starts a component, and waits until the next one may start.
    pub fn start(&self, component: &Component, stop: &Stop) -> Result<()> {
        self.control_plane.start(component)?;
        match component.readiness {
            Readiness::EtcdSocket => {
                let socket = self.workspace.path().join(ETCD_SOCKET);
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
        let found = self.components.iter().find(|component| component.name.strip_prefix("kube-") == Some(name));
        let component = found.ok_or_else(|| Error::usage(format!("the control plane has no component {name:?}")))?;
        self.control_plane.stop(component.name)?;
        self.start(component, &Stop::default())
    }

    pub fn wait_for_controllers(&self, stop: &Stop) -> Result<()> {
        let account = SERVICE_ACCOUNT.named("default", "default");
        self.wait_for(CONTROLLER_MANAGER, stop, |api| api.get(&account).is_ok_and(|found| found.is_some()))
    }

    /// Boots the machines and waits until they take pods. From a capture, it builds and verifies the whole twin.
    pub fn populate(self, spec: &ClusterSpec, stop: &Stop) -> Result<Box<dyn Backend>> {
        match self.start_fleet(spec, stop) {
            Ok(fleet) => Ok(Box::new(SimulatedCluster { fleet, parts: self })),
            // If a component has died, report that and not the request that failed as a result.
            Err(error) => self.control_plane.check().and(Err(error)),
        }
    }

    fn start_fleet(&self, spec: &ClusterSpec, stop: &Stop) -> Result<Fleet> {
        let version = Version::of_server(&self.api.git_version()?).unwrap_or_default();
        let fleet = Fleet::start(&self.api, spec, version, self.workspace.path())?;
        if let Some(capture) = &spec.capture {
            capture.all(&NODE).try_for_each(|node| stop.check().and_then(|()| fleet.add_copy(node)))?;
        } else {
            fleet.add_default_storage_class()?;
            spec.nodes().iter().try_for_each(|node| stop.check().and_then(|()| fleet.add(node)))?;
        }
        self.wait_for(CONTROLLER_MANAGER, stop, |api| {
            // Wait until no node has its initial not-ready taint, or all pods would go to the first nodes to lose it.
            let cleared = |node: &crate::k8s::Object| !Taint::all_on(node).iter().any(Taint::marks_unready);
            api.list(&NODE, "").is_ok_and(|nodes| nodes.iter().all(cleared))
        })?;
        self.confirm_clock()?;
        if let Some(capture) = &spec.capture {
            let check = || stop.check().and_then(|()| self.control_plane.check()).and_then(|()| fleet.check());
            fleet.set_caveats(twin::build(&self.api, &fleet, capture, &check)?);
        }
        Ok(fleet)
    }

    /// If the control plane did not share our time, every wait would pass without anything being tested.
    fn confirm_clock(&self) -> Result<()> {
        let clock = &self.api.clock;
        if !clock.is_virtual() {
            return Ok(());
        }
        let until = clock.now() + Duration::from_secs(2);
        while clock.now() < until {
            self.control_plane.check()?;
            if clock.wait_until_quiet(START_POLL) {
                clock.advance(crate::clock::FINE_STEP);
            }
        }
        let ours = clock.timestamp(clock.now()).as_second();
        let probe = Request::create(&NAMESPACE, "", &json!({ "metadata": { "name": "clock-probe" } })).dry_run();
        let stamped =
            self.api.call(&probe)?.body["metadata"]["creationTimestamp"].text().parse::<k8s_openapi::jiff::Timestamp>();
        // Allow one second, since the system clock may be adjusted meanwhile.
        if stamped.is_ok_and(|theirs| theirs.as_second() >= ours - 1) {
            return Ok(());
        }
        Err(Error::cluster("the API server does not follow the virtual clock").help("run with --real-time"))
    }
}

struct SimulatedCluster<C> {
    fleet: Fleet,
    parts: Parts<C>,
}

impl<C: ControlPlane> ClusterAccess for SimulatedCluster<C> {
    fn api(&self) -> &Api {
        &self.parts.api
    }

    fn check(&self) -> Result<()> {
        self.parts.control_plane.check().and_then(|()| self.fleet.check())
    }

    fn write_kubeconfig(&self, namespace: &str) -> Result<PathBuf> {
        self.parts.workspace.write_kubeconfig(&self.parts.kubeconfig, namespace)
    }

    fn fleet(&self) -> Option<&Fleet> {
        Some(&self.fleet)
    }

    fn restart_component(&self, name: &str) -> Result<()> {
        self.parts.restart(name)
    }
}

impl<C: ControlPlane> Backend for SimulatedCluster<C> {
    fn context(&self) -> String {
        credentials::CONTEXT.into()
    }

    fn component_logs(&self) -> Vec<(String, String)> {
        let log = |component: &Component| (component.name.into(), self.parts.control_plane.log(component.name));
        self.parts.components.iter().map(log).collect()
    }
}
