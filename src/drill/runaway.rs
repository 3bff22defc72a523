//! Stopping a scenario in which a workload makes pods without end.

use std::{
    collections::{HashMap, VecDeque},
    time::Duration,
};

use crate::{
    base::{Error, Result},
    k8s::{Json, Object, rollout},
};

/// A workload may create this many pods beyond three times its size within the window.
const CEILING: usize = 1000;
const WINDOW: Duration = Duration::from_secs(300);
/// Old entries expire only after a gap this long: a loop runs in real time, so a slow machine would never reach
/// `CEILING` within `WINDOW`.
const PAUSE: Duration = Duration::from_secs(5);

/// When each workload, by UID, created its recent pods.
#[derive(Default)]
pub struct Runaway(HashMap<String, VecDeque<Duration>>);

impl Runaway {
    /// For a new pod of the workload that is called `name`.
    pub fn count_pod(&mut self, name: &str, workload: &Object, now: Duration) -> Result<()> {
        let recent = self.0.entry(workload.uid().into()).or_default();
        if recent.back().is_some_and(|last| *last + PAUSE < now) {
            while recent.pop_front_if(|created| *created + WINDOW < now).is_some() {}
        }
        recent.push_back(now);
        let size = rollout::desired_replicas(workload).max(workload["spec"]["completions"].int());
        if recent.len() <= CEILING + 3 * size.unsigned_abs() as usize {
            return Ok(());
        }
        Err(Error::violation(format!("{} created {} pods, one after another", name, recent.len()))
            .help("its pods are refused or evicted as fast as they are made; look for a nodeName that points at a tainted or full node"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::k8s::fixtures::object;

    /// The number of the pod that stops a Deployment of ten replicas, which creates one every `gap`.
    fn stopped_at(gap: Duration) -> Option<u32> {
        let (mut runaway, web) =
            (Runaway::default(), object("Deployment", "web", json!({ "spec": { "replicas": 10 } })));
        (1..5000).find(|&number| runaway.count_pod("deployment/web", &web, gap * number).is_err())
    }

    #[test]
    fn a_loop_is_stopped_however_slow_the_machine_but_a_steady_turnover_is_not() {
        assert_eq!([10, 4000, 6000].map(|gap| stopped_at(Duration::from_millis(gap))), [Some(1031), Some(1031), None]);
    }
}
