//! Starting a control plane that has no nodes yet.

use std::{net::TcpListener, path::PathBuf};

use super::{StartError, children::Children, prepared::Prepared};
use crate::{
    backend::control_plane::{
        Parts,
        components::{self, API_SERVER, CONTROLLER_MANAGER, ETCD, ETCD_SOCKET, SCHEDULER},
        credentials::Credentials,
    },
    base::{Error, Stop, workspace::Workspace},
    clock::{Clock, Warp},
    cluster::{Api, Runtime},
    k8s::version::Version,
    spec::ClusterSpec,
};

pub(super) type Booted = Result<Parts<Children>, StartError>;

#[derive(Clone)]
pub struct Boot {
    pub binaries: PathBuf,
    /// Their version, if they are in our cache. Of the user's own we know nothing, and write nothing beside them.
    pub fetched: Option<Version>,
    pub real_time: bool,
}

impl Boot {
    pub(super) fn run(&self, spec: &ClusterSpec, stop: &Stop) -> Booted {
        let workspace = Workspace::create()?;
        let credentials = Credentials::generate()?;
        let port = TcpListener::bind("127.0.0.1:0").and_then(|listener| listener.local_addr());
        let port = port.map_err(|error| Error::cluster(format!("cannot listen on loopback: {error}")))?.port();
        for (name, contents) in components::files(&credentials, port) {
            workspace.write(name, &contents)?;
        }
        let runtime = Runtime::new()?;
        let clock = Clock::new(runtime.handle());
        let kubeconfig = credentials.kubeconfig(&format!("https://127.0.0.1:{port}"));
        let api = Api::on_loopback(&kubeconfig, clock.clone(), runtime.handle().clone())?;
        let warp = (!self.real_time).then(|| Warp::new(runtime.thread)).transpose().map_err(StartError::NoWarp)?;
        let control_plane = Children::new(self.binaries.clone(), workspace.path().to_owned());
        let socket = workspace.path().join(ETCD_SOCKET);
        let parts = Parts { api, _runtime: runtime, control_plane, kubeconfig, workspace };
        let warp = warp.map(|warp| clock.make_virtual(warp));
        let start = |name, mut flags: Vec<String>| {
            flags.extend(self.fetched.and_then(|version| components::feature_gates(name, version)));
            parts.control_plane.start(name, flags, components::environment(spec, name), warp)
        };

        let (folder, prepared) = (parts.workspace.path(), self.fetched.map(|_| Prepared::beside(&self.binaries)));
        let is_prepared = prepared.as_ref().is_some_and(|prepared| prepared.unpack_into(folder));
        start(ETCD, components::etcd_flags("unix"))?;
        // An API server that finds no socket backs off for a second.
        parts.wait_in_real_time(ETCD, stop, || socket.exists())?;
        start(API_SERVER, components::api_server_flags(spec, "127.0.0.1", port, "unix"))?;
        parts.wait_for_api_server(stop)?;
        if let Some(prepared) = prepared.filter(|_| !is_prepared) {
            // A cache that is full or read-only only costs time.
            let _ = parts.control_plane.with_etcd_stopped(|| prepared.keep_from(folder));
        }
        start(CONTROLLER_MANAGER, components::controller_manager_flags(spec))?;
        start(SCHEDULER, components::scheduler_flags(spec))?;
        parts.wait_for_controllers(stop)?;
        Ok(parts)
    }
}
