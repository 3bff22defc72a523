//! A drill on a simulated cluster that ends with the run, so that it may be changed without any undo.

use std::{ops::Deref, time::Duration};

use serde_json::json;

use super::judge::Scene;
use crate::{
    action::{Action, Definition, Role, object::delete},
    base::{Error, Result},
    change::Journal,
    cluster::{PatchType, Request, View},
    drill::{Drill, Precision},
    k8s::{
        Kind, Object, Target,
        kind::{DAEMON_SET, DEPLOYMENT, EVENT, NODE, PDB, POD, REPLICA_SET, STATEFUL_SET},
    },
    sim::{Fleet, Resizing},
};

#[derive(Clone)]
pub struct Sandbox(Drill);

impl Deref for Sandbox {
    type Target = Drill;

    fn deref(&self) -> &Drill {
        &self.0
    }
}

impl Sandbox {
    pub fn new(drill: &Drill) -> Result<Self> {
        let backend = &drill.session()?.backend;
        let fleet = backend.fleet().filter(|_| !backend.outlives_scenario());
        // Every trial starts from the same nodes, so the autoscaler may remove none.
        fleet
            .ok_or_else(|| Error::usage("this needs a simulated cluster that ends with the run"))?
            .allow_resizing(Resizing::OnlyUp);
        Ok(Self(drill.clone()))
    }

    /// Clears the journal, so that the final rollback has nothing to undo: the cluster is thrown away anyway.
    pub fn forget_changes(&self) -> Result<()> {
        *self.session()?.journal() = Journal::default();
        Ok(())
    }

    /// Stops the API server from tracking who wrote which field of the objects that faults keep changing.
    /// That is much of its work on each write, and only a later `apply` would need it.
    pub fn forget_field_managers(&self) -> Result<()> {
        let (api, patch) = (&self.session()?.api, json!({ "metadata": { "managedFields": [{}] } }));
        for kind in [&NODE, &DEPLOYMENT, &REPLICA_SET, &STATEFUL_SET, &DAEMON_SET, &PDB] {
            for object in api.list(kind, "")? {
                match api.call(&Request::patch(&kind.target(&object), PatchType::Merge, &patch).repeatable()) {
                    // A refusal, as by an admission policy, only costs time.
                    Err(error) if error.code().is_none() => return Err(error.into()),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    pub fn set_precision(&self, precision: Precision) -> Result<()> {
        self.session().map(|session| session.pacer().set_precision(precision))
    }

    /// Meanwhile every webhook allows everything, whether or not a pod stands behind it.
    pub fn without_webhooks<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let fleet = self.session()?.backend.fleet();
        fleet.inspect(|fleet| fleet.let_webhooks_pass(true));
        let result = work();
        fleet.inspect(|fleet| fleet.let_webhooks_pass(false));
        result
    }

    /// See `Pacer::moves`; a machine that is booting is a move that goes on. It may be called while the view is held.
    pub fn moves(&self) -> (u64, Duration) {
        let Some(session) = self.started() else { return Default::default() };
        let (moves, moved_at) = session.pacer().moves();
        (moves, if self.awaits_machine() { self.now() } else { moved_at.saturating_sub(session.ready_at) })
    }

    fn awaits_machine(&self) -> bool {
        self.fleet().is_some_and(Fleet::has_booting_machine)
    }

    fn fleet(&self) -> Option<&Fleet> {
        self.started()?.backend.fleet()
    }

    /// See [`Fleet::has_scaled`].
    pub fn has_scaled(&self) -> bool {
        self.fleet().is_some_and(Fleet::has_scaled)
    }

    /// Does an action to the object of this name.
    pub fn act_on(&self, definition: &Definition, target: &Target) -> Result<()> {
        Action::new(definition, Role::named(target)).perform(self).map(drop)
    }

    /// Lets `judge` look at the cluster. Events are most of what an API server holds, so they are listed only on request.
    pub fn judge<T>(&self, with_refusals: bool, judge: impl FnOnce(&Scene) -> T) -> Result<T> {
        let session = self.session()?;
        let is_autoscaled = session.backend.fleet().is_some_and(Fleet::is_autoscaled);
        let list = |reason: &str, is_wanted: bool| -> Result<Vec<Object>> {
            let (api, request) =
                (&session.api, Request::list(&EVENT, "").param("fieldSelector", &format!("reason={reason}")));
            Ok(if with_refusals && is_wanted {
                api.runtime.block_on(api.listing(&EVENT, request))?.objects
            } else {
                vec![]
            })
        };
        let (refusals, not_scaled) = (list("FailedCreate", true)?, list("NotTriggerScaleUp", is_autoscaled)?);
        let awaits_machine = self.awaits_machine();
        self.inspect(|view| judge(&Scene { view, refusals, not_scaled, awaits_machine }))
    }

    /// The view is locked while `look` runs, so `look` must not use a handle.
    pub fn inspect<T>(&self, look: impl FnOnce(&View) -> T) -> Result<T> {
        Ok(look(&self.waiter().refresh()?.view()))
    }

    /// Waits until `done` (true) or `timeout` (false). This is not a check, so a timeout is not a failure.
    pub fn await_view(&self, timeout: Duration, mut done: impl FnMut(&View) -> bool) -> Result<bool> {
        self.waiter().until(timeout, &mut || self.inspect(&mut done))
    }

    /// Binds a pod to a node, bypassing the scheduler. False if the pod is already bound or gone.
    pub fn bind(&self, pod: &Object, node: &str) -> Result<bool> {
        let kind = Kind { name: "Binding".into(), plural: "bindings".into(), ..POD.clone() };
        let binding = json!({ "metadata": { "name": pod.name(), "uid": pod.uid() }, "target": { "name": node } });
        match self.session()?.api.call(&Request::create(&kind, pod.namespace(), &binding)) {
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(false),
            result => result.map(|_| true).map_err(Into::into),
        }
    }

    /// Takes the finalizers off a pod, as their controller would.
    pub fn release(&self, pod: &Object) -> Result<()> {
        let patch = json!({ "metadata": { "uid": pod.uid(), "finalizers": null } });
        if pod.finalizers().next().is_none() {
            return Ok(());
        }
        match self.session()?.api.call(&Request::patch(&POD.target(pod), PatchType::Merge, &patch).repeatable()) {
            Err(error) if matches!(error.code(), Some(404 | 409 | 422)) => Ok(()),
            result => result.map(drop).map_err(Into::into),
        }
    }

    /// Deletes a pod by force, unless it is gone: a StatefulSet may have reused its name.
    pub fn remove(&self, pod: &Object) -> Result<()> {
        let target = POD.target(pod);
        if self.inspect(|view| view.get(&target).is_none_or(|now| now.uid() != pod.uid()))? {
            return Ok(());
        }
        self.release(pod)?;
        match Action::new(&delete::ACTION, Role::named(&target)).with(json!({ "force": true })).perform(self) {
            Err(error) if error.kind.is_catchable() => Ok(()),
            result => result.map(drop),
        }
    }

    /// In one request, with no undo and no wait for the view to show it.
    pub fn set_cordon(&self, node: &str, is_cordoned: bool) -> Result<()> {
        let patch = json!({ "spec": { "unschedulable": is_cordoned.then_some(true) } });
        self.session()?.api.call(&Request::patch(&NODE.named("", node), PatchType::Merge, &patch).repeatable())?;
        Ok(())
    }
}
