//! The control plane's four containers. They share one network namespace, so only they can reach etcd's plain port.

use std::{collections::HashMap, path::Path, sync::Arc};

use futures::StreamExt;
use parking_lot::Mutex;
use testcontainers::{
    ContainerAsync, GenericImage, ImageExt,
    bollard::{models::PortBinding, query_parameters::StatsOptions},
    core::IntoContainerPort,
    runners::AsyncRunner,
};

use super::{
    NAME,
    docker::{CLUSTER_LABEL, Engine},
};
use crate::{
    backend::{
        control_plane::{
            Host,
            components::{self, Component, Ports},
        },
        docker::records::Record,
    },
    base::{Error, Result, files, process},
    k8s::version::Version,
    sim,
};

/// Inside the containers.
pub const PORTS: Ports = Ports { api_server: 6443, etcd: 2381 };
const FOLDER: &str = "/kubedrill";

/// The upstream image of a component, as name and tag.
pub fn image_of(component: &str, version: Version) -> (String, String) {
    let tag = match component {
        components::ETCD if version.minor >= 34 => "3.6.5-0".into(),
        components::ETCD => "3.5.21-0".into(),
        _ => format!("v{version}"),
    };
    (format!("registry.k8s.io/{component}"), tag)
}

pub struct Group {
    engine: &'static Engine,
    version: Version,
    record: Record,
    /// The first owns the network.
    running: Mutex<Vec<(&'static str, ContainerAsync<GenericImage>)>>,
    /// The ids of the containers that have ended, in that order.
    ended: Arc<Mutex<Vec<String>>>,
    /// The certificates, keys and configuration files that the components' flags name.
    files: Vec<(&'static str, String)>,
    /// How the folder of the simulator's socket is mounted, as `docker run --volume` takes it.
    socket_mount: Option<String>,
    logs: Mutex<HashMap<String, Log>>,
}

#[derive(Default)]
struct Log {
    /// From the containers that have been replaced.
    earlier: String,
    /// How many bytes of the running container's log have been cleared.
    cleared: usize,
}

impl Group {
    pub fn new(
        engine: &'static Engine,
        version: Version,
        files: Vec<(&'static str, String)>,
        workspace: &Path,
    ) -> Result<Self> {
        let folder = files::folder_of(sim::SOCKET.as_ref());
        // Made here, since Docker would make it as root. Elsewhere Docker runs in a machine that no socket reaches.
        let is_shared = cfg!(target_os = "linux") && std::fs::create_dir(workspace.join(folder)).is_ok();
        let socket_mount = (workspace.join(folder).to_str().filter(|path| is_shared && !path.contains(':')))
            .map(|path| format!("{path}:{FOLDER}/{}", folder.display()));
        let (running, ended, logs) = Default::default();
        Ok(Self { engine, version, record: Record::create(NAME)?, running, ended, files, socket_mount, logs })
    }

    fn whole_log(&self, component: &str) -> Vec<u8> {
        let running = self.running.lock();
        let container = running.iter().find(|(name, _)| *name == component);
        container.and_then(|(_, container)| self.engine.wait(container.stderr_to_vec()).ok()).unwrap_or_default()
    }

    /// On this machine's loopback.
    pub fn published_ports(&self) -> Result<Ports> {
        let published = |port| self.engine.wait(self.running.lock().first()?.1.get_host_port_ipv4(port)).ok();
        let ports = published(PORTS.api_server).zip(published(PORTS.etcd));
        ports.map(|(api_server, etcd)| Ports { api_server, etcd }).ok_or_else(|| {
            Error::cluster("Docker published no port for etcd's container")
                .detail("its log", process::last_lines(&self.log(components::ETCD)))
        })
    }
}

impl Host for Group {
    fn start(&self, Component { name: component, flags, environment, .. }: &Component) -> Result<()> {
        let component = *component;
        let (name, tag) = image_of(component, self.version);
        let owner = self.running.lock().first().map(|(_, container)| format!("container:{}", container.id()));
        let image = GenericImage::new(name, tag).with_entrypoint(component);
        let ports = [PORTS.api_server.tcp(), PORTS.etcd.tcp()];
        let image =
            if owner.is_none() { ports.into_iter().fold(image, GenericImage::with_exposed_port) } else { image };
        let mut request = image
            .with_cmd(flags.clone())
            .with_working_dir(FOLDER)
            .with_container_name(format!("{}-{component}", self.record.name))
            .with_label(CLUSTER_LABEL, &self.record.name);
        for (name, contents) in &self.files {
            request = request.with_copy_to(format!("{FOLDER}/{name}"), contents.clone().into_bytes());
        }
        for (name, value) in environment.clone() {
            request = request.with_env_var(name, value);
        }
        let request = match owner {
            Some(owner) => {
                let mount = self.socket_mount.clone().filter(|_| component == components::API_SERVER);
                request
                    .with_network(owner)
                    .with_host_config_modifier(move |host| host.binds = mount.clone().map(|mount| vec![mount]))
            }
            // Left alone, testcontainers would publish every port on every interface.
            None => request.with_host_config_modifier(move |host| {
                let loopback = PortBinding { host_ip: Some("127.0.0.1".into()), host_port: None };
                host.publish_all_ports = Some(false);
                host.port_bindings = Some(ports.map(|port| (port.to_string(), Some(vec![loopback.clone()]))).into());
            }),
        };
        let container = self.engine.wait(request.start()).map_err(|error| {
            // A container cannot join the network of one that has ended.
            self.check().err().unwrap_or_else(|| Error::cluster(format!("cannot start {component} in Docker: {error}")))
        })?;
        let (client, id, ended) = (self.engine.client.clone(), container.id().to_owned(), self.ended.clone());
        self.engine.runtime.handle().spawn(async move {
            while let Ok(about) = client.inspect_container(&id, None).await
                && about.state.is_some_and(|state| state.running == Some(true))
            {
                // This also returns when the client's own time limit is up.
                client.wait_container(&id, None).boxed().next().await;
            }
            ended.lock().push(id);
        });
        self.running.lock().push((component, container));
        Ok(())
    }

    fn stop(&self, component: &str) -> Result<()> {
        let log = self.log(component);
        self.logs.lock().insert(component.into(), Log { earlier: log, cleared: 0 });
        let stopped: Vec<_> = self.running.lock().extract_if(.., |(name, _)| *name == component).collect();
        let failed = |error| Error::cluster(format!("cannot stop {component} in Docker: {error}"));
        stopped.into_iter().try_for_each(|(_, container)| self.engine.wait(container.rm()).map_err(failed))
    }

    fn check(&self) -> Result<()> {
        let name_of =
            |id: &String| self.running.lock().iter().find(|(_, container)| container.id() == id).map(|(name, _)| *name);
        let Some(component) = self.ended.lock().iter().find_map(name_of) else { return Ok(()) };
        Err(Error::cluster(format!("{component} died"))
            .detail("the end of its log", process::last_lines(&self.log(component))))
    }

    fn log(&self, component: &str) -> String {
        let (bytes, mut logs) = (self.whole_log(component), self.logs.lock());
        let Log { earlier, cleared } = logs.entry(component.into()).or_default();
        earlier.clone() + &*String::from_utf8_lossy(bytes.get(*cleared..).unwrap_or_default())
    }

    fn clear_log(&self, component: &str) {
        let cleared = self.whole_log(component).len();
        self.logs.lock().insert(component.into(), Log { earlier: String::new(), cleared });
    }

    fn memory(&self) -> Option<u64> {
        let usage = |(_, container): &(_, ContainerAsync<_>)| {
            let mut stats =
                self.engine.client.stats(container.id(), Some(StatsOptions { stream: false, one_shot: true }));
            // Docker reports no usage where the kernel does not account for it.
            Some(self.engine.wait(stats.next())?.ok()?.memory_stats?.usage.unwrap_or_default())
        };
        self.running.lock().iter().map(usage).sum()
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        for (_, container) in self.running.lock().drain(..).rev() {
            let _ = self.engine.wait(container.rm());
        }
        // If this fails the record stays, and `clean` tries again.
        if self.engine.remove_cluster(&self.record.name).is_ok() {
            self.record.erase();
        }
    }
}
