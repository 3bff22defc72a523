//! `kubedrill capture`.

use std::{
    io::{IsTerminal, Write},
    path::{Path, PathBuf},
};

use clap::Args;

use super::console::{self, Console};
use crate::{
    base::{Error, Result, text::count},
    cluster::Connection,
    k8s::kind::{NAMESPACE, NODE, POD},
    report::printable,
    spec::capture::Capture,
    suite::Exit,
};

#[derive(Args)]
pub struct Arguments {
    /// The kubeconfig context of the cluster to copy
    #[arg(long, value_name = "NAME")]
    context: String,
    /// The file to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// The kubeconfig [default: the files of KUBECONFIG, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Overwrite an existing file without asking
    #[arg(short, long)]
    yes: bool,
}

pub fn execute(arguments: Arguments) -> Result<Exit> {
    let output = &arguments.output;
    if output.is_dir() {
        return Err(Error::usage(format!("{} is a folder", output.display())).help("give -o the name of a file"));
    }
    if output.metadata().is_ok_and(|about| about.is_file() && about.len() > 0)
        && !arguments.yes
        && !may_overwrite(output)
    {
        return Err(Error::usage(format!("{} exists", output.display())).help("overwrite it with --yes"));
    }
    // Before the status line is drawn, since a credential plugin may need the terminal.
    let connection = Connection::open(arguments.kubeconfig.as_deref(), &arguments.context)?;
    let console = Console::new(false, console::complain);
    let stop = console.stop_on_signal()?;
    let capture = Capture::take(&connection.api, &|event| console.notify(&event), &stop);
    console.close();
    let capture = capture?;
    capture.write(output)?;
    let [nodes, namespaces, pods] =
        [&NODE, &NAMESPACE, &POD].map(|kind| count(capture.all(kind).count(), &kind.to_string()));
    let Connection { context, server, .. } = &connection;
    // On stderr, so that the file can be /dev/stdout.
    let summary = format!("captured {nodes}, {namespaces} and {pods} of {context} ({server}) in {}", output.display());
    console::complain(&printable(&summary));
    capture.notes.iter().for_each(|note| console::complain(&format!("note: {}", printable(note))));
    Ok(Exit::Passed)
}

fn may_overwrite(path: &Path) -> bool {
    let mut answer = String::new();
    std::io::stdin().is_terminal()
        && write!(std::io::stderr(), "Overwrite {}? [y/N] ", printable(&path.display().to_string())).is_ok()
        && std::io::stdin().read_line(&mut answer).is_ok()
        && super::consent::is_yes(&answer)
}
