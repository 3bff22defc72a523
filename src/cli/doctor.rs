//! `kubedrill doctor`.

use std::process::Stdio;

use clap::Args;

use super::{console, fetch::Binaries};
use crate::{
    backend::{kind, local},
    base::{Result, process},
    k8s::version::Version,
    report::{
        printable,
        style::{BAD, FAINT, GOOD, paint},
    },
    suite::Exit,
};

#[derive(Args)]
pub struct Arguments {
    #[command(flatten)]
    binaries: Binaries,
}

#[cfg(not(feature = "container"))]
pub fn built_without_container() -> crate::base::Error {
    crate::base::Error::cluster("this kubedrill was built without the container backend")
        .help("install it with its default features")
}

fn container(_version: Version) -> Result<Vec<String>> {
    #[cfg(feature = "container")]
    return crate::backend::container::examine(_version);
    #[cfg(not(feature = "container"))]
    Err(built_without_container())
}

/// Runs the `local` backend in our own image, with the current folder. `${PWD}` works in sh and in PowerShell.
fn image_command() -> String {
    // As this user, so that the files that it writes are the user's own.
    #[cfg(unix)]
    let user = format!(" --user {}:{}", rustix::process::getuid().as_raw(), rustix::process::getgid().as_raw());
    #[cfg(not(unix))]
    let user = "";
    let image = concat!("kubedrill:", env!("CARGO_PKG_VERSION"));
    format!("docker run --rm --network none --cap-drop ALL{user} -v \"${{PWD}}:/work\" {image} run")
}

/// It fetches, pulls and starts nothing, and succeeds if any backend works.
pub fn execute(arguments: Arguments) -> Result<Exit> {
    let (binary_source, version) = (arguments.binaries.binary_source(), arguments.binaries.versions()[0]);
    let mut probe = crate::base::process::own_command()?;
    probe.arg("--version").stdout(Stdio::null());
    let backends = [
        ("local", local::examine(&binary_source, version, &mut probe)),
        ("kind", kind::examine(version)),
        ("container", container(version)),
    ];
    let row = |mark: String, name: &str, lines: &[String]| {
        console::say(&format!("{mark} {name:11}{}", printable(&lines.join(&format!("\n{:13}", "")))));
    };
    for (name, finding) in &backends {
        match finding {
            Ok(facts) => row(paint(GOOD, "✓"), name, facts),
            Err(error) => {
                let said = error.details.iter().flat_map(|detail| detail.lines.first());
                row(
                    paint(BAD, "✗"),
                    name,
                    &[&error.message].into_iter().chain(said).chain(&error.help).cloned().collect::<Vec<_>>(),
                );
            }
        }
    }
    console::say("");
    for (tool, purpose) in [("kubectl", "kustomize(); `kubedrill fetch --kubectl` gets it"), ("helm", "helm()")] {
        match process::find_on_path(tool) {
            Some(path) => row(paint(GOOD, "✓"), tool, &[path.display().to_string()]),
            None => row(paint(FAINT, "-"), tool, &[format!("not on the PATH; needed only for {purpose}")]),
        }
    }
    console::say("\nWith Docker, the kubedrill image gives any system the local backend, audit and explore.");
    console::say(&format!("Load it from a release with `docker load`, and then run:\n  {}", image_command()));
    Ok(if backends.iter().any(|(_, finding)| finding.is_ok()) { Exit::Passed } else { Exit::Cluster })
}
