//! For each thing that a script can read, the kubectl command that shows it, and what that prints.

use serde_json::Value;

use super::{
    Recorder,
    criterion::Criterion,
    origin::is_generated,
    picks::{get_pods, pods_of},
};
use crate::{
    base::text::shell_line,
    change::{kubectl, qualified},
    drill::Handle,
    event::procedure::{Inspection, Output},
    k8s::{
        Json, Kind, Object,
        kind::{DAEMON_SET, DEPLOYMENT, JOB, NODE, POD, SERVICE, STATEFUL_SET},
        rollout::REVISION,
        taint::{Taint, TaintPattern},
    },
};

const TAINTS: &str =
    "go-template={{range .spec.taints}}{{.key}}{{with .value}}={{.}}{{end}}:{{println .effect}}{{end}}";
/// What a custom column shows for an absent field.
const NONE: &str = "<none>";

fn line(text: impl ToString) -> Output {
    Output::Lines(vec![text.to_string()])
}

fn column(path: &str) -> String {
    format!("--no-headers -o {}", shell_line(&[format!("custom-columns=:{path}")]))
}

fn condition(name: &str, field: &str) -> String {
    column(&format!(".status.conditions[?(@.type=={name:?})].{field}"))
}

fn template(expression: &str) -> String {
    format!("-o {}", shell_line(&[format!("go-template={{{{println ({expression})}}}}")]))
}

/// A scalar as kubectl prints it.
fn printed(value: &Value) -> Option<String> {
    match value {
        Value::Null => Some(NONE.into()),
        Value::String(text) => Some(text.clone()).filter(|text| !text.is_empty() && !text.contains('\n')),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

/// The field that holds a count, and what to call it.
fn count_field(kind: &Kind, member: &str) -> Option<(&'static str, &'static str)> {
    Some(match member {
        "replicas" if *kind == DAEMON_SET => (".status.desiredNumberScheduled", "desired pods"),
        "replicas" if *kind == JOB => (".spec.parallelism", "parallelism"),
        "replicas" => (".spec.replicas", "desired replicas"),
        "ready_replicas" if *kind == DAEMON_SET => (".status.numberReady", "ready pods"),
        "ready_replicas" if *kind == JOB => (".status.ready", "ready pods"),
        "ready_replicas" => (".status.readyReplicas", "ready replicas"),
        "updated_replicas" if *kind == DAEMON_SET => (".status.updatedNumberScheduled", "updated pods"),
        "updated_replicas" => (".status.updatedReplicas", "updated replicas"),
        "disruptions_allowed" => (".status.disruptionsAllowed", "allowed disruptions"),
        "current_healthy" => (".status.currentHealthy", "healthy pods"),
        "desired_healthy" => (".status.desiredHealthy", "required healthy pods"),
        _ => return None,
    })
}

/// The label, the kubectl output option and the expected value, for a member that can be shown for a list of pods.
fn pod_column(pod: &Object, member: &str, value: &Value) -> Option<(&'static str, String, String)> {
    let reason = value.text().to_owned();
    let scheduling = condition("PodScheduled", "reason");
    Some(match member {
        "ready" => ("readiness", condition("Ready", "status"), printed(&pod.condition("Ready")["status"])?),
        "phase" => ("phase", column(".status.phase"), reason),
        "unschedulable" => ("scheduling", scheduling, printed(&pod.condition("PodScheduled")["reason"])?),
        "disruption" => ("disruption", condition("DisruptionTarget", "reason"), printed(value)?),
        "reason" if pod["status"]["reason"] == *value => ("status", column(".status.reason"), printed(value)?),
        "reason" if pod.node_name().is_empty() => ("scheduling", scheduling, reason),
        "reason" => ("status", "--no-headers".into(), reason),
        "terminating" if value.is_true() => ("status", "--no-headers".into(), "Terminating".into()),
        _ => return None,
    })
}

impl Recorder<'_> {
    /// Whether a page can name the object: by its own name, or by a variable.
    fn is_nameable(&mut self, handle: &Handle, object: Option<&Object>) -> bool {
        if *handle.kind() == POD && object.is_some_and(is_generated) {
            return self.recording.names.member(handle.name()).is_some();
        }
        if *handle.kind() != NODE {
            return true;
        }
        if handle.origin().is_none() || handle.object().is_ok_and(|node| node.is_control_plane()) {
            self.recording.names.expect(handle);
            self.introduce(handle.name());
        }
        // A node reached through a different pod matches this variable's node only by chance.
        let parent = |handle: &Handle| handle.parent().map(|parent| parent.target().clone());
        self.recording
            .names
            .member(handle.name())
            .is_some_and(|member| parent(handle).is_none() || member.handle.as_ref().and_then(parent) == parent(handle))
    }

    pub(super) fn existence(&self, handle: &Handle) -> Inspection {
        let (target, kind) = (handle.target(), handle.kind());
        let name = format!("{kind}{}{}/{}", if kind.group.is_empty() { "" } else { "." }, kind.group, target.name);
        let exists = handle.exists().unwrap_or_default();
        Inspection {
            subject: format!("that {handle} {}", if exists { "exists" } else { "is gone" }),
            command: kubectl(target, "", &["get", &qualified(target), "--ignore-not-found", "-o", "name"]),
            output: Output::Lines(exists.then_some(name).into_iter().collect()),
        }
    }

    pub(super) fn inspections(
        &mut self,
        handle: &Handle,
        call: &str,
        value: &Value,
        criterion: &Criterion,
    ) -> Vec<Inspection> {
        let (member, argument) = call.split_once('(').unwrap_or((call, ""));
        let argument: String = serde_json::from_str(argument.strip_suffix(')').unwrap_or_default()).unwrap_or_default();
        let object = handle.object().ok();
        let living = object.clone().filter(|_| handle.exists().unwrap_or_default());
        match (self.is_nameable(handle, object.as_ref()), living) {
            // A StatefulSet reuses its pods' names, so a lookup by name cannot show that the pod is gone.
            (true, None) if object.as_ref().is_some_and(|gone| gone.controller()["kind"] == *STATEFUL_SET.name) => {
                vec![]
            }
            (true, None) if self.session.view().get(handle.target()).is_some() => vec![],
            (true, None) => vec![self.existence(handle)],
            (true, Some(_)) if member == "exists" => vec![self.existence(handle)],
            (true, Some(object)) => self.own_inspections(handle, &object, (member, &argument), value, criterion),
            // Negative results are skipped: they say little when the runbook cannot name the pod.
            (false, Some(pod))
                if *handle.kind() == POD && !value.is_null() && *value != false && member != "disruption" =>
            {
                let (owner, pods) = self.family(&pod);
                let inspection = |(what, how, seen)| Inspection {
                    subject: format!("the {what} of the pods of {owner}"),
                    command: format!("{pods} {how}"),
                    output: Output::Including(seen),
                };
                pod_column(&pod, member, value).map(inspection).into_iter().collect()
            }
            (false, _) => vec![],
        }
    }

    fn own_inspections(
        &self,
        handle: &Handle,
        object: &Object,
        (member, argument): (&str, &str),
        value: &Value,
        criterion: &Criterion,
    ) -> Vec<Inspection> {
        let (target, kind) = (handle.target(), handle.kind());
        let run = |verb: &[&str]| kubectl(target, "", &[verb, &[&qualified(target)]].concat());
        let get = |how: &str| format!("{} {how}", run(&["get"]));
        let inspection =
            |what: &str, command, output| Inspection { subject: format!("the {what} of {handle}"), command, output };
        let count = || criterion.count(member, value.int());
        let status = |name: &str| line(printed(&object.condition(name)["status"]).unwrap_or_default());
        if let Some((field, what)) = count_field(kind, member) {
            return vec![inspection(what, get(&template(&format!("or {field} 0"))), count())];
        }
        if let Some((what, how, seen)) = pod_column(object, member, value).filter(|_| *kind == POD) {
            return vec![inspection(what, get(&how), Output::Including(seen))];
        }
        let endpoints = |condition: &str| {
            let label = format!("kubernetes.io/service-name={}", target.name);
            kubectl(target, "", &["get", "endpointslices", "-l", &label, "-o", "yaml"])
                + &*format!(" | grep -c '{condition}: true'")
        };
        let taints = || get(&format!("-o {}", shell_line(&[TAINTS])));
        vec![match member {
            "ready" => inspection("Ready condition", get(&condition("Ready", "status")), status("Ready")),
            "condition" => {
                inspection(&format!("{argument} condition"), get(&condition(argument, "status")), status(argument))
            }
            "cordoned" => inspection("cordon", get(&template("or .spec.unschedulable false")), line(value)),
            "taints" => inspection(
                "taints",
                taints(),
                Output::Lines(value.items().iter().map(|taint| taint.text().into()).collect()),
            ),
            "has_taint" => {
                let matches = |taint: &Taint| TaintPattern::parse(argument).is_ok_and(|pattern| pattern.matches(taint));
                let (pair, effect) = argument.split_once(':').unwrap_or((argument, ""));
                let absent = Output::Without(format!("{pair}*{effect}"));
                let found = Taint::all_on(object).into_iter().find(matches);
                inspection("taints", taints(), found.map_or(absent, |taint| Output::Including(taint.to_string())))
            }
            "labels" | "annotations" => {
                let command = run(&[if member == "labels" { "label" } else { "annotate" }, "--list"]);
                let of_key = |key: String| {
                    let output = match value[&key].as_str() {
                        None => Output::Without(format!("{key}=*")),
                        Some(text) if criterion.spells(text) && !text.contains('\n') => {
                            Output::Including(format!("{key}={text}"))
                        }
                        Some(_) => Output::Unstated,
                    };
                    inspection(&format!("{} {key}", member.trim_end_matches('s')), command.clone(), output)
                };
                return criterion.keys(member).into_iter().map(of_key).collect();
            }
            "get" => {
                let path = argument.trim().trim_start_matches('{').trim_end_matches('}');
                let seen = printed(value).filter(|text| value.is_null() || criterion.spells(text));
                let how = seen
                    .as_ref()
                    .map_or_else(|| shell_line(&["-o", &format!("jsonpath={{{path}}}")]), |_| column(path));
                inspection(&format!("field {path}"), get(&how), seen.map_or(Output::Unstated, line))
            }
            "pending_replicas" => {
                let pending = "--field-selector status.phase=Pending --no-headers | grep -c -v Terminating";
                inspection("Pending pods", format!("{} {pending}", pods_of(object)), count())
            }
            "terminating_replicas" => inspection(
                "Terminating pods",
                format!("{} --no-headers | grep -c Terminating", pods_of(object)),
                count(),
            ),
            "revision" if *kind == DEPLOYMENT => {
                inspection("revision", get(&template(&format!("index .metadata.annotations {REVISION:?}"))), count())
            }
            "revision" => inspection("revision", run(&["rollout", "history"]), Output::Unstated),
            "rollout_state" if value == "complete" => self.rollout_inspection(handle),
            "rollout_state" if *kind == DEPLOYMENT && value == "stalled" => {
                inspection("progress", get(&condition("Progressing", "reason")), line("ProgressDeadlineExceeded"))
            }
            "restarts" => inspection("restarts", get(&column(".status..restartCount")), Output::Unstated),
            "working_replicas" => inspection("pods and their nodes", pods_of(object) + " -o wide", Output::Unstated),
            "serving_endpoints" => inspection("serving endpoints", endpoints("serving"), count()),
            "ready_endpoints" => inspection("ready endpoints", endpoints("ready"), count()),
            "pods" if *kind == SERVICE => {
                let output = if criterion.equates("pods()") { line(value.items().len()) } else { Output::Unstated };
                inspection("ready endpoints", endpoints("ready"), output)
            }
            "pods" if *kind == NODE => return self.pods_on(handle, criterion),
            "pods" if value.items().is_empty() => {
                inspection("pods", pods_of(object) + " -o name", Output::Lines(vec![]))
            }
            "pods" if criterion.equates("pods()") => {
                inspection("number of pods", pods_of(object) + " -o name | grep -c .", line(value.items().len()))
            }
            "nodes" => {
                let hosts = self.all_named(value).filter(|_| criterion.equates("nodes()"));
                let how = "--field-selector spec.nodeName!= ".to_owned() + &*column(".spec.nodeName");
                inspection(
                    "nodes",
                    format!("{} {how} | sort -u", pods_of(object)),
                    hosts.map_or(Output::Unstated, Output::Lines),
                )
            }
            "spread" | "skew" => inspection("placement", pods_of(object) + " -o wide", Output::Unstated),
            "explain" | "events" | "requested" => inspection("details", run(&["describe"]), Output::Unstated),
            "logs" => inspection("log", run(&["logs"]), Output::Unstated),
            "http_get" => {
                let (name, port) = (&target.name, &object["spec"]["ports"][0]["port"]);
                let path = argument.trim_start_matches('/');
                let url = format!("/api/v1/namespaces/{}/services/{name}:{port}/proxy/{path}", target.namespace);
                inspection("answer", shell_line(&["kubectl", "get", "--raw", &url]), Output::Unstated)
            }
            _ => return vec![],
        }]
    }

    /// The number of pods on a node depends on the scheduler, so only an empty node is a stable expectation.
    fn pods_on(&self, node: &Handle, criterion: &Criterion) -> Vec<Inspection> {
        let pods = self.session.view().on_node(&POD, node.name());
        let mut scope = self.session.scope.namespaces();
        let is_empty = !pods.iter().any(|pod| self.session.scope.covers(&self.session.view(), pod));
        let is_asked = criterion.equates("pods()") || criterion.0.contains(".pods().is_empty()");
        scope.retain(|namespace| is_empty || *namespace == self.session.namespace);
        let inspection = |namespace: &String| Inspection {
            subject: format!("the pods on {node}"),
            command: format!("{} --field-selector spec.nodeName={} -o name", get_pods(namespace, ""), node.name()),
            output: if is_empty && is_asked { Output::Lines(vec![]) } else { Output::Unstated },
        };
        scope.iter().map(inspection).collect()
    }

    /// The names of nodes, if each has a variable.
    fn all_named(&self, names: &Value) -> Option<Vec<String>> {
        names.items().iter().map(|name| Some(self.recording.names.member(name.text())?.name.clone())).collect()
    }

    /// A list without a selector needs no inspection, since the script only uses it to reach the items.
    pub(super) fn list_inspection(&self, kind: &Kind, selector: &str, names: &Value) -> Option<Inspection> {
        if selector.is_empty() || (*kind != NODE && !names.items().is_empty()) {
            return None;
        }
        let plural =
            if kind.group.contains('.') { format!("{}.{}", kind.plural, kind.group) } else { kind.plural.to_string() };
        let get =
            kubectl(&kind.named(&self.session.namespace, ""), "", &["get", &plural, "-l", selector, "-o", "name"]);
        let (command, output) = match self.all_named(names) {
            Some(names) => (get, Output::Lines(names.iter().map(|name| format!("node/{name}")).collect())),
            None => (get + " | grep -c .", line(names.items().len())),
        };
        Some(Inspection { subject: format!("the {plural} that match {selector}"), command, output })
    }
}
