//! The scenario's mutations, each made through a [`Change`].

use std::time::Duration;

use serde_json::{Value, json};

use super::{Drill, Handle, live::Live};
use crate::{
    base::{Error, ErrorKind, Result, process::Output, text::shell_line},
    change::{Change, Edit, Effect, Eviction, Executor},
    cluster::{PatchType, Request},
    event::Event,
    k8s::{
        Json, Object,
        kind::{NAMESPACE, NODE, PDB, POD},
        taint::Taint,
    },
    sim::failure::Fault,
    spec::behaviour::Behaviour,
};

/// How long a controller gets to notice the script's previous write.
pub(super) const NOTICE_TIMEOUT: Duration = Duration::from_secs(30);

impl Drill {
    pub(super) fn act<T>(&self, live: &Live, action: impl FnOnce(&Executor) -> Result<T>) -> Result<T> {
        let meanwhile = || {
            self.emit(Event::Progress { activity: String::new() });
            self.check_alive().and_then(|()| self.refresh()).and_then(|_| self.check_invariants())
        };
        let folder = &self.settings().folder;
        let result = action(&Executor {
            backend: &*live.backend,
            journal: &live.journal,
            namespace: &live.namespace,
            folder,
            meanwhile: &meanwhile,
        });
        self.observe_faults(live);
        self.stir();
        result
    }

    /// Makes the change, and returns once the script can see it.
    pub(super) fn perform(&self, change: &Change) -> Result<Effect> {
        self.forbid_in_condition("change the cluster")?;
        let live = self.live()?;
        self.check_alive()?;
        // `changes_since` needs to know the kind as it was before.
        if let Some(target) = change.target().filter(|_| live.baselines.lock().len() > 1) {
            live.watch(&target.kind)?;
        }
        // Without guards, any namespace is within reach.
        let is_unguarded = live.backend.policy().is_some_and(|policy| policy.guards.is_none());
        change.target().filter(|_| is_unguarded).map_or(Ok(()), |target| live.take_inventory(&target.namespace))?;
        self.note_secrets_sent(change);
        self.keep_secrets_out_of_journal(live, change)?;

        // A heal forgets its faults, so what it runs is asked for first.
        let command = self.act(live, |executor| Ok(executor.command_for(change)))?;
        let effect = self.transcribed(change, || self.act(live, |executor| executor.perform(change)));
        let effect = effect.map_err(|error| match change.target() {
            Some(_) => error.context(format_args!("cannot {change}")),
            None => error,
        })?;
        self.note_secrets_after(live, change, &effect);
        if effect.eviction.as_ref().is_none_or(|eviction| eviction.evicted) {
            self.note_change(live, change, command);
        }
        effect.warnings.iter().for_each(|warning| self.warn(format!("{change}: {warning}")));
        effect.trace.iter().try_for_each(|trace| self.read_back(live, trace))?;
        Ok(effect)
    }

    fn note_change(&self, live: &Live, change: &Change, command: Option<String>) {
        if let Some(node) = change.node() {
            live.names.lock().note_change(node);
        }
        if let Some(target) = change.target() {
            let namespace = if target.kind == NAMESPACE { &target.name } else { &target.namespace };
            live.scope.lock().extend((!namespace.is_empty()).then(|| namespace.clone()));
            live.written_kinds.lock().insert(target.kind.clone());
            self.observe_scope(live);
        }
        // Pods come back, and the scenario's namespace goes anyway.
        let heals = |target: &crate::k8s::Target| target.kind == POD || target.namespace == live.namespace;
        if !change.is_reversible() && !change.target().is_some_and(heals) {
            live.is_dirty.store(true, std::sync::atomic::Ordering::SeqCst);
        }
        self.emit(Event::Change { description: change.to_string(), command, reversible: change.is_reversible() });
    }

    pub fn add_node(&self, pool_name: &str) -> Result<Handle> {
        let live = self.live()?;
        let pool = live.spec.pools.get(pool_name).ok_or_else(|| {
            Error::usage(format!("the cluster has no pool {pool_name:?}"))
                .suggest(pool_name, live.spec.pools.keys().map(String::as_str))
        })?;
        let node = pool.node(pool_name, live.names.lock().next_number(pool_name));
        live.names.lock().join(&node.name, pool_name);
        let handle = self.follow_name(NODE.named("", &node.name));
        self.perform(&Change::AddNode(node))?;
        handle.wait_ready(Duration::from_secs(300)).map(|()| handle)
    }

    /// `real_too` says that the real image behaves so by itself.
    pub fn simulate(&self, behaviour: Behaviour, real_too: bool) -> Result<()> {
        if !real_too {
            self.requires("simulated")?;
        }
        self.perform(&Change::Simulate(behaviour)).map(drop)
    }

    /// With `check`, a status other than 0 is a refusal.
    pub fn exec(&self, command: Vec<String>, undo: Option<Vec<String>>, check: bool) -> Result<Output> {
        if command.is_empty() || undo.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::usage("a command needs at least its program"));
        }
        let line = shell_line(&command);
        let output = self
            .perform(&Change::Exec { command, undo })?
            .output
            .ok_or_else(|| Error::cluster("the command did not run"))?;
        self.synchronize()?;
        if check && output.code != 0 {
            let said: String = output.last_words().iter().map(|line| format!("\n{line}")).collect();
            return Err(Error::refused(format!("{line} exited with status {}{said}", output.code)));
        }
        Ok(output)
    }
}

impl Handle {
    pub fn edit(&self, edit: Edit) -> Result<()> {
        self.drill.perform(&Change::Edit(self.subject(), edit)).map(drop)
    }

    pub fn taint(&self, taint: Taint, overwrite: bool) -> Result<()> {
        if let Some(call) = taint.caused_by() {
            self.drill.warn(format!(
                "the node controller owns {} and will take it off a healthy node; use {call}",
                taint.key
            ));
        }
        self.edit(Edit::Taint { taint, overwrite })
    }

    /// Without a style: strategic, or merge for custom kinds, which have no strategy.
    pub fn patch(&self, patch: Value, style: Option<PatchType>) -> Result<()> {
        if patch.get("status").is_some() {
            return Err(Error::usage("patch() cannot change a status: the server would ignore it")
                .help(r#"use exec(["kubectl", "patch", "--subresource=status", …])"#));
        }
        let api = &self.drill.live()?.api;
        let probe = Request::patch(&self.target, PatchType::Strategic, &json!({})).dry_run().repeatable();
        let refusal = (style.is_none() && self.kind().group.contains('.')).then(|| api.call(&probe).err()).flatten();
        let style = match refusal {
            Some(error) if error.is_transient() => return Err(error.into()),
            Some(error) if error.code() == Some(415) => PatchType::Merge,
            _ => style.unwrap_or(PatchType::Strategic),
        };
        self.edit(Edit::Patch(style, patch))
    }

    /// The container may be left out if there is only one.
    pub fn set_image(&self, container: Option<&str>, image: &str) -> Result<()> {
        let workload = self.object()?;
        let names: Vec<&str> =
            workload["spec"]["template"]["spec"]["containers"].items().iter().map(|own| own["name"].text()).collect();
        let ((Some(container), _) | (None, &[container])) = (container, &names[..]) else {
            return Err(Error::usage(format!("{self} has several containers: {}", names.join(", ")))
                .help("name one: set_image(container, image)"));
        };
        self.edit(Edit::SetImage { container: container.into(), image: image.into() })
    }

    pub fn rollout_undo(&self, revision: i64) -> Result<()> {
        self.drill.forbid_in_condition("change the cluster")?;
        // Until the controller has recorded the latest revision, "the one before" is the wrong one.
        self.drill.wait_until(NOTICE_TIMEOUT, &mut || Ok(self.object()?.is_observed()))?;
        self.edit(Edit::RolloutUndo(revision))
    }

    pub fn delete(&self, grace_seconds: Option<i64>) -> Result<()> {
        self.drill.perform(&Change::Delete { subject: self.subject(), grace_seconds }).map(drop)
    }

    /// One try. A refusal is an answer, not an error.
    pub fn evict(&self, grace_seconds: Option<i64>) -> Result<Eviction> {
        self.drill.forbid_in_condition("change the cluster")?;
        let live = self.drill.live()?;
        if self.slot()?.is_none() && live.api.get(&self.target)?.is_none() {
            return Err(self.missing().context("cannot evict it").into_kind(ErrorKind::Usage));
        }
        // A budget that its controller has not seen yet refuses everything.
        let observed = || live.view().in_namespace(&PDB, self.namespace()).iter().all(Object::is_observed);
        self.drill.wait_until(NOTICE_TIMEOUT, &mut || Ok(observed()))?;
        let effect = self.drill.perform(&Change::Evict { subject: self.subject(), grace_seconds })?;
        effect.eviction.ok_or_else(|| Error::cluster("the eviction got no answer"))
    }

    pub fn inject(&self, fault: Fault) -> Result<()> {
        self.drill.evaluate(|| self.object())?;
        self.drill.perform(&Change::Fault { node: self.name().into(), fault }).map(drop)
    }

    pub fn heal(&self) -> Result<()> {
        self.drill.evaluate(|| self.object())?;
        self.drill.perform(&Change::Heal { node: self.name().into() }).map(drop)
    }
}
