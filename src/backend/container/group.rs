//! The control plane's four containers. They share one network namespace, so only they can reach etcd.

use std::{collections::HashMap, path::Path, sync::Arc};

use futures::StreamExt;
use parking_lot::Mutex;
use testcontainers::{
    ContainerAsync, GenericImage, ImageExt, bollard::models::PortBinding, core::IntoContainerPort, runners::AsyncRunner,
};

use super::{
    NAME,
    docker::{CLUSTER_LABEL, Engine},
};
use crate::{
    backend::{
        control_plane::{
            ControlPlane,
            components::{self, Component},
        },
        docker::records::Record,
    },
    base::{Error, Result, files, process},
    k8s::version::Version,
    sim,
};

/// The API server's port inside.
pub const PORT: u16 = 6443;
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
    /// The logs of containers that have been replaced, by component.
    earlier_logs: Mutex<HashMap<String, String>>,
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
        let (running, ended, earlier_logs) = Default::default();
        Ok(Self { engine, version, record: Record::create(NAME)?, running, ended, files, socket_mount, earlier_logs })
    }

    /// Where the API server can be reached on this machine's loopback.
    pub fn published_port(&self) -> Result<u16> {
        let running = self.running.lock();
        let port = running.first().and_then(|(_, owner)| self.engine.wait(owner.get_host_port_ipv4(PORT)).ok());
        drop(running);
        port.ok_or_else(|| {
            Error::cluster("Docker published no port for etcd's container")
                .detail("its log", process::last_lines(&self.log(components::ETCD)))
        })
    }
}

impl ControlPlane for Group {
    fn start(&self, Component { name: component, flags, environment, .. }: &Component) -> Result<()> {
        let component = *component;
        let (name, tag) = image_of(component, self.version);
        let owner = self.running.lock().first().map(|(_, container)| format!("container:{}", container.id()));
        let image = GenericImage::new(name, tag).with_entrypoint(component);
        let image = if owner.is_none() { image.with_exposed_port(PORT.tcp()) } else { image };
        let mut request = image
            .with_cmd(flags.clone())
            .with_working_dir(FOLDER)
            .with_container_name(format!("{}-{component}", self.record.name))
            .with_label(CLUSTER_LABEL, &self.record.name);
        for (name, contents) in self.files.iter().filter(|_| component != components::ETCD) {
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
            None => request.with_host_config_modifier(|host| {
                let loopback = PortBinding { host_ip: Some("127.0.0.1".into()), host_port: None };
                host.publish_all_ports = Some(false);
                host.port_bindings = Some(HashMap::from([(PORT.tcp().to_string(), Some(vec![loopback]))]));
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
        self.earlier_logs.lock().insert(component.into(), log);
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
        let running = self.running.lock();
        let container = running.iter().find(|(name, _)| *name == component);
        let bytes = container.and_then(|(_, container)| self.engine.wait(container.stderr_to_vec()).ok());
        self.earlier_logs.lock().get(component).cloned().unwrap_or_default()
            + &*String::from_utf8_lossy(&bytes.unwrap_or_default())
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
