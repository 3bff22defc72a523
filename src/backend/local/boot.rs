//! Starting a control plane that has no nodes yet.

use std::{io, net::TcpListener, path::PathBuf};

use super::{StartError, children::Children, prepared::Prepared};
use crate::{
    backend::control_plane::{
        Parts,
        components::{self, API_SERVER, Network},
        credentials::Credentials,
    },
    base::{Error, Stop, error::Cause, workspace::Workspace},
    clock::{Clock, Warp},
    cluster::{Api, Runtime},
    k8s::version::Version,
    spec::ClusterSpec,
};

pub(super) type Booted = Result<Parts<Children>, StartError>;

#[derive(Clone)]
pub struct Boot {
    pub binaries: PathBuf,
    /// The binaries' version, if they are from our cache. `None` with `--bin-dir`, where no etcd data is cached either.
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
        if let Some(warp) = warp {
            clock.make_virtual(warp);
        }
        let control_plane = Children::new(self.binaries.clone(), workspace.path().to_owned(), clock);
        let components =
            components::list(spec, &Network { address: "127.0.0.1", port, etcd_scheme: "unix" }, self.fetched);
        let parts = Parts { api, _runtime: runtime, control_plane, components, kubeconfig, workspace };
        let (folder, prepared) = (parts.workspace.path(), self.fetched.map(|_| Prepared::beside(&self.binaries)));
        let unprepared = prepared.filter(|prepared| !prepared.unpack_into(folder));
        for component in &parts.components {
            let started = parts.start(component, stop);
            started.map_err(|error| {
                if error.cause.as_deref() == Some(&Cause::NoVirtualClock) {
                    StartError::NoWarp(io::Error::other(error))
                } else {
                    error.into()
                }
            })?;
            if let Some(prepared) = unprepared.as_ref().filter(|_| component.name == API_SERVER) {
                // A cache that is full or read-only only costs time.
                let _ = parts.control_plane.with_etcd_stopped(|| prepared.keep_from(folder));
            }
        }
        parts.wait_for_controllers(stop)?;
        Ok(parts)
    }
}
