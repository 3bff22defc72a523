//! Docker's API: images, and the removal of containers by their label.

use std::{collections::HashMap, pin::pin, sync::OnceLock, time::Duration};

use futures::StreamExt;
use testcontainers::{
    bollard::{
        Docker,
        query_parameters::{CreateImageOptions, ListContainersOptions, RemoveContainerOptions},
    },
    core::client::docker_client_instance,
};

use crate::{
    base::{Error, Result, Stop},
    cluster::Runtime,
    event::{Event, Notify},
};

/// Its value is the name of the cluster's record.
pub const CLUSTER_LABEL: &str = "kubedrill.cluster";

/// testcontainers keeps one client for the process, whose connections belong to the runtime that made them.
pub struct Engine {
    pub runtime: Runtime,
    pub client: Docker,
    pub version: String,
}

pub fn engine() -> Result<&'static Engine> {
    static ENGINE: OnceLock<Result<Engine>> = OnceLock::new();
    let silent = |cause: &dyn std::fmt::Display| {
        Error::cluster(format!("Docker does not answer: {cause}"))
            .help("install Docker (https://docs.docker.com/get-docker/) and start it, or set DOCKER_HOST")
    };
    let connect = || {
        let runtime = Runtime::new()?;
        let (client, version) = runtime.handle().block_on(async {
            let client = docker_client_instance().await.map_err(|error| silent(&error))?;
            let version = client.version().await.map_err(|error| silent(&error))?.version.unwrap_or_default();
            Ok::<_, Error>((client, version))
        })?;
        Ok(Engine { runtime, client, version })
    };
    ENGINE.get_or_init(connect).as_ref().map_err(Error::clone)
}

impl Engine {
    pub fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        self.runtime.handle().block_on(work)
    }

    pub fn has_image(&self, image: &str) -> bool {
        self.wait(self.client.inspect_image(image)).is_ok()
    }

    /// testcontainers would pull a missing image itself, but with no message and no way to interrupt it.
    pub fn provide(&self, image: &str, may_pull: bool, notify: Notify, stop: &Stop) -> Result<()> {
        if self.has_image(image) {
            return Ok(());
        }
        if !may_pull {
            return Err(Error::cluster(format!("Docker does not have the image {image}, and --no-pull is set"))
                .help("pull or load it first, or choose another version with --k8s"));
        }
        notify(Event::Note { text: format!("pulling {image}") });
        let options = CreateImageOptions { from_image: Some(image.into()), ..CreateImageOptions::default() };
        self.wait(async {
            let mut progress = pin!(self.client.create_image(Some(options), None, None));
            loop {
                match tokio::time::timeout(Duration::from_millis(200), progress.next()).await {
                    Ok(None) => return Ok(()),
                    Ok(Some(Err(error))) => {
                        return Err(Error::cluster(format!("cannot pull the image {image}: {error}"))
                            .help("check the network, and the version given to --k8s"));
                    }
                    _ => stop.check()?,
                }
            }
        })
    }

    /// By label, which also finds a container that was made and never started.
    pub fn remove_cluster(&self, name: &str) -> Result<()> {
        let failure = format!("cannot remove the containers of {name}");
        let failed = |error| Error::cluster(format!("{failure}: {error}"));
        let filters = HashMap::from([("label".into(), vec![format!("{CLUSTER_LABEL}={name}")])]);
        let listing = ListContainersOptions { all: true, filters: Some(filters), ..ListContainersOptions::default() };
        let list = || {
            let containers = self.wait(self.client.list_containers(Some(listing.clone()))).map_err(failed)?;
            Ok(containers.into_iter().filter_map(|container| container.id).collect())
        };
        let remove = |container: &str| {
            let options = RemoveContainerOptions { force: true, v: true, link: false };
            self.wait(self.client.remove_container(container, Some(options))).map_err(failed)
        };
        if crate::backend::docker::removal::until_gone(list, remove)? { Ok(()) } else { Err(Error::cluster(failure)) }
    }
}
