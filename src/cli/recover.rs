//! `kubedrill recover`.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::Duration,
};

use clap::Args;

use super::{
    consent,
    console::{self, Console},
};
use crate::{
    backend::{
        existing::{Ledger, Site, StoredJournal, Visit, lease},
        kind,
    },
    change::{Actor, Journal, Undo},
    clock::Stop,
    cluster::{Api, Discovery},
    model::{Result, event::Event},
    report::printable,
    suite::Exit,
};

#[derive(Args)]
pub struct Arguments {
    /// The kubeconfig context of the cluster
    #[arg(long, value_name = "NAME", required_unless_present = "kind_cluster")]
    context: Option<String>,
    /// The kubeconfig [default: KUBECONFIG's files, else ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// A kind cluster, as given to `run`
    #[arg(long, value_name = "NAME", conflicts_with = "context")]
    kind_cluster: Option<String>,
    /// Do not ask for confirmation, not even to run the commands that the journal holds
    #[arg(long, short)]
    yes: bool,
}

pub fn execute(arguments: Arguments) -> Result<Exit> {
    let console = Console::new(false, console::say);
    let stop = console.stop_on_signal()?;
    let result = recover(&arguments, &console, &stop);
    console.close();
    result.map(|()| Exit::Passed)
}

fn recover(arguments: &Arguments, console: &Console, stop: &Stop) -> Result<()> {
    let site = match (&arguments.context, &arguments.kind_cluster) {
        (Some(context), _) => Site::new(arguments.kubeconfig.as_deref(), context),
        (None, name) => kind::borrow(name.as_deref().unwrap_or_default(), stop)?.0,
    };
    let connection = site.connect()?;
    await_expiry(&connection.api, console, stop)?;
    let stored = StoredJournal::read(&connection.api)?;
    if stored.is_none() && connection.api.get(&lease::target())?.is_none() {
        console.tell("nothing to recover");
        return Ok(());
    }
    let (holder, entries) = stored.map(|journal| (journal.holder, journal.entries)).unwrap_or_default();
    let discovery = Discovery::new(connection.api.clone());
    let journal = Journal::from_stored(&entries, |kind| discovery.current(kind))?;
    if !entries.is_empty() {
        console.tell(&outstanding(&journal, &holder, &site.context, &connection.server));
        consent::require("Do this?", arguments.yes, console, stop)?;
    }
    // This fails if the journal is no longer what was shown.
    let ledger = Arc::new(Ledger::claim(&site, &entries)?);
    console.on_second_signal(site.recovery_command.clone());
    let recovered = Visit::to_recover(&site, ledger.clone()).and_then(|visit| {
        let (journal, folder) = (&Mutex::new(journal), Path::new("."));
        let actor = Actor { backend: &visit, journal, namespace: "default", folder, meanwhile: &|| stop.check() };
        if entries.is_empty() { Ok(()) } else { actor.recover(&|event| console.notify(&event)) }
    });
    recovered.and(ledger.release())?;
    console.tell(if entries.is_empty() {
        "nothing to recover; removed the Lease of a run that died"
    } else {
        "recovered"
    });
    Ok(())
}

/// A run that has just died still holds the Lease. One that renews it is alive.
fn await_expiry(api: &Api, console: &Console, stop: &Stop) -> Result<()> {
    let Some(first) = lease::current_claim(api)? else { return Ok(()) };
    let text = format!("waiting up to {} s for the Lease of {} to expire", lease::DURATION.as_secs(), first.holder);
    console.notify(&Event::Note { text });
    while let Some(claim) = lease::current_claim(api)? {
        if claim.renewed != first.renewed {
            return Err(claim.refusal());
        }
        stop.check()?;
        std::thread::sleep(Duration::from_millis(500));
    }
    Ok(())
}

/// All of it comes from the cluster, so none of it may hide a line or drive the terminal.
fn outstanding(journal: &Journal, holder: &str, context: &str, server: &str) -> String {
    let line = |text: &str| printable(text).replace('\n', "\\n");
    let mut lines = vec![format!("A run ({}) left this to undo on {} at {server}:", line(holder), line(context))];
    let mut runs_commands = false;
    for reversal in journal.reversals(0) {
        let is_command = matches!(reversal.undo, Undo::Run(_) | Undo::Cure { .. });
        runs_commands |= is_command;
        lines.push(format!("  {}", line(&reversal.description())));
        let lead = if is_command { "RUNS HERE:" } else { "as with:  " };
        lines.extend(reversal.undo.commands("").iter().map(|command| format!("    {lead} {}", line(command))));
    }
    if runs_commands {
        lines.push(
            "Those commands were read from the cluster, and will run on this machine, in this folder, as you.".into(),
        );
    }
    lines.join("\n")
}
