//! Running the user's `docker` and `kind`.

use std::{process::Command, time::Duration};

use crate::{
    backend::docker::removal,
    base::{
        Error, ErrorKind, Result, Stop,
        process::{self, Output},
    },
    event::{Event, Notify},
    k8s::version::Version,
};

const DOCKER_TIMEOUT: Duration = Duration::from_secs(120);
/// For pulling an image, or for creating a cluster.
const LONG_TIMEOUT: Duration = Duration::from_secs(1800);
const INSTALL_DOCKER: &str = "install Docker (https://docs.docker.com/get-docker/), or use --backend local";
const INSTALL_KIND: &str = "install kind (https://kind.sigs.k8s.io), or use --backend local";

fn run(program: &str, arguments: &[&str], limit: Duration, stop: &Stop) -> Result<Output> {
    let mut command = Command::new(program);
    // Faults go through Docker, so kind must not prefer another engine.
    command.args(arguments).env("KIND_EXPERIMENTAL_PROVIDER", "docker");
    let what = format!("{program} {}", arguments[0]);
    let in_time = process::within(limit, &what);
    process::run(&mut command, &|| stop.check().and_then(|()| in_time())).map_err(|error| match error.kind {
        ErrorKind::Usage => {
            error.into_kind(ErrorKind::Cluster).help(if program == "kind" { INSTALL_KIND } else { INSTALL_DOCKER })
        }
        _ => error,
    })
}

/// Its standard output; if it fails, `failure` with what it said.
fn succeed(output: Output, failure: impl FnOnce() -> Error) -> Result<String> {
    if output.code == 0 {
        return Ok(output.stdout);
    }
    // kind quotes the whole of kubeadm's log, which ends in a stack trace.
    let causes: Vec<&str> = output.stderr.lines().filter(|line| line.to_lowercase().starts_with("error")).collect();
    Err(failure().detail(
        "it said",
        if causes.is_empty() { output.last_words() } else { process::last_lines(&causes.join("\n")) },
    ))
}

/// Not ended by a signal, since cleaning up needs it too.
pub fn docker(arguments: &[&str], failure: impl FnOnce() -> Error) -> Result<String> {
    succeed(run("docker", arguments, DOCKER_TIMEOUT, &Stop::default())?, failure)
}

pub fn kind(arguments: &[&str], stop: &Stop, failure: impl FnOnce() -> Error) -> Result<String> {
    succeed(run("kind", arguments, LONG_TIMEOUT, stop)?, failure)
}

/// The machine that Docker runs containers on. Every node sees all of it.
#[derive(Clone, Debug)]
pub struct Host {
    pub cpus: i128,
    pub memory_bytes: i128,
    pub description: String,
}

/// Fails unless both tools work.
pub fn host() -> Result<Host> {
    let silent = || Error::cluster("Docker does not answer").help("start Docker, and check that this user may use it");
    let info = docker(&["info", "--format", "{{.NCPU}} {{.MemTotal}} {{.ServerVersion}}"], silent)?;
    let [cpus, memory, docker] = info.split_whitespace().collect::<Vec<_>>()[..] else { return Err(silent()) };
    let kind = kind(&["version"], &Stop::default(), || Error::cluster("kind does not start").help(INSTALL_KIND))?;
    let kind = kind.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
    Ok(Host {
        cpus: cpus.parse().map_err(|_| silent())?,
        memory_bytes: memory.parse().map_err(|_| silent())?,
        description: format!("{kind} on Docker {docker}"),
    })
}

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
    succeed(run("docker", &["pull", "--", image], LONG_TIMEOUT, stop)?, failure).map(drop)
}

/// The Kubernetes that a node image holds, whatever its tag says.
pub fn version_in(image: &str) -> Result<Version> {
    let not_one = || Error::cluster(format!("{image} is not a kind node image: it has no /kind/version"));
    let arguments = ["run", "--rm", "--pull=never", "--network=none", "--entrypoint=cat", "--", image, "/kind/version"];
    Version::of_server(docker(&arguments, not_one)?.trim()).ok_or_else(not_one)
}

/// Removes a cluster's containers and their volumes, which is all that there is of it.
pub fn remove_cluster(name: &str) -> Result<()> {
    let failure = || Error::cluster(format!("cannot delete the kind cluster {name}")).help("run `kubedrill clean`");
    let filter = format!("label=io.x-k8s.kind.cluster={name}");
    let list = || {
        let listed = docker(&["ps", "--all", "--quiet", "--filter", &filter], failure)?;
        Ok(listed.split_whitespace().map(String::from).collect())
    };
    let remove = |container: &str| docker(&["rm", "--force", "--volumes", container], failure).map(drop);
    if removal::until_gone(list, remove)? { Ok(()) } else { Err(failure()) }
}
