//! The images of a kind cluster: its nodes', and those that are loaded into them.

use std::path::Path;

use super::tools::{Host, docker, kind, slow_docker};
use crate::{
    base::{Error, Result, Stop},
    event::{Event, Notify},
    k8s::version::Version,
};

pub fn has_image(image: &str) -> bool {
    docker(&["image", "inspect", "--format", "{{.Id}}", "--", image], || Error::cluster("")).is_ok()
}

pub fn provide_node_image(image: &str, may_pull: bool, notify: Notify, stop: &Stop) -> Result<()> {
    const REMEDY: &str = "choose a version that kind publishes with --k8s, or name an image with --node-image";
    if has_image(image) {
        return Ok(());
    }
    if !may_pull {
        return Err(
            Error::cluster(format!("Docker does not have the image {image}, and --no-pull is set")).help(REMEDY)
        );
    }
    notify(Event::Note { text: format!("pulling {image}") });
    let failure =
        || Error::cluster(format!("cannot pull the image {image}")).help(format!("check the network; or {REMEDY}"));
    slow_docker(&["pull", "--", image], stop, failure).map(drop)
}

/// Copies a local image into each node of the cluster, by way of the file `archive`.
pub fn load_image(image: &str, cluster: &str, archive: &Path, stop: &Stop) -> Result<()> {
    let failure = || Error::cluster(format!("kind could not load the image {image}"));
    let api = docker(&["version", "--format", "{{.Client.APIVersion}}"], failure)?;
    let can_choose =
        api.trim().strip_prefix("1.").and_then(|minor| minor.parse().ok()).is_some_and(|minor: u32| minor >= 48);
    // Docker's containerd image store would also list platforms whose layers it lacks, and kind would fail on those:
    // https://github.com/kubernetes-sigs/kind/issues/3795
    let format = "--platform={{.Os}}/{{.Architecture}}{{with .Variant}}/{{.}}{{end}}";
    let platform =
        can_choose.then(|| docker(&["image", "inspect", "--format", format, "--", image], failure)).transpose()?;
    let path = archive.to_string_lossy();
    let save = ["save", "--output", &path].into_iter().chain(platform.as_deref().map(str::trim)).chain(["--", image]);
    slow_docker(&save.collect::<Vec<_>>(), stop, failure)?;
    let loaded = kind(&["load", "image-archive", "--name", cluster, "--", &path], stop, failure);
    let _ = std::fs::remove_file(archive);
    loaded.map(drop)
}

/// What a node image holds, whatever its tag says.
pub struct NodeImage {
    pub kubernetes: Version,
    containerd: Option<Version>,
}

impl NodeImage {
    pub fn examine(image: &str) -> Result<Self> {
        let not_one = || Error::cluster(format!("{image} is not a kind node image: it has no /kind/version"));
        let script = "cat /kind/version && echo && { containerd --version || true; }";
        let arguments = ["run", "--rm", "--pull=never", "--network=none", "--entrypoint=sh", "--", image, "-c", script];
        let said = docker(&arguments, not_one)?;
        let mut words = said.split_whitespace();
        let kubernetes = words.next().and_then(Version::of_server).ok_or_else(not_one)?;
        Ok(Self { kubernetes, containerd: words.find_map(Version::of_server) })
    }

    /// Fails if the user's kind is too old for it. `loads` says whether images are to be loaded into its nodes.
    pub fn check_kind(&self, host: &Host, loads: bool) -> Result<()> {
        let containerd = self.containerd.filter(|_| loads).map(|version| (version.major, version.minor));
        let (needed, purpose) = match containerd {
            // kubeadm no longer reads the configuration that an older kind writes.
            _ if self.kubernetes.minor >= 37 => (32, "start"),
            // An older kind cannot read containerd's configuration.
            Some(version) if version >= (2, 3) => (32, "load images into"),
            Some((2, _)) => (27, "load images into"),
            _ => return Ok(()),
        };
        let Some(found) = host.kind_minor.filter(|found| *found < needed) else { return Ok(()) };
        Err(Error::cluster(format!(
            "kind 0.{found} cannot {purpose} this node image of Kubernetes {}",
            self.kubernetes
        ))
        .help(format!("install kind 0.{needed} or later, or choose an older image with --k8s or --node-image")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kind_must_be_new_enough_for_the_node_image() {
        let works = |kind_minor, kubernetes, containerd, loads| {
            let image = NodeImage {
                kubernetes: Version::of_server(kubernetes).unwrap(),
                containerd: Version::of_server(containerd),
            };
            let host = Host { cpus: 1, memory_bytes: 1, kind_minor: Some(kind_minor), description: String::new() };
            image.check_kind(&host, loads).is_ok()
        };
        assert!(!works(31, "v1.37.0", "v2.3.4", false) && works(32, "v1.37.0", "v2.3.4", true));
        assert!(works(31, "v1.35.8", "v2.3.4", false) && !works(31, "v1.35.8", "v2.3.4", true));
        assert!(!works(26, "v1.34.3", "v2.2.0", true) && works(27, "v1.34.3", "v2.2.0", true));
        assert!(works(20, "v1.29.4", "v1.7.15", true));
    }
}
