//! Running the user's `docker` and `kind`.

use std::{process::Command, time::Duration};

use crate::{
    backend::docker::removal,
    base::{
        Error, ErrorKind, Result, Stop,
        process::{self, Output},
    },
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
    let reasons = reasons(&output.stderr);
    Err(failure().detail("it said", if reasons.is_empty() { output.last_words() } else { reasons }))
}

/// kind names the command that failed, and then quotes its output. kubeadm's is long, and ends in a stack trace.
fn reasons(said: &str) -> Vec<String> {
    const SHORT: usize = 8;
    let mut lines: Vec<&str> = said.lines().skip_while(|line| !line.starts_with("ERROR")).collect();
    if lines.len() > SHORT {
        let is_reason =
            |line: &str| line.starts_with("error") || line.starts_with("[error") || line.contains(": error");
        lines.retain(|line| is_reason(&line.trim_start().to_lowercase()));
    }
    process::last_lines(&lines.join("\n"))
}

/// Not ended by a signal, since cleaning up needs it too.
pub fn docker(arguments: &[&str], failure: impl FnOnce() -> Error) -> Result<String> {
    succeed(run("docker", arguments, DOCKER_TIMEOUT, &Stop::default())?, failure)
}

pub fn slow_docker(arguments: &[&str], stop: &Stop, failure: impl FnOnce() -> Error) -> Result<String> {
    succeed(run("docker", arguments, LONG_TIMEOUT, stop)?, failure)
}

pub fn kind(arguments: &[&str], stop: &Stop, failure: impl FnOnce() -> Error) -> Result<String> {
    succeed(run("kind", arguments, LONG_TIMEOUT, stop)?, failure)
}

/// The machine that Docker runs containers on. Every node sees all of it.
#[derive(Clone, Debug)]
pub struct Host {
    pub cpus: i128,
    pub memory_bytes: i128,
    /// Such as 30 for 0.30, if it is a release before 1.0.
    pub kind_minor: Option<u32>,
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
        kind_minor: kind.strip_prefix("kind v0.").and_then(|rest| rest.split('.').next()?.parse().ok()),
        description: format!("{kind} on Docker {docker}"),
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_keeps_the_reason_that_kind_quotes() {
        let short = "Image: loading...\nERROR: failed to load image: command \"docker exec\" failed\n\
                     Command Output: ctr: content digest sha256:12: not found\n";
        assert_eq!(reasons(short)[1], "Command Output: ctr: content digest sha256:12: not found");
        let log = "I1230 08:00:00 checks.go:1] validating\n".repeat(20);
        let long = format!(
            "ERROR: failed to init node\nCommand Output: {log}\t[ERROR SystemVerification]: cgroups v1\n\
             error execution phase preflight\n{}",
            "k8s.io/kubernetes/cmd/kubeadm/app.Run\n".repeat(20)
        );
        let expected = [
            "ERROR: failed to init node",
            "\t[ERROR SystemVerification]: cgroups v1",
            "error execution phase preflight",
        ];
        assert_eq!(reasons(&long), expected);
    }
}
