//! The `kind` backend: real kubelets and containers, through the user's `kind` and Docker.

mod cluster;
mod config;
mod faults;
mod images;
mod pool;
mod tools;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;

use cluster::Cluster;
use faults::Containers;
use pool::{ClusterPool, Loan};

use super::{Backend, Launcher, docker::records::Record, machines::Machines};
use crate::{
    base::{Error, ErrorKind, Result, Stop, text::shell_line, workspace::Workspace},
    change::fault::FaultKind,
    cluster::Site,
    event::{Event, Notify},
    k8s::version::Version,
    spec::ClusterSpec,
};

pub const NAME: &str = "kind";

pub fn stock_image(version: Version) -> String {
    format!("kindest/node:v{version}")
}

pub struct KindOptions {
    pub image: String,
    pub may_pull: bool,
    /// Local images to load into every node.
    pub loads: Vec<String>,
    pub keep: bool,
}

pub struct KindLauncher {
    image: String,
    loads: Vec<String>,
    version: Version,
    host: tools::Host,
    pool: Arc<ClusterPool>,
}

impl KindLauncher {
    /// Fails unless the tools and images are there.
    pub fn prepare(options: KindOptions, notify: Notify, stop: &Stop) -> Result<Self> {
        let KindOptions { image, may_pull, loads, keep } = options;
        let host = tools::host()?;
        if let Some(missing) = loads.iter().find(|image| !images::has_image(image)) {
            return Err(Error::cluster(format!("Docker does not have the image {missing}, which --load-image names"))
                .help("build or pull it first"));
        }
        images::provide_node_image(&image, may_pull, notify, stop)?;
        let contents = images::NodeImage::examine(&image)?;
        contents.check_kind(&host, !loads.is_empty())?;
        Ok(Self { version: contents.kubernetes, image, loads, host, pool: ClusterPool::new(keep) })
    }

    fn create(&self, spec: &ClusterSpec, notify: Notify, stop: &Stop) -> Result<Cluster> {
        let config = config::for_spec(spec, &self.host)?;
        // Creating one takes every core for a while; several at once would starve each other and those that run.
        static CREATING: Mutex<()> = Mutex::new(());
        let _turn = CREATING.lock();
        stop.check()?;
        if let Some(freed) = self.pool.take(spec) {
            return Ok(freed);
        }
        let mut cluster = Cluster::plan(spec)?;
        match cluster.create(&config, &self.image, &self.loads, notify, stop) {
            Ok(()) => Ok(cluster),
            Err(error) => {
                let interrupted = error.kind == ErrorKind::Interrupted;
                if interrupted {
                    // Docker goes on with a container that kind asked for just before it was killed.
                    std::thread::sleep(Duration::from_secs(2));
                }
                self.pool.remove(cluster);
                Err(if interrupted { error } else { error.into_kind(ErrorKind::Cluster) })
            }
        }
    }
}

impl Launcher for KindLauncher {
    fn name(&self) -> &'static str {
        NAME
    }

    fn version(&self) -> Version {
        self.version
    }

    fn has_real_pods(&self) -> bool {
        true
    }

    fn supports(&self, fault: &FaultKind) -> Result<()> {
        Containers.supports(fault)
    }

    fn launch(&self, spec: &ClusterSpec, notify: Notify, stop: &Stop) -> Result<Box<dyn Backend>> {
        let workspace = Workspace::create()?;
        let cluster = self.pool.take(spec).map_or_else(|| self.create(spec, notify, stop), Ok)?;
        match cluster.connect() {
            Ok(connection) => {
                let (cluster, pool) = (Some(cluster), self.pool.clone());
                Ok(Box::new(Loan { connection, workspace, cluster, pool, clean: false.into() }))
            }
            Err(error) => {
                self.pool.retire(cluster);
                Err(error)
            }
        }
    }

    fn finish(&self, notify: Notify) -> Result<()> {
        notify(Event::Progress { activity: "deleting kind clusters".into() });
        let (kept, removed) = self.pool.clear();
        for cluster in kept {
            let (name, kubeconfig) = (&cluster.record.name, shell_line(&[cluster.kubeconfig().to_string_lossy()]));
            let text = format!(
                "kept the kind cluster {name}\n  connect:     export KUBECONFIG={kubeconfig}\n  \
                 run on it:   kubedrill run --kind-cluster {name}\n  delete it:   kubedrill clean"
            );
            notify(Event::Note { text });
        }
        removed
    }

    fn recovery_command(&self) -> Option<String> {
        Some("kubedrill clean".into())
    }
}

/// A kind cluster of the user's, reached without the user's kubeconfig.
pub fn borrow(name: &str, stop: &Stop) -> Result<(Site, Arc<dyn Machines>)> {
    tools::host()?;
    let clusters = tools::kind(&["get", "clusters"], stop, || Error::cluster("kind cannot list its clusters"))?;
    if !clusters.lines().any(|cluster| cluster == name) {
        let error = Error::cluster(format!("there is no kind cluster {name:?}"));
        return Err(error.help("create it, or leave --kind-cluster out").suggest(name, clusters.lines()));
    }
    let failure = || Error::cluster(format!("kind gives no kubeconfig for {name}")).help("are its containers running?");
    let kubeconfig = tools::kind(&["get", "kubeconfig", "--name", name], stop, failure)?;
    let recovery = shell_line(&["kubedrill", "recover", "--kind-cluster", name]);
    Ok((Site::from_text(&kubeconfig, format!("kind-{name}"), recovery)?, Arc::new(Containers)))
}

/// Removes the clusters that runs of ours have left, and returns their names.
pub fn clean() -> Result<Vec<String>> {
    Record::sweep(NAME, tools::remove_cluster)
}

/// What a run on this backend would find.
pub fn examine(version: Version) -> Result<Vec<String>> {
    let (host, image) = (tools::host()?, stock_image(version));
    let state = if images::has_image(&image) { "is there" } else { "will be pulled" };
    Ok(vec![host.description, format!("the image {image} {state}")])
}
