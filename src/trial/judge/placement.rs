//! `placement`: taints and tolerations that do not do what they were likely meant to.

use std::collections::BTreeMap;

use serde_json::json;

use super::before::Template;
use crate::{
    action::rhai::quoted,
    base::text::count,
    event::finding::{Problem, Severity},
    k8s::{
        Json, Object,
        kind::DAEMON_SET,
        pod, selector,
        taint::{PREFER_NO_SCHEDULE, Taint},
    },
    trial::{
        experiment::Experiment,
        observation::{Cause, Observation},
        script::{SETTLE, Script},
        state::{Named, State, Workload, pod_from},
        wording::some_of,
    },
};

/// The workers that have one taint.
struct Pool<'a> {
    taint: Taint,
    nodes: Vec<&'a Object>,
}

fn names(nodes: &[&Object]) -> String {
    some_of(&nodes.iter().map(|node| node.name()).collect::<Vec<_>>())
}

impl Pool<'_> {
    fn observation(&self, about: &Named, mark: &str, effect: String, text: String, fix: &str) -> Observation {
        let cause = Cause::new(self.taint.to_string(), text, fix);
        let mut observation = Observation::new(Problem::Placement, about, &Experiment::none(), mark, effect, cause);
        observation.taint = Some(self.taint.clone());
        observation.severity(Severity::Warning)
    }

    /// By its key, and not with a toleration for everything.
    fn is_named_by(&self, pod: &Object) -> bool {
        self.taint.is_tolerated_by(pod)
            && pod["spec"]["tolerations"].items().iter().any(|toleration| toleration["key"] == *self.taint.key)
    }

    fn skipped_by(&self, daemon: &Workload) -> Option<Observation> {
        let pod = daemon.sample();
        // A DaemonSet pod's node affinity is pinned to its node, so use the template's instead.
        let template = pod_from(&daemon.is.object, &daemon.spec()["template"]);
        let is_skipped = |node: &&Object| {
            selector::unmet_node_choice(&template, node).is_empty() && !daemon.is_on(&[node.name().into()])
        };
        let skipped: Vec<&Object> = self.nodes.iter().copied().filter(is_skipped).collect();
        (!skipped.is_empty() && !self.taint.is_tolerated_by(&pod)).then(|| {
            self.observation(
                &daemon.is,
                &format!("skips {}", count(skipped.len(), "node")),
                format!("it has no pod on {}", names(&skipped)),
                format!("It does not tolerate the taint {}.", self.taint),
                "Add a toleration for the taint. If it should not run there, say so with a node affinity.",
            )
        })
    }

    fn unused(&self, templates: &[Template]) -> Option<Observation> {
        let uses = |template: &Template| {
            if template.is_daemon { self.is_named_by(&template.pod) } else { self.taint.is_tolerated_by(&template.pod) }
        };
        let first = self.nodes.first().filter(|_| !templates.iter().any(uses))?;
        let has_daemons = templates.iter().any(|template| self.taint.is_tolerated_by(&template.pod));
        let but = if has_daemons { ", apart from DaemonSets that tolerate everything" } else { "" };
        let observation = self.observation(
            &Named::node(first),
            "unused",
            format!("no workload can be scheduled on {}", names(&self.nodes)),
            format!("Nothing tolerates the taint {}{but}.", self.taint),
            "Give the workloads that are meant for it a toleration and a node selector, or remove the taint.",
        );
        Some(observation.severity(Severity::Note))
    }

    fn not_sought_by(&self, state: &State, workload: &Workload) -> Option<Observation> {
        let pod = workload.sample();
        let is_inside = |name: &str| self.nodes.iter().any(|node| node.name() == name);
        let takes = |node: &Object| {
            selector::unmet_node_choice(&pod, node).is_empty()
                && pod::shortages(&pod, node, &pod::Occupancy::default()).is_empty()
        };
        let is_ordinary = |node: &Object| Taint::own_on(node).iter().all(|taint| taint.effect == PREFER_NO_SCHEDULE);
        let preferences =
            pod["spec"]["affinity"]["nodeAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"].items();
        let prefers = |node: &Object| {
            let is_met = |term: &serde_json::Value| {
                selector::unmet_node_terms(&json!({ "nodeSelectorTerms": [term["preference"]] }), node).is_none()
            };
            preferences.iter().any(is_met)
        };
        let may_stray = state.workers().any(|node| is_ordinary(node) && takes(node));
        let is_drawn = workload.pinned_to().is_some() || self.nodes.iter().any(|node| prefers(node));
        let placed: Vec<&str> = workload.pods.iter().map(Object::node_name).filter(|name| !name.is_empty()).collect();
        if !self.is_named_by(&pod)
            || !may_stray
            || is_drawn
            || placed.is_empty()
            || !self.nodes.iter().any(|node| takes(node))
        {
            return None;
        }
        let outside = placed.iter().filter(|name| !is_inside(name)).count();
        let text = format!(
            "It tolerates {}, but has no affinity to the nodes with that taint, and a toleration attracts nothing.",
            self.taint
        );
        let fix = "Add a node selector or a required node affinity for a label of those nodes.";
        let effect =
            format!("{outside} of {} ran on other nodes than {}", count(placed.len(), "pod"), names(&self.nodes));
        if outside > 0 {
            return Some(self.observation(&workload.is, "strays", effect, text, fix));
        }
        let text = format!("{text} This depends on placement: it was only by luck that its pods went there.");
        let mut observation = self.observation(&workload.is, "may stray", effect, text, fix).severity(Severity::Note);
        observation.finding.depends_on_placement = true;
        Some(observation)
    }
}

pub fn judge(state: &State, templates: &[Template]) -> Vec<Observation> {
    let mut pools = BTreeMap::<Taint, Vec<&Object>>::new();
    for node in state.workers() {
        for taint in Taint::own_on(node).into_iter().filter(|taint| taint.effect != PREFER_NO_SCHEDULE) {
            pools.entry(taint).or_default().push(node);
        }
    }
    let mut seen = vec![];
    for pool in pools.into_iter().map(|(taint, nodes)| Pool { taint, nodes }) {
        seen.extend(pool.unused(templates));
        seen.extend(state.audited().filter_map(|workload| {
            if workload.is_a(&DAEMON_SET) { pool.skipped_by(workload) } else { pool.not_sought_by(state, workload) }
        }));
    }
    seen
}

pub fn check(script: &Script) -> (&'static str, String) {
    let (observation, subject) = (script.observation, script.start());
    let (taint, key) =
        observation.taint.as_ref().map(|taint| (quoted(&taint.to_string()), quoted(&taint.key))).unwrap_or_default();
    let pool = format!("let pool = workers().filter(|n| n.has_taint({taint}));");
    let handle = observation.about.role().rhai();
    match &*observation.about.target.kind.name {
        "Node" => (
            "is of use to some workload",
            format!(
                "{SETTLE}\nassert(\n    pods().some(|p| p.tolerates({taint}) && p.tolerations.some(|t| t.key == {key})),\n    \"no pod has a toleration for the taint\",\n);"
            ),
        ),
        "DaemonSet" => (
            "runs on the tainted workers too",
            format!("{pool}\neventually(\"5m\", || pool.all(|n| {handle}.nodes().contains(n)));"),
        ),
        _ => (
            "keeps to the nodes whose taint it tolerates",
            format!(
                "{subject}\n{pool}\n\n// With those nodes closed, new pods must wait for them.\npool.cordon();\nfor p in own_pods() {{\n    p.delete();\n}}\nconsistently(\"1m\", || own_pods().all(|p| p.terminating || p.node == () || p.node.has_taint({taint})));"
            ),
        ),
    }
}
