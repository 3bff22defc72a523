//! `kubedrill recover`.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use clap::Args;
use parking_lot::Mutex;
use serde_json::Value;

use super::{
    consent,
    console::{self, Console},
    rehearsal::parse_namespace,
};
use crate::{
    backend::{existing::ExistingCluster, kind},
    base::{Error, Result, Stop},
    change::{
        Executor, Journal, UNKNOWN_NAMESPACE, Undo,
        store::{JournalStore, StoredJournal, lease},
    },
    cluster::{Api, Discovery, Site},
    event::Event,
    k8s::Json,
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
    /// The namespace that the run had, for the commands in a journal that does not name it
    #[arg(long, value_name = "NS", value_parser = parse_namespace)]
    namespace: Option<String>,
    /// Drop the entries with these numbers without undoing them, and leave their changes in the cluster
    #[arg(long, value_name = "NUMBER", value_delimiter = ',')]
    give_up: Vec<u64>,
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
    let (holder, stored_namespace, entries) =
        stored.map(|journal| (journal.holder, journal.namespace, journal.entries)).unwrap_or_default();
    let namespace = stored_namespace.as_deref().or(arguments.namespace.as_deref()).unwrap_or(UNKNOWN_NAMESPACE);
    let (given_up, kept) = without_given_up(&entries, &arguments.give_up)?;
    let discovery = Discovery::new(connection.api.clone());
    let journal = Journal::from_stored(&kept, |kind| discovery.current(kind)).map_err(|error| {
        error.detail("the journal's entries, by the numbers that --give-up takes", numbered(&entries))
    })?;
    if !entries.is_empty() {
        let heading = format!("A run ({holder}) left this to undo on {} at {}:", site.context, connection.server);
        console.tell(&outstanding(&heading, &journal, &given_up, namespace));
        consent::require("Do this?", arguments.yes, console, stop)?;
    }
    // This fails if the journal is no longer what was shown.
    let journal_store = Arc::new(JournalStore::claim(&site, &entries, stored_namespace.as_deref())?);
    console.on_second_signal(site.recovery_command.clone());
    let recovered = ExistingCluster::to_recover(&site, journal_store.clone()).and_then(|cluster| {
        let (journal, folder) = (&Mutex::new(journal), Path::new("."));
        let executor = Executor { backend: &cluster, journal, namespace, folder, meanwhile: &|| stop.check() };
        if entries.is_empty() { Ok(()) } else { executor.recover(&|event| console.notify(&event)) }
    });
    recovered.and(journal_store.release())?;
    console.tell(if entries.is_empty() {
        "nothing to recover; removed the Lease of a run that died"
    } else if given_up.is_empty() {
        "recovered"
    } else {
        "recovered, except for what was given up, which stays in the cluster"
    });
    Ok(())
}

fn numbered(entries: &[Value]) -> Vec<String> {
    entries.iter().map(|entry| format!("[{}] {}", entry["serial"], entry["description"].text())).collect()
}

/// The entries that have these numbers, and the others.
fn without_given_up(entries: &[Value], numbers: &[u64]) -> Result<(Vec<Value>, Vec<Value>)> {
    if let Some(unknown) = numbers.iter().find(|number| !entries.iter().any(|entry| entry["serial"] == **number)) {
        return Err(Error::usage(format!("the journal has no entry {unknown}")).detail("it has", numbered(entries)));
    }
    Ok(entries.iter().cloned().partition(|entry| numbers.iter().any(|number| entry["serial"] == *number)))
}

/// A run that has just died still holds the Lease. One that renews it is alive.
fn await_expiry(api: &Api, console: &Console, stop: &Stop) -> Result<()> {
    let Some(first) = lease::current_holder(api)? else { return Ok(()) };
    let text = format!("waiting up to {} s for the Lease of {} to expire", lease::DURATION.as_secs(), first.holder);
    console.notify(&Event::Note { text });
    while let Some(claim) = lease::current_holder(api)? {
        if claim.renewed != first.renewed {
            return Err(claim.refusal());
        }
        stop.check()?;
        std::thread::sleep(Duration::from_millis(500));
    }
    Ok(())
}

/// The journal's text comes from the cluster, so it is escaped: it must not hide a line or control the terminal.
fn outstanding(heading: &str, journal: &Journal, given_up: &[Value], namespace: &str) -> String {
    let numbers = |serials: &[u64]| serials.iter().map(u64::to_string).collect::<Vec<_>>().join(",");
    let (mut lines, mut runs_commands) = (vec![heading.to_owned()], false);
    for reversal in journal.reversals(0) {
        let is_command = matches!(reversal.undo, Undo::Run(_) | Undo::Cure { .. });
        runs_commands |= is_command;
        lines.push(format!("  [{}] {}", numbers(&reversal.serials), reversal.description()));
        let lead = if is_command { "RUNS HERE:" } else { "as with:  " };
        lines.extend(reversal.undo.commands("").iter().map(|command| format!("    {lead} {command}")));
    }
    lines.extend(journal.cleanups(0).iter().map(|(serials, cleanup)| format!("  [{}] {cleanup}", numbers(serials))));
    lines.extend(numbered(given_up).iter().map(|entry| format!("  GIVEN UP, and not undone: {entry}")));
    if runs_commands {
        lines.push(
            "Those commands were read from the cluster, and will run on this machine, in this folder, as you.".into(),
        );
        lines.push(if namespace == UNKNOWN_NAMESPACE {
            "Their namespace is unknown, since an older kubedrill wrote this journal. Give it with --namespace; without \
             that, a command that needs it is not run."
                .into()
        } else {
            format!("Their default namespace is {namespace}.")
        });
    }
    lines.iter().map(|line| printable(line).replace('\n', "\\n")).collect::<Vec<_>>().join("\n")
}
