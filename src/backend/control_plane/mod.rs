//! A cluster made of an upstream control plane and simulated machines, wherever the former runs.

pub mod components;
pub mod credentials;

use std::{path::PathBuf, time::Duration};

use serde_json::{Value, json};

use components::{API_SERVER, CONTROLLER_MANAGER};

use super::Backend;
use crate::{
    base::{Error, Result, Stop, Stopwatch, process, workspace::Workspace},
    capture::twin,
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

/// The four running programs. Dropping this ends them.
pub trait ControlPlane: Send + Sync + 'static {
    /// Fails, with the end of its log, if one of them has exited.
    fn check(&self) -> Result<()>;
    fn log(&self, component: &str) -> String;
}

/// Fields drop in order: our own tasks, then the programs, then their folder.
pub struct Parts<C> {
    pub api: Api,
    pub _runtime: Runtime,
    pub control_plane: C,
    pub kubeconfig: Value,
    pub workspace: Workspace,
}

impl<C: ControlPlane> Parts<C> {
    /// Polls `done`, with `pause` in between. `component` is who to blame.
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

    pub fn wait_in_real_time(&self, component: &str, stop: &Stop, done: impl Fn() -> bool) -> Result<()> {
        self.poll(component, stop, done, || std::thread::sleep(REAL_POLL))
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

    pub fn wait_for_api_server(&self, stop: &Stop) -> Result<()> {
        let default = NAMESPACE.named("", "default");
        self.wait_for(API_SERVER, stop, |api| {
            api.call(&Request::path("/readyz").once()).is_ok() && api.get(&default).is_ok_and(|found| found.is_some())
        })
    }

    pub fn wait_for_controllers(&self, stop: &Stop) -> Result<()> {
        let account = SERVICE_ACCOUNT.named("default", "default");
        self.wait_for(CONTROLLER_MANAGER, stop, |api| api.get(&account).is_ok_and(|found| found.is_some()))
    }

    /// Boots the machines and waits until they take pods. From a capture, it builds and verifies the whole twin.
    pub fn populate(self, spec: &ClusterSpec, stop: &Stop) -> Result<Box<dyn Backend>> {
        match self.start_fleet(spec, stop) {
            Ok(fleet) => Ok(Box::new(SimulatedCluster { fleet, parts: self })),
            // A request that failed says less than the death behind it.
            Err(error) => self.control_plane.check().and(Err(error)),
        }
    }

    fn start_fleet(&self, spec: &ClusterSpec, stop: &Stop) -> Result<Fleet> {
        let fleet = Fleet::start(&self.api, spec, Version::of_server(&self.api.git_version()?).unwrap_or_default())?;
        if let Some(capture) = &spec.capture {
            capture.all(&NODE).try_for_each(|node| stop.check().and_then(|()| fleet.add_copy(node)))?;
        } else {
            fleet.add_default_storage_class()?;
            spec.nodes().iter().try_for_each(|node| stop.check().and_then(|()| fleet.add(node)))?;
        }
        self.wait_for(CONTROLLER_MANAGER, stop, |api| {
            // Until every node has lost its first taint, all pods would go to those that have.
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
        // The system's calendar may itself be adjusted by a little.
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

impl<C: ControlPlane> Backend for SimulatedCluster<C> {
    fn api(&self) -> &Api {
        &self.parts.api
    }

    fn context(&self) -> String {
        credentials::CONTEXT.into()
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

    fn component_logs(&self) -> Vec<(String, String)> {
        components::ALL.map(|name| (name.into(), self.parts.control_plane.log(name))).into()
    }
}
