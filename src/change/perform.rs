//! Making a change, with its undo recorded first.

use std::{path::Path, process::Command, time::Duration};

use parking_lot::Mutex;
use serde::Serialize;

use super::{Change, Journal, Subject, UNKNOWN_NAMESPACE, Undo, store::JournalStore};
use crate::{
    backend::Backend,
    base::{
        Error, ErrorKind, Result, files,
        process::{self, Output},
        text::shell_line,
    },
    cluster::PatchType,
    k8s::{Object, Target, kind::NODE},
    sim::failure::{Fault, FaultCommand},
};

/// Real time for a command that causes or cures a fault.
const FAULT_TIMEOUT: Duration = Duration::from_secs(600);

/// What a watch must have seen for a write to be visible.
#[derive(Clone, Debug)]
pub struct Trace {
    pub target: Target,
    pub version: u64,
    /// The UID of the object, if the write removed it.
    pub removed: Option<String>,
}

impl Trace {
    pub(super) fn of(target: &Target, object: &Object) -> Self {
        Self { target: target.clone(), version: object.version(), removed: None }
    }
}

/// The answer to one try at an eviction.
#[derive(Clone, Debug, Serialize)]
pub struct Eviction {
    pub evicted: bool,
    pub status: u16,
    pub reason: String,
}

#[derive(Debug, Default)]
pub struct Effect {
    pub trace: Option<Trace>,
    pub warnings: Vec<String>,
    pub eviction: Option<Eviction>,
    pub output: Option<Output>,
    /// Of an undo: its object had been replaced, so there was nothing to undo.
    pub is_moot: bool,
}

/// Performs and undoes changes for one scenario.
pub struct Executor<'a> {
    pub backend: &'a dyn Backend,
    pub journal: &'a Mutex<Journal>,
    pub namespace: &'a str,
    /// Where commands run.
    pub folder: &'a Path,
    /// Called while a command runs.
    pub meanwhile: &'a dyn Fn() -> Result<()>,
}

impl Executor<'_> {
    pub fn perform(&self, change: &Change) -> Result<Effect> {
        self.guard(change)?;
        let api = self.backend.api();
        match change {
            Change::Apply { target, object, .. } => match api.get(target)? {
                None => self.create(change, target, object),
                Some(_) => self.edit(change, &Subject { target: target.clone(), uid: None }, |_| {
                    Ok((PatchType::Apply, object.clone()))
                }),
            },
            Change::Edit(subject, edit) => self.edit(change, subject, |current| edit.patch(current, api)),
            Change::Delete { subject, grace_seconds } => self.delete(change, subject, *grace_seconds),
            Change::Evict { subject, grace_seconds } => self.evict(change, subject, *grace_seconds),
            Change::Fault { node, fault } => self.inject(change, node, *fault).map(|()| Effect::default()),
            Change::Heal { node } => {
                self.cures(node).iter().try_for_each(|cure| self.reverse(cure).map(drop))?;
                self.store().map(|()| Effect::default())
            }
            Change::AddNode(node) => {
                let fleet = self.backend.fleet().filter(|_| self.backend.policy().is_none());
                let fleet =
                    fleet.ok_or_else(|| Error::skipped("it adds a node, and only simulated ones can be added"))?;
                self.attempt(change, Undo::RemoveNode(node.name.clone()), || fleet.add(node))?;
                let target = NODE.named("", &node.name);
                Ok(Effect { trace: api.get(&target)?.map(|object| Trace::of(&target, &object)), ..Effect::default() })
            }
            Change::Simulate(behaviour) => {
                if let Some(fleet) = self.backend.fleet() {
                    let before = fleet.behaviours();
                    self.record(change, Undo::Behave(before.clone()), None)?;
                    fleet.set_behaviours([before, vec![behaviour.clone()]].concat());
                }
                Ok(Effect::default())
            }
            Change::Exec { command, undo } => {
                let mut command = self.command(command)?;
                let serial = self.record(change, undo.clone().map_or(Undo::Impossible, Undo::Run), None)?;
                self.note(|trail| trail.has_run_commands = true);
                // A command that failed or was killed may have done half its work; one that never started did none.
                let running = process::start(&mut command).inspect_err(|_| self.settle(&[serial]))?;
                Ok(Effect { output: Some(running.finish(self.meanwhile)?), ..Effect::default() })
            }
        }
    }

    /// What ends the faults that are in force on a node.
    fn cures(&self, node: &str) -> Vec<Undo> {
        let undos = self.journal.lock().reversals(0).into_iter().map(|reversal| reversal.undo);
        undos
            .filter(|undo| matches!(undo, Undo::Cure { node: own, .. } if own == node) && !self.is_done(undo))
            .collect()
    }

    /// Whether it is the cure of a fault that has been healed, whose entry remains only to be verified.
    pub fn is_done(&self, undo: &Undo) -> bool {
        matches!(undo, Undo::Cure { node, fault, .. } if !self.journal.lock().faults.contains(&(node.clone(), *fault)))
    }

    /// The shell command that makes the change by hand, if there is one.
    pub fn command_for(&self, change: &Change) -> Option<String> {
        match change {
            Change::Fault { node, fault } => {
                Some(shell_line(&self.backend.fault_commands(node, *fault).ok()??.inject.words))
            }
            Change::Heal { node } => {
                let commands: Vec<String> = self.cures(node).iter().flat_map(|cure| cure.commands("")).collect();
                (!commands.is_empty()).then(|| commands.join(" && "))
            }
            _ => change.command(self.namespace),
        }
    }

    pub(super) fn journal_store(&self) -> Option<&JournalStore> {
        self.backend.policy()?.journal_store.as_deref()
    }

    /// Brings the cluster's copy of the journal up to date, if it has one.
    pub fn store(&self) -> Result<()> {
        let namespace = Some(self.namespace).filter(|own| *own != UNKNOWN_NAMESPACE);
        self.journal_store()
            .map_or(Ok(()), |journal_store| journal_store.store(&self.journal.lock().to_store(), namespace))
    }

    /// Nothing may be sent unless this succeeds.
    pub(super) fn record(&self, change: &Change, undo: Undo, stamp: Option<&str>) -> Result<u64> {
        let serial = self.journal.lock().record(change.to_string(), undo, stamp.map(Into::into));
        self.store().inspect_err(|_| self.journal.lock().settle(&[serial])).map(|()| serial)
    }

    /// A stored journal that lags behind is still right, so this and `confirm` leave a failure to the next write.
    pub(super) fn settle(&self, serials: &[u64]) {
        if serials.is_empty() {
            return;
        }
        self.journal.lock().settle(serials);
        let _ = self.store();
    }

    pub(super) fn confirm(&self, serial: u64, undo: Option<Undo>) {
        self.journal.lock().confirm(serial, undo);
        let _ = self.store();
    }

    /// Records, then acts. The entry stays unless the act certainly did nothing.
    fn attempt(&self, change: &Change, undo: Undo, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let serial = self.record(change, undo, None)?;
        act().inspect_err(|error| {
            if error.kind != ErrorKind::Cluster {
                self.settle(&[serial]);
            }
        })
    }

    fn inject(&self, change: &Change, node: &str, fault: Fault) -> Result<()> {
        let in_force = |fault| self.journal.lock().faults.contains(&(node.into(), fault));
        if in_force(fault) {
            return Ok(());
        }
        let commands = self.backend.fault_commands(node, fault)?;
        if commands.is_some() && in_force(Fault::PowerOff) {
            return Err(Error::skipped(format!("it needs a {fault} on a real machine that is switched off")));
        }
        let undo = Undo::Cure { node: node.into(), fault, command: commands.as_ref().map(|own| own.cure.clone()) };
        self.foresee_fault_taints(node)?;
        // In force from now, since a command that fails may have done half its work.
        let position = self.journal.lock().position();
        self.journal.lock().faults.insert((node.into(), fault));
        let result =
            self.attempt(change, undo, || self.set_fault(node, fault, true, commands.as_ref().map(|own| &own.inject)));
        let mut journal = self.journal.lock();
        if !journal.entries.iter().any(|entry| entry.serial == position) {
            journal.faults.remove(&(node.into(), fault));
        }
        result
    }

    /// On the simulated machine if there is one, and else with `command`.
    pub(super) fn set_fault(
        &self,
        node: &str,
        fault: Fault,
        present: bool,
        command: Option<&FaultCommand>,
    ) -> Result<()> {
        if let Some(fleet) = self.backend.fleet() {
            return fleet.set_fault(node, fault, present);
        }
        let command =
            command.ok_or_else(|| Error::usage(format!("there is no command for the {fault} of node/{node}")))?;
        let (line, folder) = (shell_line(&command.words), command.folder.as_deref().unwrap_or(Path::new(".")));
        let running = process::start(&mut Executor { folder, ..*self }.command(&command.words)?)?;
        // Not even a signal cuts it short: a cure must not overtake its fault.
        let output = running
            .finish(&process::within(FAULT_TIMEOUT, &line))
            .map_err(|error| error.into_kind(ErrorKind::Cluster))?;
        output.succeeded(&line).map_err(|error| error.into_kind(ErrorKind::Cluster))
    }

    /// Runs a command without a shell, pointed at this cluster.
    pub fn run(&self, words: &[String]) -> Result<Output> {
        process::run(&mut self.command(words)?, self.meanwhile)
    }

    fn command(&self, words: &[String]) -> Result<Command> {
        let (program, arguments) = words.split_first().ok_or_else(|| Error::usage("cannot run an empty command"))?;
        let kubeconfig = self.backend.write_kubeconfig(self.namespace)?;
        let mut command = match std::path::absolute(self.folder.join(program)) {
            Ok(path) if program.contains(std::path::is_separator) => Command::new(path),
            _ => Command::new(program),
        };
        command.args(arguments).current_dir(self.folder).env("KUBECONFIG", &kubeconfig);
        // kubectl would leave a discovery cache in the user's home for every cluster.
        command.env("KUBECACHEDIR", files::folder_of(&kubeconfig).join("kubectl-cache"));
        Ok(command)
    }
}
