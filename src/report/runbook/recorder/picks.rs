//! The variables, each with a command that finds a node or pod like the one that the script chose.

use crate::drill::Source;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::{
    Recorder,
    origin::{Member, is_generated},
};
use crate::{
    base::{Order, text::shell_line},
    drill::Handle,
    event::procedure::{NodeList, Pick, Variable, WORKERS, name_runs},
    k8s::{
        Object,
        kind::{NODE, POD},
        metadata::{CONTROL_PLANE_LABEL, ZONE_LABEL},
        selector::Selector,
    },
    spec::CONTROL_PLANE,
};

/// How to find a node or pod. Those already assigned to a variable are filtered out, or skipped by index.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Search {
    /// The script gave the name of a real node.
    Named,
    /// The node of the pod that this command gets, or of any that it lists.
    HostOf {
        pods: String,
        list: bool,
    },
    /// The arguments for `kubectl get nodes`.
    Nodes(String),
    /// Like `Nodes`, but picks the node that joined last.
    Newest(String),
    /// No label distinguishes the node's pool from another, so the user must choose.
    ByHand,
    Pods {
        words: String,
        fields: Vec<String>,
    },
}

struct Choice<'a> {
    member: &'a Member,
    search: Search,
    meaning: String,
    moment: usize,
}

/// Converts text for use in a shell variable's name: `victim` becomes `VICTIM`.
fn shout(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' }).collect()
}

fn field_selector(terms: &[String]) -> String {
    if terms.is_empty() { String::new() } else { format!(" --field-selector {}", shell_line(&[terms.join(",")])) }
}

/// The `kubectl get nodes` arguments that select the workers matching these selector terms.
fn workers_with(terms: &[String]) -> String {
    format!(r#"-l "{}""#, [&[format!("${WORKERS}")], terms].concat().join(","))
}

/// `kubectl get pods`, in a namespace and by labels.
pub(super) fn get_pods(namespace: &str, selector: &str) -> String {
    let labels: &[&str] = if selector.is_empty() { &[] } else { &["-l", selector] };
    shell_line(&[&["kubectl", "--namespace", namespace, "get", "pods"], labels].concat())
}

pub(super) fn pods_of(workload: &Object) -> String {
    get_pods(workload.namespace(), &Selector::from_api(&workload["spec"]["selector"]).unwrap_or_default().to_string())
}

impl Recorder<'_> {
    /// What the pod belongs to, and the command that lists it with its siblings.
    pub(super) fn family(&self, pod: &Object) -> (String, String) {
        match self.session.view().workload_of(pod) {
            // The name of a CronJob's Job varies between runs, just as its pod's does.
            Some((target, workload)) if workload.controller().is_null() => {
                (target.relative_to(&self.session.namespace), pods_of(&workload))
            }
            _ => ("the namespace".into(), get_pods(pod.namespace(), "")),
        }
    }

    fn host_search(&self, member: &Member, parent: &Handle) -> Option<(Search, String)> {
        let object = parent.object().ok()?;
        let (owner, pods) = match *parent.kind() == POD {
            true if !is_generated(&object) => {
                let pods = shell_line(&["kubectl", "--namespace", object.namespace(), "get", "pod", object.name()]);
                return Some((Search::HostOf { pods, list: false }, format!("the node that runs {parent}")));
            }
            true => member.family.clone(),
            false => (parent.to_string(), pods_of(&object)),
        };
        Some((Search::HostOf { pods, list: true }, format!("a node that runs a pod of {owner}")))
    }

    fn pool_search(&self, node: &str) -> (Search, String) {
        let pools = &self.session.spec.pools;
        let name = self.session.names().pool(node).map(str::to_owned);
        if name.as_deref() == Some(CONTROL_PLANE) {
            return (Search::Nodes(format!("-l {CONTROL_PLANE_LABEL}")), "a control-plane node".into());
        }
        let Some((name, pool)) = name.and_then(|name| pools.get_key_value(&name)).filter(|_| pools.len() > 1) else {
            return (Search::Nodes(workers_with(&[])), "a worker".into());
        };
        let mut terms: Vec<String> = pool.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let is_alike =
            |labels: &BTreeMap<String, String>| pool.labels.iter().all(|(key, value)| labels.get(key) == Some(value));
        let alike = pools.iter().filter(|(other_name, other)| *other_name != name && is_alike(&other.labels));
        // Exclude each pool that also has these labels, by a label that this pool lacks.
        let ruled_out = alike.map(|(_, other)| {
            other
                .labels
                .iter()
                .find(|(key, _)| !pool.labels.contains_key(*key))
                .map(|(key, value)| format!("{key}!={value}"))
        });
        let search = ruled_out.collect::<Option<Vec<_>>>().map_or(Search::ByHand, |more| {
            terms.extend(more);
            Search::Nodes(workers_with(&terms))
        });
        (search, format!("a node of the pool {name}"))
    }

    /// If the selector names the zone of a node chosen earlier, the script most likely meant "that node's zone".
    fn label_search(&self, selector: &str, member: &Member) -> (Search, String) {
        let zone = selector.strip_prefix(ZONE_LABEL).and_then(|rest| rest.strip_prefix('='));
        let is_anchor = |other: &&Member| {
            let handle = other.handle.as_ref().filter(|handle| other.pod.is_none() && handle.parent().is_some());
            other.since <= member.since
                && handle
                    .and_then(|handle| handle.object().ok())
                    .is_some_and(|node| zone.is_some_and(|zone| node.labels()[ZONE_LABEL] == zone))
        };
        let (words, meaning) = match self.recording.names.members.iter().find(is_anchor) {
            Some(Member { name, .. }) => {
                let template = format!(r#"go-template='{{{{index .metadata.labels "{ZONE_LABEL}"}}}}'"#);
                (
                    format!(r#"-l "{ZONE_LABEL}=$(kubectl get node {name} -o {template})""#),
                    format!("a node in the zone of {name}"),
                )
            }
            None => (shell_line(&["-l", selector]), format!("a node with the labels {selector}")),
        };
        (Search::Nodes(words), meaning)
    }

    fn pod_search(&self, member: &Member, pod: &Object) -> (Search, String) {
        let (owner, words) = member.family.clone();
        let listed_there = member.handle.as_ref().and_then(Handle::parent).is_some_and(|parent| *parent.kind() == NODE);
        let host = self.recording.names.member(pod.node_name());
        let led_there =
            host.and_then(|host| host.handle.as_ref()?.parent()).is_some_and(|parent| parent.name() == pod.name());
        let mut fields = vec![format!("status.phase={}", pod.phase())];
        let mut meaning = format!("a pod of {owner}");
        if host.is_some() && (listed_there || led_there) {
            fields.push(format!("spec.nodeName={}", pod.node_name()));
            meaning += &format!(" on {}", pod.node_name());
        }
        (Search::Pods { words, fields }, meaning)
    }

    /// Whether the script's names are those of a real cluster's nodes.
    fn has_real_names(&self) -> bool {
        self.session.backend.policy().is_some() || self.session.spec.capture.is_some()
    }

    fn choice<'a>(&self, member: &'a Member, fixture: usize, first_change: usize) -> Choice<'a> {
        let origin = member.handle.as_ref().and_then(|handle| handle.origin());
        let moment = origin.map_or(member.since, |origin| self.recording.entries_at(origin.moment).min(member.since));
        let in_pool = || (self.pool_search(&member.name), 0);
        let added = self.recording.names.added.get(&member.name).filter(|entry| **entry >= fixture);
        let ((search, meaning), moment) = match (&member.pod, origin.map(|origin| &origin.source)) {
            (Some(pod), _) => (self.pod_search(member, pod), moment),
            (None, _) if let Some(entry) = added => {
                let search = match self.pool_search(&member.name).0 {
                    Search::Nodes(words) => Search::Newest(words),
                    other => other,
                };
                ((search, "the node that was just added".into()), entry + 1)
            }
            (None, Some(Source::Of(parent))) => {
                self.host_search(member, parent).map_or_else(in_pool, |found| (found, moment))
            }
            (None, Some(Source::Labelled(selector))) if name_runs(selector).any(|run| run == member.name) => in_pool(),
            (None, Some(Source::Labelled(selector))) if !selector.is_empty() => {
                (self.label_search(selector, member), moment)
            }
            (None, None) if member.handle.is_some() && self.has_real_names() => {
                ((Search::Named, "the node of that name".into()), 0)
            }
            (None, _) => in_pool(),
        };
        Choice { member, search, meaning, moment: if moment <= first_change { 0 } else { moment } }
    }

    /// The whole of the list that the script took this node from.
    fn list_of(&self, choice: &Choice) -> Option<NodeList> {
        let origin = choice.member.handle.as_ref()?.origin().filter(|_| choice.member.pod.is_none())?;
        let is_worker = self.session.names().pool(&choice.member.name) != Some(CONTROL_PLANE);
        let (words, meaning) = match (&origin.source, &choice.search) {
            (Source::Labelled(selector), _) if selector.is_empty() && is_worker => {
                (workers_with(&[]), "every worker".into())
            }
            (Source::Labelled(selector), _) if selector.is_empty() => {
                ("-l kubernetes.io/hostname".into(), "every node".into())
            }
            (Source::Labelled(_) | Source::Pool, Search::Nodes(words)) => {
                (words.clone(), choice.meaning.replacen("a ", "every ", 1))
            }
            _ => return None,
        };
        let command = format!("kubectl get nodes {words} -o jsonpath='{{.items[*].metadata.name}}'");
        Some(NodeList { meaning, command, size: origin.size })
    }

    /// `first_change` is the first entry that changes more than the `fixture`.
    pub(super) fn variables(&self, fixture: usize, first_change: usize) -> Vec<Variable> {
        let mut choices: Vec<Choice> =
            self.recording.names.members.iter().map(|member| self.choice(member, fixture, first_change)).collect();
        let staged_at = |choice: &Choice| choice.member.first_use.filter(|entry| *entry < fixture);
        // The narrowest choices go first, so that a wide one does not take their only candidate. But the set-up may
        // need a node before there is any workload to choose by.
        choices.order_by_key(|choice| {
            let width = match choice.search {
                Search::Named | Search::ByHand | Search::Newest(_) => 0,
                Search::HostOf { .. } => 1,
                Search::Nodes(_) => 2,
                Search::Pods { .. } => 3,
            };
            (choice.moment, staged_at(choice).unwrap_or(usize::MAX), width)
        });
        let (mut numbers, mut taken) = (HashMap::new(), HashSet::new());
        let mut variable = |(place, choice): (usize, &Choice)| {
            let value = &choice.member.name;
            let alias = self.session.names().alias_of(value).map(shout);
            let word = alias.or_else(|| (choice.search == Search::Named).then(|| shout(value)));
            let stem = if choice.member.pod.is_some() { "POD" } else { "NODE" };
            let mut name = word.as_ref().map_or_else(|| stem.to_owned(), |word| format!("{stem}_{word}"));
            let base = name.clone();
            while name == stem || !taken.insert(name.clone()) {
                let number = numbers.entry(base.clone()).and_modify(|number| *number += 1).or_insert(1);
                name = format!("{base}_{number}");
            }
            Variable {
                name,
                value: value.clone(),
                meaning: choice.meaning.clone(),
                pick: pick(choice, &choices[..place]),
                moment: choice.moment,
                is_staged: staged_at(choice).is_some(),
                list: self.list_of(choice),
            }
        };
        choices.iter().enumerate().map(&mut variable).collect()
    }
}

fn pick(choice: &Choice, earlier: &[Choice]) -> Pick {
    let rivals = earlier.iter().filter(|other| other.member.pod.is_some() == choice.member.pod.is_some());
    // Several pods can share a node, so a different index does not guarantee a different host.
    let counts = !matches!(choice.search, Search::HostOf { .. });
    let (alike, others): (Vec<_>, Vec<_>) =
        rivals.partition(|other| counts && other.search == choice.search && other.moment == choice.moment);
    let not = |field: &str| others.iter().map(|other| format!("{field}!={}", other.member.name)).collect::<Vec<_>>();
    let nth = format!("-o jsonpath='{{.items[{}].metadata.name}}'", alike.len());
    Pick::Command(match &choice.search {
        Search::Named => return Pick::Given,
        Search::ByHand => return Pick::ByHand,
        Search::Newest(words) => {
            format!(
                "kubectl get nodes {words} --sort-by=.metadata.creationTimestamp -o jsonpath='{{.items[-1:].metadata.name}}'"
            )
        }
        Search::HostOf { pods, list: false } => format!("{pods} -o jsonpath='{{.spec.nodeName}}'"),
        Search::HostOf { pods, .. } => {
            let fields = field_selector(&[vec!["status.phase=Running".into()], not("spec.nodeName")].concat());
            format!("{pods}{fields} -o jsonpath='{{.items[0].spec.nodeName}}'")
        }
        Search::Nodes(words) => format!("kubectl get nodes {words}{} {nth}", field_selector(&not("metadata.name"))),
        Search::Pods { words, fields } => {
            format!("{words}{} {nth}", field_selector(&[fields.clone(), not("metadata.name")].concat()))
        }
    })
}
