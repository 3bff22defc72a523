//! Sending a change to the cluster, with its undo recorded first.

use std::{path::Path, process::Command, sync::Mutex};

use serde::Serialize;
use serde_json::{Value, json};

use super::{Change, Journal, Subject, Undo};
use crate::{
    backend::{
        Backend,
        process::{self, Output},
    },
    clock::lock,
    cluster::{ApiError, PatchType, Reply, Request, files},
    model::{Error, Json, Object, Result, Target, fault::Fault, fields, kind::NODE},
};

/// How often to start over when someone else writes the object between our read and our write.
pub(super) const CONFLICT_ATTEMPTS: usize = 50;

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
}

/// Performs and undoes changes for one scenario.
pub struct Actor<'a> {
    pub backend: &'a dyn Backend,
    pub journal: &'a Mutex<Journal>,
    pub namespace: &'a str,
    /// Where commands run.
    pub folder: &'a Path,
    /// Called while a command runs.
    pub meanwhile: &'a dyn Fn() -> Result<()>,
}

impl Actor<'_> {
    pub fn perform(&self, change: &Change) -> Result<Effect> {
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
            Change::Fault { node, fault } => self.inject(change, node, *fault),
            Change::Heal { node } => {
                let faults = lock(self.journal).faults.clone();
                faults.iter().filter(|(own, _)| own == node).try_for_each(|(_, fault)| self.cure(node, *fault))?;
                Ok(Effect::default())
            }
            Change::AddNode(node) => {
                self.attempt(change, Undo::RemoveNode(node.name.clone()), || self.backend.add_node(node))?;
                let target = NODE.named("", &node.name);
                Ok(Effect { trace: api.get(&target)?.map(|object| Trace::of(&target, &object)), ..Effect::default() })
            }
            Change::Simulate(behaviour) => {
                if let Some(fleet) = self.backend.fleet() {
                    let before = fleet.behaviours();
                    self.record(change, Undo::Behave(before.clone()));
                    fleet.set_behaviours([before, vec![behaviour.clone()]].concat());
                }
                Ok(Effect::default())
            }
            Change::Exec { command, undo } => {
                let serial = self.record(change, undo.clone().map_or(Undo::Impossible, Undo::Run));
                let output = self.run(command);
                // A command that failed or was killed may have done half its work; one that never started did none.
                if output.as_ref().is_err_and(|error| error.message.starts_with("cannot run")) {
                    lock(self.journal).settle(serial);
                }
                Ok(Effect { output: Some(output?), ..Effect::default() })
            }
        }
    }

    fn record(&self, change: &Change, undo: Undo) -> u64 {
        lock(self.journal).record(change.to_string(), undo)
    }

    /// Records, then acts. The entry stays unless the act certainly did nothing.
    fn attempt(&self, change: &Change, undo: Undo, act: impl FnOnce() -> Result<()>) -> Result<()> {
        let serial = self.record(change, undo);
        act().inspect_err(|error| {
            if error.kind.is_catchable() || error.kind == crate::model::ErrorKind::Skipped {
                lock(self.journal).settle(serial);
            }
        })
    }

    /// Records, then sends. The entry stays unless the server certainly refused.
    fn send(&self, change: &Change, undo: Undo, request: &Request) -> Result<(u64, Reply), ApiError> {
        let serial = self.record(change, undo);
        let reply = self.backend.api().call(request).inspect_err(|error| {
            if error.is_definite() {
                lock(self.journal).settle(serial);
            }
        })?;
        Ok((serial, reply))
    }

    pub(super) fn find(&self, subject: &Subject) -> Result<Option<Object>> {
        Ok(self
            .backend
            .api()
            .get(&subject.target)?
            .filter(|object| subject.uid.as_ref().is_none_or(|uid| uid == object.uid())))
    }

    fn existing(&self, subject: &Subject) -> Result<Object> {
        self.find(subject)?.ok_or_else(|| Error::refused("it does not exist"))
    }

    fn create(&self, change: &Change, target: &Target, object: &Value) -> Result<Effect> {
        let undo = |uid| Undo::Remove(Subject { target: target.clone(), uid });
        let (serial, reply) = match self.send(change, undo(None), &Request::patch(target, PatchType::Apply, object)) {
            // kubectl accepts a repeated environment variable or port, and server-side apply does not.
            Err(error) if error.to_string().contains("duplicate entries for key") => {
                self.send(change, undo(None), &Request::create(&target.kind, &target.namespace, object))?
            }
            result => result?,
        };
        let created = Object::new(reply.body);
        lock(self.journal).amend(serial, undo(Some(created.uid().into())));
        Ok(Effect { trace: Some(Trace::of(target, &created)), warnings: reply.warnings, ..Effect::default() })
    }

    /// A dry run shows which fields will change, so that their undo is on record before they do.
    fn edit(
        &self,
        change: &Change,
        subject: &Subject,
        plan: impl Fn(&Object) -> Result<(PatchType, Value)>,
    ) -> Result<Effect> {
        let target = &subject.target;
        for _ in 0..CONFLICT_ATTEMPTS {
            let before = self.existing(subject)?;
            let (style, patch) = plan(&before)?;
            let request = Request::patch(target, style, &only_at_version(patch, &before));
            let undo = |after: &Value| Undo::Restore {
                subject: Subject { target: target.clone(), uid: Some(before.uid().into()) },
                edits: fields::diff(&before, after),
            };
            let foreseen = self.backend.api().call(&request.clone().dry_run());
            match foreseen.and_then(|foreseen| self.send(change, undo(&foreseen.body), &request)) {
                Ok((serial, reply)) => {
                    // Allocated values, such as node ports, differ from the dry run's.
                    lock(self.journal).amend(serial, undo(&reply.body));
                    let trace = Some(Trace::of(target, &Object::new(reply.body)));
                    return Ok(Effect { trace, warnings: reply.warnings, ..Effect::default() });
                }
                Err(error) if error.code() == Some(409) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Err(Error::cluster(format!("it was changed by others on each of {CONFLICT_ATTEMPTS} attempts")))
    }

    fn delete(&self, change: &Change, subject: &Subject, grace_seconds: Option<i64>) -> Result<Effect> {
        let before = self.existing(subject)?;
        self.send(change, Undo::Impossible, &Request::delete(&subject.target, before.uid(), grace_seconds))?;
        Ok(Effect { trace: Some(self.trace_removal(&subject.target, &before)?), ..Effect::default() })
    }

    fn evict(&self, change: &Change, subject: &Subject, grace_seconds: Option<i64>) -> Result<Effect> {
        let answer = |evicted, status, reason| Some(Eviction { evicted, status, reason });
        let Some(before) = self.find(subject)? else {
            return Ok(Effect {
                eviction: answer(false, 404, format!("{} does not exist", subject.target)),
                ..Effect::default()
            });
        };
        match self.send(change, Undo::Impossible, &Request::evict(&subject.target, before.uid(), grace_seconds)) {
            Ok((_, reply)) => {
                let trace = Some(self.trace_removal(&subject.target, &before)?);
                Ok(Effect { trace, eviction: answer(true, reply.code, String::new()), ..Effect::default() })
            }
            Err(error) => {
                let (status, reason) = eviction_refusal(&error).ok_or(error)?;
                let mut journal = lock(self.journal);
                let last = journal.position() - 1;
                journal.settle(last);
                Ok(Effect { eviction: answer(false, status, reason), ..Effect::default() })
            }
        }
    }

    /// A deletion returns no version, so the object is read back.
    pub(super) fn trace_removal(&self, target: &Target, before: &Object) -> Result<Trace> {
        Ok(match self.backend.api().get(target)?.filter(|now| now.uid() == before.uid()) {
            Some(lingering) => Trace::of(target, &lingering),
            None => Trace { removed: Some(before.uid().into()), ..Trace::of(target, before) },
        })
    }

    fn inject(&self, change: &Change, node: &str, fault: Fault) -> Result<Effect> {
        if !lock(self.journal).faults.contains(&(node.into(), fault)) {
            self.attempt(change, Undo::Cure { node: node.into(), fault }, || {
                self.backend.set_fault(node, fault, true)
            })?;
            lock(self.journal).faults.insert((node.into(), fault));
        }
        Ok(Effect::default())
    }

    pub(super) fn cure(&self, node: &str, fault: Fault) -> Result<()> {
        self.backend.set_fault(node, fault, false)?;
        lock(self.journal).faults.remove(&(node.into(), fault));
        Ok(())
    }

    /// Runs a command without a shell, pointed at this cluster.
    pub fn run(&self, words: &[String]) -> Result<Output> {
        let (program, arguments) = words.split_first().ok_or_else(|| Error::usage("cannot run an empty command"))?;
        let kubeconfig = self.backend.write_kubeconfig(self.namespace)?;
        let mut command = match std::path::absolute(self.folder.join(program)) {
            Ok(path) if program.contains(std::path::is_separator) => Command::new(path),
            _ => Command::new(program),
        };
        command.args(arguments).current_dir(self.folder).env("KUBECONFIG", &kubeconfig);
        // kubectl would leave a discovery cache in the user's home for every cluster.
        command.env("KUBECACHEDIR", files::folder_of(&kubeconfig).join("kubectl-cache"));
        process::run(&mut command, self.meanwhile)
    }
}

/// Makes the server refuse the patch if the object is no longer `current`.
fn only_at_version(mut patch: Value, current: &Object) -> Value {
    let version = current["metadata"]["resourceVersion"].clone();
    match &mut patch {
        Value::Array(steps) => {
            steps.push(json!({ "op": "replace", "path": "/metadata/resourceVersion", "value": version }))
        }
        Value::Object(map) => {
            if let Value::Object(metadata) = map.entry("metadata").or_insert_with(|| json!({})) {
                metadata.insert("resourceVersion".into(), version);
            }
        }
        _ => {}
    }
    patch
}

/// The code and cause of the Eviction API's own "no". Throttling and server faults are not one.
fn eviction_refusal(error: &ApiError) -> Option<(u16, String)> {
    let ApiError::Refused { code, status } = error else { return None };
    let budget = status["details"]["causes"].items().iter().find(|cause| cause["reason"] == "DisruptionBudget");
    let message = status["message"].text();
    match (code, budget) {
        (_, Some(cause)) => Some((*code, format!("DisruptionBudget: {}", cause["message"].text()))),
        (500, _) if message.contains("PodDisruptionBudget") => Some((*code, message.into())),
        (400 | 403 | 404 | 409, _) => Some((*code, message.into())),
        _ => None,
    }
}
