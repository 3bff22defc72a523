//! A kubelet's pods: admitting them, reporting on them, and finishing their deletion.

use std::{collections::BTreeSet, time::Duration};

use serde_json::json;

use super::{Kubelet, RETRY_DELAY};
use crate::{
    cluster::{Api, ApiError, PatchType, Request},
    k8s::{
        Json, Object,
        kind::{EVENT, POD},
        node::Pressure,
    },
    sim::{
        admission, container::KILLED, node::Health, pod::PodRun, pressure, primitive::Primitive, stamp, status::Report,
    },
    spec::capture,
};

/// Between the final status and the removal of the object.
const REMOVAL_DELAY: Duration = Duration::from_millis(400);

pub struct Tracked {
    /// The server's copy, as last seen.
    pod: Object,
    /// `None` until the kubelet has taken the pod on.
    run: Option<PodRun>,
    needs_admission: bool,
    /// What we last sent, and what the server made of it, as JSON.
    reported: (String, String),
    finished: Option<Duration>,
    /// When to look at the pod again.
    due: Option<Duration>,
}

impl Tracked {
    pub fn touch(&mut self) {
        self.due = Some(Duration::ZERO);
    }

    /// A kubelet that starts admits its pods afresh.
    pub fn restart(&mut self, rebooted: bool, now: Duration) {
        self.needs_admission = true;
        if let Some(run) = self.run.as_mut().filter(|_| rebooted) {
            run.reboot(now);
        }
    }

    fn is_active(&self) -> bool {
        self.run.as_ref().is_some_and(|run| !run.is_finished())
    }
}

fn grace_period(pod: &Object) -> Duration {
    Duration::from_secs(pod["spec"]["terminationGracePeriodSeconds"].int().unsigned_abs())
}

impl Kubelet {
    pub(super) fn track(&mut self, pod: Object, exists: bool) {
        if !exists {
            self.pods.remove(pod.uid());
            return;
        }
        let tracked = self.pods.entry(pod.uid().into()).or_insert_with(|| Tracked {
            pod: pod.clone(),
            run: None,
            // A captured pod was admitted long ago, perhaps to a node that has changed since.
            needs_admission: capture::state(&pod).is_none(),
            reported: Default::default(),
            finished: None,
            due: Some(Duration::ZERO),
        });
        // Ignore stale watch events: the responses to our own writes can be newer.
        if pod.version() > tracked.pod.version() {
            tracked.pod = pod;
            tracked.touch();
        }
    }

    pub(super) fn evict_one(&mut self, pressure: Pressure, now: Duration) {
        let active = self.pods.values().filter(|tracked| tracked.is_active()).map(|tracked| &tracked.pod);
        let Some((uid, failure)) =
            pressure::victim(active, pressure).map(|(pod, failure)| (pod.uid().to_owned(), failure))
        else {
            return;
        };
        if let Some(Tracked { run: Some(run), due, .. }) = self.pods.get_mut(&uid) {
            run.fail(failure, now);
            run.evicted = true;
            *due = Some(now);
        }
    }

    pub(super) fn end_pods_for_shutdown(&mut self, grace: Duration, now: Duration) {
        for tracked in self.pods.values_mut() {
            if let Some(run) = &mut tracked.run {
                run.shut_down(now, grace.min(grace_period(&tracked.pod)));
            }
            tracked.touch();
        }
    }

    /// Whether each pod has ended, and the server has been told.
    pub(super) fn has_ended_all_pods(&self) -> bool {
        self.pods.values().all(|tracked| !tracked.is_active() && tracked.due.is_none())
    }

    pub(super) fn set_container_fault(
        &mut self,
        pod: &str,
        name: &str,
        fault: Primitive,
        present: bool,
        now: Duration,
    ) {
        let Some(Tracked { run: Some(run), pod, due, .. }) = self.pods.get_mut(pod) else { return };
        run.advance(now, false);
        let may_restart = !run.is_stopping();
        let Some(container) = run.containers.iter_mut().find(|container| container.spec["name"] == name) else {
            return;
        };
        match (fault, present) {
            (Primitive::KillContainer, true) => container.exit(now, KILLED, may_restart),
            (Primitive::HangContainer, true) => container.hang(now, grace_period(pod)),
            (Primitive::HangContainer, false) => container.end_hang(now),
            _ => {}
        }
        *due = Some(now);
    }

    pub(super) fn pack_pods(&mut self) {
        self.pods.values_mut().for_each(|tracked| tracked.pod = tracked.pod.packed());
    }

    /// Returns when a pod next needs attention.
    pub(super) async fn sync_pods(&mut self, health: &Health, now: Duration) -> Option<Duration> {
        let due = self.pods.values().filter(|tracked| tracked.due.is_some_and(|due| due <= now));
        // In the order of their binding, which decides who gets the last of a resource.
        let due: BTreeSet<(u64, String)> =
            due.map(|tracked| (tracked.pod.version(), tracked.pod.uid().into())).collect();
        for (_, uid) in due {
            let Some(mut tracked) = self.pods.remove(&uid) else { continue };
            self.play(&mut tracked, health, now);
            // Pack before awaiting, to save memory while many kubelets queue for the API server.
            self.pack_pods();
            tracked.due = match self.report(&mut tracked, now).await {
                Ok(due) => due,
                // The watch is about to bring the newer copy, or the deletion.
                Err(error) if matches!(error.code(), Some(404 | 409)) => None,
                Err(_) => Some(now + RETRY_DELAY),
            };
            self.pods.insert(uid, tracked);
        }
        self.pods.values().filter_map(|tracked| tracked.due).min()
    }

    /// Brings the pod's own state up to `now`.
    fn play(&self, tracked: &mut Tracked, health: &Health, now: Duration) {
        let pod = &tracked.pod;
        let run = tracked.run.get_or_insert_with(|| PodRun::new(pod, now));
        let on_host_network = pod["spec"]["hostNetwork"].is_true();
        let neighbours = || self.pods.values().filter(|other| other.is_active() && !other.needs_admission);
        run.advance(now, false);
        if pod.is_terminating() || pod.is_finished() {
            run.stop(now, Duration::from_secs(pod["metadata"]["deletionGracePeriodSeconds"].int().unsigned_abs()));
        }
        if std::mem::take(&mut tracked.needs_admission) && !run.is_stopping() {
            let neighbours: Vec<&Object> = neighbours().map(|other| &other.pod).collect();
            if let Some(failure) = admission::refusal(pod, &self.node, &neighbours, health) {
                run.fail(failure, now);
            }
        }
        run.follow(pod, &self.behaviours, now);
        run.advance(now, !health.not_ready || on_host_network || run.has_sandbox());
        if run.address.is_none() && run.has_sandbox() {
            let taken = self.pods.values().filter_map(|other| other.run.as_ref()?.address.as_deref()).collect();
            run.address = Some(if on_host_network { self.machine.address() } else { self.machine.pod_address(&taken) });
        }
    }

    /// Tells the server what differs from its copy. Returns when to look again.
    async fn report(&self, tracked: &mut Tracked, now: Duration) -> Result<Option<Duration>, ApiError> {
        let Some(run) = &tracked.run else { return Ok(None) };
        let (pod, clock) = (tracked.pod.clone(), &self.api.clock);
        let target = POD.target(&pod);
        let status = Report { run, pod: &pod, host_address: &self.machine.address(), clock, now }.status();
        // A terminal phase is final, whoever set it.
        let texts = (status.to_string(), pod["status"].to_string());
        if !pod.is_finished() && texts != tracked.reported {
            let version = &pod["metadata"]["resourceVersion"];
            let patch = json!({ "metadata": { "uid": pod.uid(), "resourceVersion": version }, "status": status });
            tracked.pod =
                Object::new(self.api.send(&Request::patch_status(&target, PatchType::Merge, &patch)).await?.body);
            tracked.reported = (texts.0, tracked.pod["status"].to_string());
            if !run.predates(&pod) {
                record_events(&self.api, &pod, &tracked.pod).await;
            }
        }
        if !(pod.is_terminating() && run.is_finished()) {
            return Ok(run.next_change(now));
        }
        let removal = *tracked.finished.get_or_insert(now) + REMOVAL_DELAY;
        if now < removal {
            return Ok(Some(removal));
        }
        // With a grace of zero already set, only a finalizer holds the object.
        if pod["metadata"]["deletionGracePeriodSeconds"] != 0 {
            self.api.send(&Request::delete(&target, pod.uid(), Some(0))).await?;
        }
        Ok(None)
    }
}

/// The events that a kubelet records for the step from one status to the next.
fn events_between(before: &Object, after: &Object) -> Vec<(&'static str, String, String)> {
    let mut events = vec![];
    if let Some(reason) = after["status"]["reason"].as_str().filter(|reason| before["status"]["reason"] != *reason) {
        events.push((
            "Warning",
            reason.into(),
            after["status"]["message"].text().trim_start_matches("Pod was rejected: ").into(),
        ));
    }
    for list in ["initContainerStatuses", "containerStatuses"] {
        for (index, container) in after["status"][list].items().iter().enumerate() {
            let (name, state, old) =
                (container["name"].text(), &container["state"], &before["status"][list][index]["state"]);
            let message = state["waiting"]["message"].text().to_owned();
            events.push(match state["waiting"]["reason"].text() {
                _ if state == old => continue,
                "ErrImagePull" => ("Warning", "Failed".into(), message),
                "ErrImageNeverPull" => ("Warning", "ErrImageNeverPull".into(), message),
                "ImagePullBackOff" => ("Normal", "BackOff".into(), message),
                "CrashLoopBackOff" => {
                    ("Warning", "BackOff".into(), format!("Back-off restarting failed container {name}"))
                }
                _ if state["running"].is_object() => ("Normal", "Started".into(), format!("Started container {name}")),
                _ if old["running"].is_object() && after.is_terminating() => {
                    ("Normal", "Killing".into(), format!("Stopping container {name}"))
                }
                _ => continue,
            });
        }
    }
    events
}

async fn record_events(api: &Api, before: &Object, pod: &Object) {
    for (severity, reason, message) in events_between(before, pod) {
        let now = stamp(&api.clock, api.clock.now());
        let event = json!({
            "metadata": { "generateName": "kubelet-" },
            "involvedObject": { "apiVersion": "v1", "kind": "Pod", "namespace": pod.namespace(), "name": pod.name(), "uid": pod.uid() },
            "source": { "component": "kubelet", "host": pod.node_name() },
            "type": severity, "reason": reason, "message": message,
            "firstTimestamp": now, "lastTimestamp": now, "count": 1,
        });
        // Events are best effort for a real kubelet too; a terminating namespace refuses them.
        let _ = api.send(&Request::create(&EVENT, pod.namespace(), &event)).await;
    }
}
