//! The `container` backend: the upstream images in Docker, with simulated nodes, in real time.

mod docker;
mod group;

use std::{
    process::{Command, Stdio},
    sync::Arc,
};

use parking_lot::Mutex;

use docker::Engine;
use group::{Group, PORTS};

use super::{
    Backend, Launcher,
    control_plane::{
        Connected, ControlPlane, Host, Pool,
        components::{self, Network},
        credentials::Credentials,
    },
    docker::records::Record,
};
use crate::{
    base::{Error, Result, Stop, process::Process, workspace::Workspace},
    event::{Event, Notify},
    k8s::version::Version,
    spec::ClusterSpec,
};

pub const NAME: &str = "container";

pub struct Container {
    engine: &'static Engine,
    version: Version,
    pool: Arc<Pool>,
    janitor: Mutex<Option<Process>>,
}

fn images(version: Version) -> [String; 4] {
    components::ALL.map(|component| group::image_of(component, version)).map(|(name, tag)| format!("{name}:{tag}"))
}

impl Container {
    /// Fails unless Docker and the images are there. `janitor` must call [`clean`] when its standard input
    /// closes, which is how containers go even if this process is killed.
    pub fn prepare(
        version: Version,
        may_pull: bool,
        janitor: &mut Command,
        notify: Notify,
        stop: &Stop,
    ) -> Result<Self> {
        let engine = docker::engine()?;
        if let Some(text) = version.caveat() {
            notify(Event::Warning { text });
        }
        images(version).iter().try_for_each(|image| engine.provide(image, may_pull, notify, stop))?;
        // Out of our process group, so that a signal to all of it spares the janitor.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(janitor, 0);
        let janitor = janitor.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        let janitor =
            janitor.map_err(|error| Error::cluster(format!("cannot start the process that cleans up: {error}")))?;
        Ok(Self { engine, version, pool: Arc::default(), janitor: Mutex::new(Some(Process(janitor))) })
    }

    fn boot(&self, spec: &ClusterSpec, stop: &Stop) -> Result<Connected> {
        let (workspace, credentials) = (Workspace::create()?, Credentials::generate()?);
        let files = components::files(&credentials, PORTS.api_server);
        let group = Group::new(self.engine, self.version, files, workspace.path())?;
        let network = Network { address: "0.0.0.0", ports: PORTS, etcd_scheme: "http" };
        let components = components::list(spec, &network, None);
        // The first container owns the network, and so decides the ports.
        group.start(&components[0])?;
        let (ports, host) = (group.published_ports()?, Box::new(group));
        let connected =
            ControlPlane { host, components, network, version: None, ports, credentials, workspace }.connect()?;
        connected.plane.components[1..].iter().try_for_each(|component| connected.start(component, stop))?;
        connected.wait_for_controllers(stop)?;
        Ok(connected)
    }
}

impl Launcher for Container {
    fn name(&self) -> &'static str {
        NAME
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
        self.pool.warm_up(&|| self.boot(&ClusterSpec::default(), stop), stop);
    }

    fn launch(&self, spec: &ClusterSpec, notify: Notify, stop: &Stop) -> Result<Box<dyn Backend>> {
        self.pool.launch(spec, &|| self.boot(spec, stop), notify, stop)
    }

    fn finish(&self, _notify: Notify) -> Result<()> {
        self.set_reuse(false);
        let cleaned = clean();
        // Stop the janitor only after cleaning, since a second signal may interrupt `clean`.
        self.janitor.lock().take();
        cleaned.map(drop).map_err(|error| error.help("run `kubedrill clean`"))
    }
}

/// Removes the containers that runs of ours have left, and returns the names of their clusters.
pub fn clean() -> Result<Vec<String>> {
    Record::sweep(NAME, |name| docker::engine()?.remove_cluster(name))
}

/// What a run on this backend would find.
pub fn examine(version: Version) -> Result<Vec<String>> {
    let engine = docker::engine()?;
    let state =
        if images(version).iter().all(|image| engine.has_image(image)) { "are there" } else { "will be pulled" };
    Ok(vec![format!("Docker {}", engine.version), format!("the images of Kubernetes {version} {state}")])
}
