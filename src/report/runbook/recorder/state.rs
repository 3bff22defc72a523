//! A snapshot of the placement, in sentences.

use std::{collections::HashMap, time::Duration};

use serde_json::Value;

use super::Recorder;
use crate::{base::text::count, event::procedure::Act, k8s::Json};

fn node_fact(name: &str, class: &Value) -> String {
    let share = |value: &Value, yes: &str, no: &str| match value.as_bool() {
        Some(holds) => (if holds { yes } else { no }).to_owned(),
        None => format!("some {yes}"),
    };
    let taints: Vec<&str> = class["taints"].items().iter().map(Json::text).collect();
    let taints = if taints.is_empty() { "no taints".into() } else { format!("tainted {}", taints.join(" and ")) };
    let parts = [share(&class["ready"], "Ready", "NotReady"), share(&class["cordoned"], "cordoned", ""), taints];
    format!("{name}: {}", parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", "))
}

fn workload_fact(name: &str, workload: &Value, called: impl Fn(&str) -> String) -> String {
    let mut fact = format!("{name}: {} of {} ready", workload["ready"], workload["desired"]);
    if workload["pending"].int() > 0 {
        fact += &format!(", {} Pending", workload["pending"]);
    }
    for (state, classes) in workload["pods"].entries() {
        let places: Vec<String> = classes.items().iter().map(|class| called(class.text())).collect();
        fact += &format!("; {state} pods on {}", places.join(", "));
    }
    fact
}

impl Recorder<'_> {
    /// `idle` is how long the placement was watched after it had settled.
    pub(super) fn placed(&mut self, name: &str, placement: &Value, idle: Duration) {
        let names = self.session.names();
        let nodes = self.recording.names.members.iter().filter(|member| member.pod.is_none());
        let classes = nodes.map(|member| (names.class_of(&member.name), &member.name));
        let alone: HashMap<_, _> = classes.filter(|(class, name)| names.pool(name) != Some(class)).collect();
        let called = |class: &str| match alone.get(class) {
            Some(name) => (*name).clone(),
            None if alone.values().any(|name| names.pool(name) == Some(class)) => {
                format!("the other {class} nodes")
            }
            None => format!("the {class} nodes"),
        };
        let mut facts: Vec<String> =
            placement["nodes"].entries().map(|(class, node)| node_fact(&called(class), node)).collect();
        facts.extend(placement["workloads"].entries().map(|(name, workload)| workload_fact(name, workload, called)));
        facts.extend(placement["services"].entries().map(|(name, service)| {
            format!("{name}: {}", count(service["ready_endpoints"].int() as usize, "ready endpoint"))
        }));
        drop(names);
        self.add(Act::State { name: name.into(), facts, idle });
    }
}
