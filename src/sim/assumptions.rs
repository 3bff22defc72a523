//! What simulated nodes have made up, until the drill reports it.

use std::collections::HashSet;

use super::{Fleet, fields};
use crate::k8s::{Object, Target, config, pod};

pub struct Assumption {
    /// The pod for which it was made.
    pub pod: Object,
    /// What it is about. `None` for the pod, or its workload.
    pub object: Option<Target>,
    pub text: String,
}

#[derive(Default)]
pub struct Assumptions {
    new: Vec<Assumption>,
    /// With the UID of the controller or bare pod, so that its other pods add nothing.
    made: HashSet<(String, Option<Target>, String)>,
}

impl Fleet {
    pub(super) fn assume_for_pod(&self, pod: &Object, object: Option<Target>, text: String) {
        let owner = pod.controller()["uid"].as_str().unwrap_or(pod.uid());
        let assumptions = &mut self.shared.lock().assumptions;
        if assumptions.made.insert((owner.into(), object.clone(), text.clone())) {
            assumptions.new.push(Assumption { pod: pod.packed(), object, text });
        }
    }

    /// Those that have been made since the last call.
    pub fn take_assumptions(&self) -> Vec<Assumption> {
        std::mem::take(&mut self.shared.lock().assumptions.new)
    }

    /// Ask when the script has ended, since a webhook's server may come long after the webhook.
    pub fn webhook_assumptions(&self) -> Vec<(Target, String)> {
        self.shared.lock().webhooks.assumptions(self.has_been_called()).collect()
    }

    /// The ConfigMaps and Secrets that the pod needs and that have never existed, each with the missing part in words.
    pub fn absent_config(&self, pod: &Object) -> Vec<(Target, String)> {
        let of_containers =
            pod::containers(&pod["spec"]).flat_map(|spec| config::of_environment(pod.namespace(), spec));
        let references = of_containers.chain(config::of_volumes(pod).into_iter().map(|(_, reference)| reference));
        let shared = self.shared.lock();
        references
            .filter_map(|reference| Some((reference.target.clone(), shared.config.never_existed(&reference)?)))
            .collect()
    }

    /// What simulated nodes leave out of the pod's spec.
    pub fn field_assumptions(pod: &Object) -> Vec<String> {
        fields::assumptions(&pod["spec"])
    }
}
