//! When a container's probes notice that its program has stopped answering.

use std::time::Duration;

use serde_json::Value;

use crate::k8s::Json;

/// A readiness or liveness probe that needs an answer from the program.
pub struct Probe {
    first: Duration,
    period: Duration,
    timeout: Duration,
    failures: u32,
    successes: u32,
}

impl Probe {
    /// `None` if there is no such probe, or if it only opens a connection: the kernel accepts that for a hung program.
    pub fn of(spec: &Value, started: Duration) -> Option<Self> {
        let seconds = |field: &str| Duration::from_secs(spec[field].int().unsigned_abs());
        let count = |field: &str| spec[field].int().max(1) as u32;
        (spec.is_object() && spec["tcpSocket"].is_null()).then(|| Self {
            first: started + seconds("initialDelaySeconds"),
            period: seconds("periodSeconds").max(Duration::from_secs(1)),
            timeout: seconds("timeoutSeconds"),
            failures: count("failureThreshold"),
            successes: count("successThreshold"),
        })
    }

    fn next_after(&self, time: Duration) -> Duration {
        let periods = time.checked_sub(self.first).map_or(0, |since| since.as_nanos() / self.period.as_nanos() + 1);
        self.first + self.period * periods as u32
    }

    /// When it has failed often enough, if no answer comes after `silence`. Each try waits for its timeout.
    pub fn fails_at(&self, silence: Duration) -> Duration {
        self.next_after(silence) + self.period.max(self.timeout) * (self.failures - 1) + self.timeout
    }

    /// When it has passed often enough, if answers come again after `recovery`.
    pub fn passes_at(&self, recovery: Duration) -> Duration {
        self.next_after(recovery) + self.period * (self.successes - 1)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_probe_fails_after_its_threshold_unless_it_only_connects() {
        let mut spec =
            json!({ "initialDelaySeconds": 5, "periodSeconds": 10, "timeoutSeconds": 1, "failureThreshold": 3 });
        let probe = Probe::of(&spec, Duration::ZERO).unwrap();
        assert_eq!([0, 16].map(|hang| probe.fails_at(Duration::from_secs(hang)).as_secs()), [26, 46]);
        assert_eq!(probe.passes_at(Duration::from_secs(50)).as_secs(), 55);
        spec["tcpSocket"] = json!({ "port": 80 });
        assert!(Probe::of(&spec, Duration::ZERO).is_none() && Probe::of(&Value::Null, Duration::ZERO).is_none());
    }
}
