//! When a container's probes notice that its program does not answer, or answers again.

use std::time::Duration;

use serde_json::Value;

use crate::k8s::Json;

#[derive(Clone, Copy, Debug)]
pub struct Probe {
    /// A kubelet probes once a period from when it took the pod on, whenever the container started.
    origin: Duration,
    /// The end of the initial delay.
    earliest: Duration,
    period: Duration,
    timeout: Duration,
    failures: u32,
    successes: u32,
    /// A `tcpSocket` probe. The kernel accepts its connection for a hung program.
    pub only_connects: bool,
    /// It names a port that the container does not declare. The kubelet then gets no result, good or bad.
    pub cannot_run: bool,
    /// Replaces the pod's grace period when this probe has a container stopped.
    pub grace: Option<Duration>,
}

impl Probe {
    /// `None` if the container has no probe in this field. `started` is when the container did.
    pub fn of(container: &Value, field: &str, origin: Duration, started: Duration) -> Option<Self> {
        let spec = &container[field];
        let port = spec["httpGet"]["port"].as_str().or(spec["tcpSocket"]["port"].as_str());
        let seconds = |field: &str| Duration::from_secs(spec[field].int().unsigned_abs());
        let count = |field: &str| spec[field].int().max(1) as u32;
        spec.is_object().then(|| Self {
            origin,
            earliest: started + seconds("initialDelaySeconds"),
            period: seconds("periodSeconds").max(Duration::from_secs(1)),
            timeout: seconds("timeoutSeconds"),
            failures: count("failureThreshold"),
            successes: count("successThreshold"),
            only_connects: spec["tcpSocket"].is_object(),
            cannot_run: port.is_some_and(|name| container["ports"].items().iter().all(|port| port["name"] != name)),
            grace: spec["terminationGracePeriodSeconds"].as_u64().map(Duration::from_secs),
        })
    }

    /// A kubelet that starts again counts failures from zero.
    pub fn restart(&mut self, now: Duration) {
        self.origin = now;
    }

    /// For a container that has been ready for a long time.
    pub fn long_passed(self) -> Self {
        Self { earliest: Duration::ZERO, successes: 1, ..self }
    }

    fn next_after(&self, time: Duration) -> Duration {
        let periods = time.max(self.earliest).saturating_sub(self.origin).as_nanos() / self.period.as_nanos() + 1;
        self.origin + self.period * periods as u32
    }

    /// When it has failed often enough, if every try after `time` is refused at once.
    pub fn refused_until_failure(&self, time: Duration) -> Duration {
        self.next_after(time) + self.period * (self.failures - 1)
    }

    /// The same if every try waits for its timeout.
    pub fn ignored_until_failure(&self, time: Duration) -> Duration {
        self.next_after(time) + self.period.max(self.timeout) * (self.failures - 1) + self.timeout
    }

    /// The soonest that it has passed often enough, for a program that answers from `time`.
    pub fn first_passes_at(&self, time: Duration) -> Duration {
        time.max(self.earliest) + self.period * (self.successes - 1)
    }

    /// When it has passed often enough, if answers come again after `time`.
    pub fn passes_again_at(&self, time: Duration) -> Duration {
        self.first_passes_at(self.next_after(time))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn tries_keep_the_pods_rhythm_and_wait_for_the_initial_delay() {
        let spec =
            json!({ "initialDelaySeconds": 15, "periodSeconds": 10, "timeoutSeconds": 1, "failureThreshold": 3 });
        let at = Duration::from_secs;
        let probe = Probe::of(&json!({ "livenessProbe": spec }), "livenessProbe", at(0), at(1)).unwrap();
        assert_eq!(probe.refused_until_failure(at(1)), at(40));
        assert_eq!([1, 26].map(|hang| probe.ignored_until_failure(at(hang))), [at(41), at(51)]);
        assert_eq!([probe.first_passes_at(at(1)), probe.passes_again_at(at(55))], [at(16), at(60)]);
        assert!(Probe::of(&Value::Null, "livenessProbe", at(0), at(1)).is_none());
    }
}
