//! One run of a simulated container: what its program does, what its probes make of that, and how it is stopped.

use std::time::Duration;

use serde_json::Value;

use super::probe::Probe;
use crate::k8s::hook;

pub const KILLED: i64 = 137;
/// However late SIGTERM comes, the kubelet waits this long before SIGKILL.
const LEAST_GRACE: Duration = Duration::from_secs(2);
/// A kubelet that has just started takes a container for unready until it has probed it.
const FIRST_PROBE: Duration = Duration::from_secs(1);

/// What the program does if it is left alone.
#[derive(Clone, Copy, Debug)]
pub struct Course {
    /// Until then it refuses every probe.
    pub up_at: Duration,
    pub ready_from: Duration,
    pub ready_until: Option<Duration>,
    /// When it exits, and with which code.
    pub end: Option<(Duration, i64)>,
}

/// Why the kubelet stops a container.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The pod is deleted, or its work is done.
    PodEnds,
    /// An eviction, a preemption or a shutdown, after which the pod stays.
    Disruption,
    /// The name of the probe that failed.
    Probe(&'static str),
    /// A new image, or a resize that needs a restart.
    Change,
}

#[derive(Clone, Copy, Debug)]
pub struct Stop {
    pub cause: Cause,
    /// The end of the `preStop` hook.
    pub hook_ends: Duration,
    /// The end of the grace period.
    pub deadline: Duration,
    /// When the containers that go before it had ended. `None` while a sidecar waits for that.
    pub turn: Option<Duration>,
    /// How long the program takes after SIGTERM, and its code then.
    pub answer: (Duration, i64),
}

impl Stop {
    fn sigterm(&self) -> Duration {
        self.turn.map_or(self.deadline, |turn| turn.max(self.hook_ends).min(self.deadline))
    }

    fn sigkill(&self) -> Duration {
        self.deadline.max(self.sigterm() + LEAST_GRACE)
    }
}

#[derive(Clone, Debug)]
pub struct Process {
    pub started: Duration,
    /// The end of the `postStart` hook. Until then the kubelet neither reports nor probes it.
    pub hook_ends: Duration,
    pub course: Course,
    pub stop: Option<Stop>,
    startup: Option<Probe>,
    readiness: Option<Probe>,
    liveness: Option<Probe>,
    /// Since when its processes have been frozen.
    hung_since: Option<Duration>,
    /// When the readiness probe passes again after a hang, or after a restart of the kubelet.
    unready_until: Duration,
}

impl Process {
    /// `admitted` is when the kubelet took the pod on.
    pub fn new(spec: &Value, course: Course, admitted: Duration, started: Duration) -> Self {
        let [startup, readiness, liveness] =
            ["startupProbe", "readinessProbe", "livenessProbe"].map(|name| Probe::of(spec, name, admitted, started));
        let hook_ends = started + hook::sleep(&spec["lifecycle"]["postStart"]).time;
        let (stop, hung_since, unready_until) = (None, None, started);
        Self { started, hook_ends, course, stop, startup, readiness, liveness, hung_since, unready_until }
    }

    /// For one that was running before the cluster began.
    pub fn skip_start(&mut self) {
        (self.hook_ends, self.startup) = (self.started, None);
        self.readiness = self.readiness.map(Probe::long_passed);
    }

    pub fn is_hung(&self) -> bool {
        self.hung_since.is_some()
    }

    /// Since when `probe` has had no answer because of a hang.
    fn silent_since(&self, probe: &Probe) -> Option<Duration> {
        self.hung_since.filter(|since| !probe.only_connects || *since < self.course.up_at)
    }

    /// When the startup probe passes, and the other probes begin.
    fn probed_from(&self) -> Option<Duration> {
        let Some(startup) = &self.startup else { return Some(self.hook_ends) };
        let passes = startup.first_passes_at(self.course.up_at).max(self.hook_ends);
        (!startup.cannot_run && self.silent_since(startup).is_none_or(|since| since >= passes)).then_some(passes)
    }

    /// When a probe that begins at `from` has failed often enough.
    fn failure_of(&self, probe: &Probe, from: Duration) -> Option<Duration> {
        let refused = probe.refused_until_failure(from);
        match self.silent_since(probe) {
            _ if probe.cannot_run => None,
            Some(since) if since < self.course.up_at => Some(refused),
            _ if refused < self.course.up_at => Some(refused),
            since => Some(probe.ignored_until_failure(since?.max(from))),
        }
    }

    /// When a probe has the container stopped, which probe, and its own grace period.
    pub fn probe_failure(&self) -> Option<(Duration, &'static str, Option<Duration>)> {
        let probed_from = self.probed_from();
        let startup = self.startup.as_ref().and_then(|probe| {
            let failed = self.failure_of(probe, self.hook_ends)?;
            probed_from.is_none_or(|passed| failed < passed).then_some((failed, "startup", probe.grace))
        });
        let liveness = || {
            let probe = self.liveness.as_ref()?;
            Some((self.failure_of(probe, probed_from?)?, "liveness", probe.grace))
        };
        startup.or_else(liveness).filter(|_| self.stop.is_none())
    }

    /// When it exits, and with which code.
    pub fn end(&self) -> Option<(Duration, i64)> {
        let stopped = self.stop.map(|stop| match (stop.sigterm() + stop.answer.0, stop.sigkill()) {
            (answered, killed) if answered <= killed && !self.is_hung() => (answered, stop.answer.1),
            (_, killed) => (killed, KILLED),
        });
        self.course.end.filter(|_| !self.is_hung()).into_iter().chain(stopped).min()
    }

    /// When it becomes ready, and when it stops being so.
    fn readiness(&self) -> Option<(Duration, Option<Duration>)> {
        let from = self.probed_from()?.max(self.course.ready_from);
        let Some(probe) = &self.readiness else { return Some((from, self.course.ready_until)) };
        let from = probe.first_passes_at(from).max(self.unready_until);
        let unanswered = match self.silent_since(probe) {
            _ if probe.cannot_run => return None,
            Some(since) if since < from => return None,
            since => since.map(|since| probe.ignored_until_failure(since)),
        };
        Some((from, unanswered.into_iter().chain(self.course.ready_until).min()))
    }

    pub fn is_started(&self, now: Duration) -> bool {
        self.probed_from().is_some_and(|from| now >= from)
    }

    pub fn is_ready(&self, now: Duration) -> bool {
        self.readiness().is_some_and(|(from, until)| now >= from && until.is_none_or(|until| now < until))
    }

    /// The times at which its status changes while it runs.
    pub fn status_changes(&self) -> impl Iterator<Item = Duration> + use<> {
        let (from, until) = self.readiness().unzip();
        [Some(self.hook_ends), self.probed_from(), from, until.flatten()].into_iter().flatten()
    }

    /// How it looks once it has exited, to a kubelet that goes on probing it.
    pub fn exited_at(&self, time: Duration) -> Self {
        let refused = self.readiness.map(|probe| probe.refused_until_failure(time));
        let ready_until =
            if self.is_ready(time) { refused.into_iter().chain(self.course.ready_until).min() } else { Some(time) };
        Self { course: Course { ready_until, ..self.course }, ..self.clone() }
    }

    pub fn hang(&mut self, now: Duration) {
        self.hung_since.get_or_insert(now);
    }

    /// The program goes on from where it stood.
    pub fn end_hang(&mut self, now: Duration) {
        let (was_ready, Some(since)) = (self.is_ready(now), self.hung_since.take()) else { return };
        let delayed = |time: Duration| if time > since { time + (now - since) } else { time };
        let Course { up_at, ready_from, end, .. } = &mut self.course;
        (*up_at, *ready_from, *end) =
            (delayed(*up_at), delayed(*ready_from), end.map(|(at, code)| (delayed(at), code)));
        if let Some(probe) = self.readiness.filter(|_| !was_ready) {
            self.unready_until = probe.passes_again_at(now);
        }
        // A SIGTERM that came meanwhile is only delivered now.
        if let Some(stop) = self.stop.as_mut().filter(|stop| stop.sigterm() < now) {
            stop.answer.0 += now - stop.sigterm().max(since);
        }
    }

    /// A kubelet keeps the results of its probes in memory only. From 1.35 it leaves a ready container so meanwhile.
    pub fn restart_probes(&mut self, now: Duration, forgets_readiness: bool) {
        self.startup = self.startup.filter(|_| !self.is_started(now));
        let probes = [&mut self.startup, &mut self.readiness, &mut self.liveness];
        probes.into_iter().flatten().for_each(|probe| probe.restart(now));
        if forgets_readiness {
            self.unready_until = now + FIRST_PROBE;
        }
    }
}
