//! For a caller that studies a whole throwaway cluster, and not a few handles.

use std::time::Duration;

use serde_json::json;

use super::Drill;
use crate::{
    base::{Error, Result},
    change::Journal,
    cluster::{PatchType, Request, View},
    k8s::{
        Kind, Object,
        explain::Verdict,
        kind::{NODE, POD},
    },
};

impl Drill {
    /// `look` holds the view, so it may use no handle.
    pub fn inspect<T>(&self, look: impl FnOnce(&View) -> T) -> Result<T> {
        Ok(look(&self.refresh()?.view()))
    }

    /// Lets cluster time pass until `done`, or for `timeout`; returns which. It is no check, so neither is a failure.
    pub fn await_view(&self, timeout: Duration, mut done: impl FnMut(&View) -> bool) -> Result<bool> {
        self.wait_until(timeout, &mut || self.inspect(&mut done))
    }

    /// Has the view follow one more kind.
    pub fn include(&self, kind: &Kind) -> Result<()> {
        self.live()?.watch(kind)
    }

    /// Without following the kind from then on.
    pub fn list_once(&self, kind: &Kind, namespace: &str) -> Result<Vec<Object>> {
        Ok(self.live()?.api.list(kind, namespace)?)
    }

    pub fn verdicts(&self, pod: &Object) -> Result<Vec<Verdict>> {
        self.live()?.explain(pod)
    }

    /// Puts an unbound pod on a node past the scheduler, as a twin's pods are placed. False if it came too late.
    pub fn bind(&self, pod: &Object, node: &str) -> Result<bool> {
        self.require_throwaway()?;
        let kind = Kind { name: "Binding".into(), plural: "bindings".into(), ..POD.clone() };
        let binding = json!({ "metadata": { "name": pod.name(), "uid": pod.uid() }, "target": { "name": node } });
        match self.live()?.api.call(&Request::create(&kind, pod.namespace(), &binding)) {
            Err(error) if matches!(error.code(), Some(404 | 409)) => Ok(false),
            result => result.map(|_| true).map_err(Into::into),
        }
    }

    /// In one request, with no undo and no wait for the view to show it.
    pub fn set_cordon(&self, node: &str, is_cordoned: bool) -> Result<()> {
        self.require_throwaway()?;
        let patch = json!({ "spec": { "unschedulable": is_cordoned.then_some(true) } });
        self.live()?.api.call(&Request::patch(&NODE.named("", node), PatchType::Merge, &patch).repeatable())?;
        Ok(())
    }

    /// Spares the last rollback its work: the changes so far end with the cluster.
    pub fn forget_changes(&self) -> Result<()> {
        let Some(live) = self.0.live.get() else { return Ok(()) };
        self.require_throwaway()?;
        *live.journal.lock() = Journal::default();
        Ok(())
    }

    fn require_throwaway(&self) -> Result<()> {
        let backend = &self.live()?.backend;
        if backend.outlives_scenario() || backend.fleet().is_none() {
            return Err(Error::usage("this needs a simulated cluster that ends with the run"));
        }
        Ok(())
    }
}
