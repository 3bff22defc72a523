//! What Kubernetes would do after a change, beyond the write itself. These rules only read.

mod nodes;
mod objects;
mod one_way;
mod preemption;
mod rollback;
#[cfg(test)]
mod tests;

use crate::{
    base::{Error, Result},
    cluster::{Api, ApiError, Request, Schemas},
    k8s::{
        Json, Kind, Object, Target,
        kind::{JOB, NODE, POD},
        schema::Schema,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Harm {
    /// A controller puts it right again.
    Disturbed,
    Destroyed,
    /// The object survives, but cannot be restored to its original state.
    Altered,
}

#[derive(Clone, Debug)]
pub struct Consequence {
    pub target: Target,
    pub uid: String,
    pub harm: Harm,
    /// What happens to it.
    pub why: String,
}

impl Consequence {
    pub fn new(kind: &Kind, object: &Object, harm: Harm, why: impl Into<String>) -> Self {
        Self { target: kind.target(object), uid: object.uid().into(), harm, why: why.into() }
    }
}

/// The cluster as it is before the change.
pub trait Reader {
    /// `None` if the account may not list them.
    fn list(&self, kind: &Kind, namespace: &str) -> Result<Option<Vec<Object>>>;
    fn pods_on(&self, node: &str) -> Result<Vec<Object>>;
    fn schema(&self, kind: &Kind) -> Result<Schema>;
    fn get(&self, target: &Target) -> Result<Option<Object>>;
    /// Whether the account has this verb on it.
    fn may(&self, verb: &str, target: &Target) -> Result<bool>;
}

impl Reader for Api {
    fn list(&self, kind: &Kind, namespace: &str) -> Result<Option<Vec<Object>>> {
        match Api::list(self, kind, namespace) {
            Err(ApiError::Refused { code: 403, .. }) => Ok(None),
            listed => Ok(Some(listed?)),
        }
    }

    fn pods_on(&self, node: &str) -> Result<Vec<Object>> {
        let request = Request::list(&POD, "").param("fieldSelector", &format!("spec.nodeName={node}"));
        Ok(self.runtime.block_on(self.listing(&POD, request))?.objects)
    }

    fn schema(&self, kind: &Kind) -> Result<Schema> {
        Schemas::new(self.clone()).of(kind)
    }

    fn get(&self, target: &Target) -> Result<Option<Object>> {
        Ok(Api::get(self, target)?)
    }

    fn may(&self, verb: &str, target: &Target) -> Result<bool> {
        Api::may(self, verb, target, "")
    }
}

pub struct Forecast<'a> {
    pub cluster: &'a dyn Reader,
    /// Whether the scenario made it, and so may lose it.
    pub is_ours: &'a dyn Fn(&Object) -> bool,
    /// Someone else's object as it was before our first edit, if there has been one.
    pub as_found: &'a dyn Fn(&Object) -> Option<Object>,
    /// The workloads that the scenario has written, as it wrote them. Their pods may be yet to come.
    pub workloads: Vec<(Kind, Object)>,
}

impl Forecast<'_> {
    /// What follows from a write that makes `after` of `before`, or creates it.
    pub fn of_write(&self, kind: &Kind, before: Option<&Object>, after: &Object) -> Result<Vec<Consequence>> {
        let mut found = before.map_or(Ok(vec![]), |before| self.of_one_way_edits(kind, before, after))?;
        found.extend(match before.filter(|_| *kind == NODE) {
            Some(before) => self.of_node_edit(before, after)?,
            None => self.of_object_write(kind, before, after)?,
        });
        if let Some(before) = before.filter(|before| !(self.is_ours)(before)) {
            found.extend(self.of_rollback(kind, before, after)?);
        }
        Ok(found)
    }

    fn all(&self, kind: &Kind, namespace: &str) -> Result<Vec<Object>> {
        self.cluster.list(kind, namespace)?.ok_or_else(|| {
            let place = if namespace.is_empty() { String::new() } else { format!(" in {namespace}") };
            Error::usage(format!("refused: there is no telling what it would do to the {}{place}", kind.plural))
                .help("grant this account `list` on them")
        })
    }

    fn theirs(&self, kind: &Kind, namespace: &str) -> Result<Vec<Object>> {
        let mut all = self.all(kind, namespace)?;
        all.retain(|object| !(self.is_ours)(object) && !object.is_terminating());
        Ok(all)
    }

    /// The kubelet restarts the container, unless the pod's policy forbids that or its Job runs out of tries.
    pub fn of_container_fault(&self, pod: &Object, noun: &str) -> Result<Vec<Consequence>> {
        let mut found = self.of_losing(std::slice::from_ref(pod), &format!("the {noun} can end it"))?;
        if pod.is_bare() && pod["spec"]["restartPolicy"] != "Never" {
            found.iter_mut().for_each(|consequence| consequence.harm = Harm::Disturbed);
        }
        Ok(found)
    }

    /// What it means for each of these pods to be deleted, as `how` says: `the taint evicts it`.
    fn of_losing(&self, pods: &[Object], how: &str) -> Result<Vec<Consequence>> {
        let mut found = vec![];
        for pod in pods.iter().filter(|pod| !(self.is_ours)(pod)) {
            let is_last_try = |job: &Object| {
                let limit = job["spec"]["backoffLimit"].as_i64().filter(|_| job["spec"]["podFailurePolicy"].is_null());
                pod.controller()["uid"] == job.uid()
                    && limit.is_some_and(|limit| job["status"]["failed"].int() >= limit)
            };
            let is_of_job = pod.controller()["kind"] == *JOB.name && !pod.is_finished();
            let (harm, why) = if pod.is_terminating() {
                (Harm::Disturbed, how.into())
            } else if pod.is_bare() {
                (Harm::Destroyed, format!("{how}, and no controller replaces it"))
            } else if is_of_job && self.theirs(&JOB, pod.namespace())?.iter().any(is_last_try) {
                (Harm::Destroyed, format!("{how}, and its Job has no retry left"))
            } else {
                (Harm::Disturbed, how.into())
            };
            found.push(Consequence::new(&POD, pod, harm, why));
        }
        Ok(found)
    }
}
