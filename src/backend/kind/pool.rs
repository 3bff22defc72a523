//! A pool of idle kind clusters, and the loan of one to a scenario.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
};

use parking_lot::Mutex;

use super::{cluster::Cluster, faults::Containers};
use crate::{
    backend::{Backend, control_plane::components, machines::Machines},
    base::{Error, Result, workspace::Workspace},
    change::{
        access::ClusterAccess,
        fault::{Fault, FaultCommands},
    },
    cluster::{Api, Connection, Request},
    k8s::{Json, kind::POD},
    sim::Fleet,
    spec::{CONTROL_PLANE, ClusterSpec},
};

/// An idle cluster still holds a gigabyte.
const MOST_IDLE: usize = 2;

#[derive(Default)]
pub struct ClusterPool {
    /// Whether clusters are left running in place of being removed.
    keep: bool,
    /// Oldest first.
    idle: Mutex<Vec<Cluster>>,
    kept: Mutex<Vec<Cluster>>,
    failures: Mutex<Vec<Error>>,
}

impl ClusterPool {
    pub fn new(keep: bool) -> Arc<Self> {
        Arc::new(Self { keep, idle: Mutex::default(), kept: Mutex::default(), failures: Mutex::default() })
    }

    pub fn take(&self, spec: &ClusterSpec) -> Option<Cluster> {
        let mut idle = self.idle.lock();
        idle.iter().rposition(|cluster| cluster.spec == *spec).map(|at| idle.remove(at))
    }

    fn put(&self, cluster: Cluster) {
        let mut idle = self.idle.lock();
        idle.push(cluster);
        let oldest = (idle.len() > MOST_IDLE && !self.keep).then(|| idle.remove(0));
        drop(idle);
        if let Some(cluster) = oldest {
            self.remove(cluster);
        }
    }

    /// Takes a cluster out of use: deletes it, or leaves it running if `keep` is set.
    pub fn retire(&self, cluster: Cluster) {
        if self.keep { self.kept.lock().push(cluster) } else { self.remove(cluster) }
    }

    pub fn remove(&self, cluster: Cluster) {
        if let Err(error) = cluster.remove() {
            self.failures.lock().push(error);
        }
    }

    /// Retires them all. Returns those that are kept, and the first failure to remove one.
    pub fn clear(&self) -> (Vec<Cluster>, Result<()>) {
        let idle = std::mem::take(&mut *self.idle.lock());
        idle.into_iter().for_each(|cluster| self.retire(cluster));
        (std::mem::take(&mut *self.kept.lock()), self.failures.lock().drain(..).next().map_or(Ok(()), Err))
    }
}

impl Drop for ClusterPool {
    fn drop(&mut self) {
        let _ = self.clear();
    }
}

pub struct Loan {
    pub connection: Connection,
    pub workspace: Workspace,
    /// Absent only while it is being handed back.
    pub cluster: Option<Cluster>,
    pub pool: Arc<ClusterPool>,
    pub clean: AtomicBool,
}

impl Drop for Loan {
    fn drop(&mut self) {
        match self.cluster.take() {
            Some(cluster) if self.clean.load(SeqCst) && cluster.is_as_new(self.api()) => self.pool.put(cluster),
            Some(cluster) => self.pool.retire(cluster),
            None => {}
        }
    }
}

impl ClusterAccess for Loan {
    fn api(&self) -> &Api {
        &self.connection.api
    }

    /// The kubelet restarts control-plane components, and one that stays down shows up as a lost watch.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    fn write_kubeconfig(&self, namespace: &str) -> Result<PathBuf> {
        self.workspace.write_kubeconfig(&self.connection.kubeconfig()?, namespace)
    }

    fn outlives_scenario(&self) -> bool {
        true
    }

    fn fleet(&self) -> Option<&Fleet> {
        None
    }

    fn fault_commands(&self, fault: &Fault) -> Result<Option<FaultCommands>> {
        Containers.commands_for(self.api(), fault).map(Some)
    }
}

impl Backend for Loan {
    fn context(&self) -> String {
        self.connection.context.clone()
    }

    fn left_clean(&self) {
        self.clean.store(true, SeqCst);
    }

    fn component_logs(&self) -> Vec<(String, String)> {
        let log = |component: &&str| {
            let pod = POD.named("kube-system", &format!("{component}-{CONTROL_PLANE}"));
            let reply = self.api().call(&Request::text(&pod, "log").once()).ok()?;
            Some(((*component).into(), reply.body.text().into()))
        };
        components::ALL.iter().filter_map(log).collect()
    }
}
