//! The control plane's four containers. They share one network namespace, so etcd is on nobody else's loopback.

use std::{collections::HashMap, sync::Arc};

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
        control_plane::{ControlPlane, components},
        docker::records::Record,
    },
    base::{Error, Result, process},
    k8s::version::Version,
    spec::ClusterSpec,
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
    /// The first component that ended.
    dead: Arc<Mutex<Option<&'static str>>>,
}

impl Group {
    pub fn new(engine: &'static Engine, version: Version) -> Result<Self> {
        Ok(Self { engine, version, record: Record::create(NAME)?, running: Mutex::default(), dead: Arc::default() })
    }

    pub fn start(
        &self,
        component: &'static str,
        flags: Vec<String>,
        files: &[(&str, String)],
        spec: &ClusterSpec,
    ) -> Result<()> {
        let (name, tag) = image_of(component, self.version);
        let owner = self.running.lock().first().map(|(_, container)| format!("container:{}", container.id()));
        let image = GenericImage::new(name, tag).with_entrypoint(component);
        let image = if owner.is_none() { image.with_exposed_port(PORT.tcp()) } else { image };
        let mut request = image
            .with_cmd(flags)
            .with_working_dir(FOLDER)
            .with_container_name(format!("{}-{component}", self.record.name))
            .with_label(CLUSTER_LABEL, &self.record.name);
        for (name, contents) in files {
            request = request.with_copy_to(format!("{FOLDER}/{name}"), contents.clone().into_bytes());
        }
        for (name, value) in components::environment(spec, component) {
            request = request.with_env_var(name, value);
        }
        let request = match owner {
            Some(owner) => request.with_network(owner),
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
        let (client, id, dead) = (self.engine.client.clone(), container.id().to_owned(), self.dead.clone());
        self.engine.runtime.handle().spawn(async move {
            while let Ok(about) = client.inspect_container(&id, None).await
                && about.state.is_some_and(|state| state.running == Some(true))
            {
                // This also returns when the client's own time limit is up.
                client.wait_container(&id, None).boxed().next().await;
            }
            dead.lock().get_or_insert(component);
        });
        self.running.lock().push((component, container));
        Ok(())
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
    fn check(&self) -> Result<()> {
        let Some(component) = *self.dead.lock() else { return Ok(()) };
        Err(Error::cluster(format!("{component} died"))
            .detail("the end of its log", process::last_lines(&self.log(component))))
    }

    fn log(&self, component: &str) -> String {
        let running = self.running.lock();
        let container = running.iter().find(|(name, _)| *name == component);
        let bytes = container.and_then(|(_, container)| self.engine.wait(container.stderr_to_vec()).ok());
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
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
