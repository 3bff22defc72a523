//! Draining nodes, as kubectl does it.

use std::time::Duration;

use super::{Drill, Handle};
use crate::{
    base::{Error, Result, duration},
    change::Edit,
    cluster::View,
    k8s::{Json, Object, kind::DAEMON_SET, selector::Selector},
};

const RETRY_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct DrainOptions {
    /// For each node. Zero means no limit.
    pub timeout: Duration,
    pub ignore_daemonsets: bool,
    pub delete_emptydir_data: bool,
    /// Also remove pods that no controller would replace.
    pub force: bool,
    pub grace_seconds: Option<i64>,
    /// Stop waiting for a pod whose deletion is overdue by this much. Zero means never.
    pub skip_wait_for_delete_timeout: Duration,
    pub pod_selector: Selector,
    /// Delete instead of evicting, which bypasses budgets.
    pub disable_eviction: bool,
}

impl Default for DrainOptions {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(300),
            ignore_daemonsets: true,
            delete_emptydir_data: false,
            force: false,
            grace_seconds: None,
            skip_wait_for_delete_timeout: Duration::ZERO,
            pod_selector: Selector::default(),
            disable_eviction: false,
        }
    }
}

/// Whether to remove the pod; the error is why it blocks the whole drain.
fn must_go(pod: &Object, view: &View, options: &DrainOptions) -> Result<bool, &'static str> {
    let (controller, running) = (pod.controller(), !pod.is_finished());
    if running && controller["kind"] == *DAEMON_SET.name && controller["apiVersion"] == DAEMON_SET.api_version() {
        match view.get(&DAEMON_SET.named(pod.namespace(), controller["name"].text())) {
            Some(_) if options.ignore_daemonsets => return Ok(false),
            Some(_) => return Err("it is managed by a DaemonSet (use ignore_daemonsets)"),
            None if !options.force => return Err("its DaemonSet is gone (use force)"),
            None => {}
        }
    }
    if !pod.annotations()["kubernetes.io/config.mirror"].is_null() {
        return Ok(false);
    }
    if running
        && !options.delete_emptydir_data
        && pod["spec"]["volumes"].items().iter().any(|volume| !volume["emptyDir"].is_null())
    {
        return Err("it has local storage in an emptyDir (use delete_emptydir_data)");
    }
    if running && controller.is_null() && !options.force {
        return Err("it declares no controller (use force)");
    }
    Ok(true)
}

enum Progress {
    /// To be tried, or tried again after this refusal.
    Waiting(String),
    Leaving,
    Failed(String),
}

impl Drill {
    /// Cordons all, then empties one after the other. The error names each pod that stayed, and why.
    pub fn drain(&self, nodes: &[Handle], options: &DrainOptions) -> Result<()> {
        self.forbid_in_condition("change the cluster")?;
        self.guard_drain(nodes, options)?;
        // A lone node's cordon is part of its `kubectl drain`.
        let (ahead, lone) = if let [node] = nodes { (&[][..], Some(node)) } else { (nodes, None) };
        ahead.iter().try_for_each(|node| node.edit(Edit::Cordon(true)))?;
        let mut failures = vec![];
        for node in nodes {
            self.as_one_drain(node, options, || {
                lone.iter().try_for_each(|node| node.edit(Edit::Cordon(true)))?;
                let (outcome, held) = self.drain_one(node, options)?;
                if !held.is_empty() {
                    failures.push(format!("the drain of {} {outcome}:\n  {}", node.name(), held.join("\n  ")));
                }
                Ok(held.is_empty())
            })?;
        }
        if failures.is_empty() { Ok(()) } else { Err(Error::refused(failures.join("\n"))) }
    }

    /// Judges the whole drain before its first cordon.
    fn guard_drain(&self, nodes: &[Handle], options: &DrainOptions) -> Result<()> {
        let names: Vec<&str> = nodes.iter().map(Handle::name).collect();
        let hits = |pod: &Object| options.pod_selector.matches(pod.labels()) && !pod.belongs_to_its_node();
        self.act(self.live()?, |executor| {
            executor.guard_nodes(&names)?;
            names.iter().try_for_each(|name| executor.guard_drain(name, &hits, options.force))
        })
    }

    fn drain_one(&self, node: &Handle, options: &DrainOptions) -> Result<(String, Vec<String>)> {
        self.synchronize()?;
        let (mut pods, mut blockers) = (vec![], vec![]);
        self.evaluate(|| {
            for pod in node.all_pods()? {
                if !options.pod_selector.matches(pod.object()?.labels()) || self.has_left(&pod, options)? {
                    continue;
                }
                match pod.look(|_, view, object| must_go(object, view, options))? {
                    Ok(true) => pods.push((pod, Progress::Waiting(String::new()))),
                    Ok(false) => {}
                    Err(cause) => blockers.push(format!("{pod}: {cause}")),
                }
            }
            Ok::<_, Error>(())
        })?;
        if !blockers.is_empty() {
            return Ok(("evicted nothing".into(), blockers));
        }
        let deadline = (!options.timeout.is_zero()).then(|| self.now() + options.timeout);
        loop {
            for (pod, progress) in pods.iter_mut().filter(|(_, progress)| matches!(progress, Progress::Waiting(_))) {
                *progress = remove(pod, options)?;
            }
            let pause = deadline.map_or(RETRY_PERIOD, |deadline| deadline.saturating_sub(self.now()).min(RETRY_PERIOD));
            let settled = self.wait_until(pause, &mut || {
                let stays = pods
                    .iter()
                    .map(|(pod, _)| self.has_left(pod, options).map(|left| !left))
                    .collect::<Result<Vec<_>>>()?;
                let mut stays = stays.into_iter();
                pods.retain(|_| stays.next().unwrap_or(true));
                Ok(pods.iter().all(|(_, progress)| matches!(progress, Progress::Failed(_))))
            })?;
            if settled || deadline.is_some_and(|deadline| self.now() >= deadline) {
                let outcome = if settled {
                    "failed".into()
                } else {
                    format!("timed out after {}", duration::format(options.timeout))
                };
                let held = pods.iter().map(|(pod, progress)| match progress {
                    Progress::Waiting(cause) | Progress::Failed(cause) => format!("{pod}: {cause}"),
                    Progress::Leaving => format!("{pod}: it is still Terminating"),
                });
                return Ok((outcome, held.collect()));
            }
        }
    }

    /// Gone, or no longer worth waiting for.
    fn has_left(&self, pod: &Handle, options: &DrainOptions) -> Result<bool> {
        let clock = &self.live()?.api.clock;
        let due = pod.object()?["metadata"]["deletionTimestamp"].text().parse::<k8s_openapi::jiff::Timestamp>();
        let timeout = options.skip_wait_for_delete_timeout;
        Ok(!pod.exists()? || (!timeout.is_zero() && due.is_ok_and(|due| clock.timestamp(clock.now()) > due + timeout)))
    }
}

fn remove(pod: &Handle, options: &DrainOptions) -> Result<Progress> {
    if options.disable_eviction {
        return match pod.delete(options.grace_seconds) {
            Err(error) if error.kind.is_catchable() => {
                // If it was refused for being gone already, the view is about to show that.
                pod.drill.synchronize().map(|()| Progress::Failed(error.message))
            }
            result => result.map(|()| Progress::Leaving),
        };
    }
    let eviction = pod.evict(options.grace_seconds)?;
    Ok(match eviction.status {
        200..300 | 404 => Progress::Leaving,
        429 => Progress::Waiting(eviction.reason),
        _ => Progress::Failed(eviction.reason),
    })
}
