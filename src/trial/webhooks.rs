//! The admission webhooks without which the API server makes no pod.

use serde_json::Value;

use crate::{
    cluster::View,
    k8s::{
        Json, Object, Target,
        kind::{MUTATING_WEBHOOKS, NAMESPACE, SERVICE, VALIDATING_WEBHOOKS},
        selector::Selector,
    },
};

/// A webhook that is asked about new pods, and whose failure refuses them.
#[derive(Clone)]
pub struct Gate {
    pub name: String,
    pub service: Target,
    webhook: Value,
}

fn is_for_new_pods(rule: &Value) -> bool {
    let has = |field: &str, wanted: &[&str]| rule[field].items().iter().any(|item| wanted.contains(&item.text()));
    has("operations", &["CREATE", "*"])
        && has("apiGroups", &["", "*"])
        && has("resources", &["pods", "*", "*/*"])
        && rule["scope"] != "Cluster"
}

impl Gate {
    pub fn all(view: &View) -> Vec<Self> {
        let configurations = [&MUTATING_WEBHOOKS, &VALIDATING_WEBHOOKS].map(|kind| view.all(kind)).concat();
        let gate =
            |webhook: &Value| {
                let service = &webhook["clientConfig"]["service"];
                let service = SERVICE.named(service["namespace"].as_str()?, service["name"].text());
                (webhook["failurePolicy"] == "Fail" && webhook["rules"].items().iter().any(is_for_new_pods))
                    .then(|| Self { name: webhook["name"].text().into(), service, webhook: webhook.clone() })
            };
        configurations.iter().flat_map(|configuration| configuration["webhooks"].items()).filter_map(gate).collect()
    }

    /// Whether its selectors match the pod. Its match conditions may still exempt it.
    pub fn selects(&self, view: &View, pod: &Object) -> bool {
        let matches =
            |field: &str, labels: &Value| Selector::from_api(&self.webhook[field]).is_none_or(|it| it.matches(labels));
        let namespace = view.get(&NAMESPACE.named("", pod.namespace()));
        matches("objectSelector", pod.labels()) && namespace.is_none_or(|it| matches("namespaceSelector", it.labels()))
    }
}
