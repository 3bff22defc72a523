//! The variables, each with a command that finds a node or pod like the one that the script chose.

use std::collections::{HashMap, HashSet};

use super::{
    Scribe,
    origin::{Member, Source, is_generated},
};
use crate::{
    clock::lock,
    drill::Handle,
    model::{
        Object,
        kind::{NODE, POD},
        metadata::{CONTROL_PLANE_LABEL, ZONE_LABEL},
        procedure::Variable,
        selector::Selector,
        text::shell_line,
    },
};

/// Where to look. What is already taken is ruled out, or counted past.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Search {
    /// The script gave the name.
    Named,
    /// The node of the pod that this command gets, or of any that it lists.
    HostOf {
        pods: String,
        list: bool,
    },
    /// The words of `kubectl get nodes`, and a pool that only its names tell apart.
    Nodes {
        words: String,
        prefix: Option<String>,
    },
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

/// `victim` as part of a variable's name.
fn shout(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' }).collect()
}

fn field_selector(terms: &[String]) -> String {
    if terms.is_empty() { String::new() } else { format!(" --field-selector {}", shell_line(&[terms.join(",")])) }
}

/// `kubectl get pods`, in a namespace and by labels.
pub(super) fn get_pods(namespace: &str, selector: &str) -> String {
    let labels: &[&str] = if selector.is_empty() { &[] } else { &["-l", selector] };
    shell_line(&[&["kubectl", "--namespace", namespace, "get", "pods"], labels].concat())
}

pub(super) fn pods_of(workload: &Object) -> String {
    get_pods(workload.namespace(), &Selector::from_api(&workload["spec"]["selector"]).unwrap_or_default().to_string())
}

impl Scribe<'_> {
    /// What the pod belongs to, and the command that lists it with its siblings.
    pub(super) fn family(&self, pod: &Object) -> (String, String) {
        match self.live.view().workload_of(pod) {
            // A CronJob's Job is as much chance as its pod.
            Some((target, workload)) if workload.controller().is_null() => {
                (target.relative_to(&self.live.namespace), pods_of(&workload))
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
        let (pools, workers) = (&self.live.spec.pools, format!("!{CONTROL_PLANE_LABEL}"));
        let by = |selector: &str, prefix| Search::Nodes { words: shell_line(&["-l", selector]), prefix };
        let name = lock(&self.live.names).pool(node).map(str::to_owned);
        let Some((name, pool)) = name.and_then(|name| pools.get_key_value(&name)).filter(|_| pools.len() > 1) else {
            return (by(&workers, None), "a worker".into());
        };
        let selector = Selector::from_labels(&serde_json::json!(pool.labels));
        let alike = pools.values().filter(|other| selector.matches(&serde_json::json!(other.labels))).count();
        let search = if alike == 1 { by(&selector.to_string(), None) } else { by(&workers, Some(name.clone())) };
        (search, format!("a node of the pool {name}"))
    }

    /// A zone that holds a node chosen earlier was most likely chosen for that.
    fn label_search(&self, selector: &str, member: &Member) -> (Search, String) {
        let zone = selector.strip_prefix(ZONE_LABEL).and_then(|rest| rest.strip_prefix('='));
        let is_anchor = |other: &&Member| {
            let handle = other.handle.as_ref().filter(|own| other.pod.is_none() && own.parent().is_some());
            other.since <= member.since
                && handle
                    .and_then(|own| own.object().ok())
                    .is_some_and(|node| zone.is_some_and(|zone| node.labels()[ZONE_LABEL] == zone))
        };
        let (words, meaning) = match self.notes.cast.members.iter().find(is_anchor) {
            Some(Member { name, .. }) => {
                let template = format!(r#"go-template='{{{{index .metadata.labels "{ZONE_LABEL}"}}}}'"#);
                (
                    format!(r#"-l "{ZONE_LABEL}=$(kubectl get node {name} -o {template})""#),
                    format!("a node in the zone of {name}"),
                )
            }
            None => (shell_line(&["-l", selector]), format!("a node with the labels {selector}")),
        };
        (Search::Nodes { words, prefix: None }, meaning)
    }

    fn pod_search(&self, member: &Member, pod: &Object) -> (Search, String) {
        let (owner, words) = member.family.clone();
        let listed_there = member.handle.as_ref().and_then(Handle::parent).is_some_and(|parent| *parent.kind() == NODE);
        let host = self.notes.cast.member(pod.node_name());
        let led_there =
            host.and_then(|host| host.handle.as_ref()?.parent()).is_some_and(|own| own.name() == pod.name());
        let mut fields = vec![format!("status.phase={}", pod.phase())];
        let mut meaning = format!("a pod of {owner}");
        if host.is_some() && (listed_there || led_there) {
            fields.push(format!("spec.nodeName={}", pod.node_name()));
            meaning += &format!(" on {}", pod.node_name());
        }
        (Search::Pods { words, fields }, meaning)
    }

    fn choice<'a>(&self, member: &'a Member, first_change: usize) -> Choice<'a> {
        let origin = member.handle.as_ref().and_then(|handle| handle.origin.as_deref());
        let moment = origin.map_or(member.since, |origin| origin.moment.min(member.since));
        let in_pool = || (self.pool_search(&member.name), 0);
        let ((search, meaning), moment) = match (&member.pod, origin.map(|origin| &origin.source)) {
            (Some(pod), _) => (self.pod_search(member, pod), moment),
            (None, Some(Source::Of(parent))) => {
                self.host_search(member, parent).map_or_else(in_pool, |found| (found, moment))
            }
            (None, Some(Source::Labelled(selector))) if !selector.is_empty() => {
                (self.label_search(selector, member), moment)
            }
            (None, None) if member.handle.is_some() => ((Search::Named, "the node of that name".into()), 0),
            (None, _) => in_pool(),
        };
        Choice { member, search, meaning, moment: if moment <= first_change { 0 } else { moment } }
    }

    /// `first_change` is the first entry that changes more than the fixture.
    pub(super) fn variables(&self, first_change: usize) -> Vec<Variable> {
        let mut choices: Vec<Choice> =
            self.notes.cast.members.iter().map(|own| self.choice(own, first_change)).collect();
        // The narrowest choices go first, so that a wide one does not take their only candidate.
        choices.sort_by_key(|choice| {
            let width = match choice.search {
                Search::Named => 0,
                Search::HostOf { .. } => 1,
                Search::Nodes { .. } => 2,
                Search::Pods { .. } => 3,
            };
            (choice.moment, width)
        });
        let (mut numbers, mut taken) = (HashMap::new(), HashSet::new());
        let mut variable = |(place, choice): (usize, &Choice)| {
            let value = &choice.member.name;
            let alias = lock(&self.live.names).alias_of(value).map(shout);
            let word = alias.or_else(|| (choice.search == Search::Named).then(|| shout(value)));
            let stem = if choice.member.pod.is_some() { "POD" } else { "NODE" };
            let mut name = word.as_ref().map_or_else(|| stem.to_owned(), |word| format!("{stem}_{word}"));
            let base = name.clone();
            while name == stem || !taken.insert(name.clone()) {
                let number = numbers.entry(base.clone()).and_modify(|number| *number += 1).or_insert(1);
                name = format!("{base}_{number}");
            }
            let pick = pick(choice, &choices[..place]);
            Variable { name, value: value.clone(), meaning: choice.meaning.clone(), pick, moment: choice.moment }
        };
        choices.iter().enumerate().map(&mut variable).collect()
    }
}

fn pick(choice: &Choice, earlier: &[Choice]) -> Option<String> {
    let rivals = earlier.iter().filter(|other| other.member.pod.is_some() == choice.member.pod.is_some());
    // Several pods can share a node, so hosts cannot be counted past.
    let counts = !matches!(choice.search, Search::HostOf { .. });
    let (alike, others): (Vec<_>, Vec<_>) =
        rivals.partition(|other| counts && other.search == choice.search && other.moment == choice.moment);
    let not = |field: &str| others.iter().map(|other| format!("{field}!={}", other.member.name)).collect::<Vec<_>>();
    let nth = format!("-o jsonpath='{{.items[{}].metadata.name}}'", alike.len());
    Some(match &choice.search {
        Search::Named => return None,
        Search::HostOf { pods, list: false } => format!("{pods} -o jsonpath='{{.spec.nodeName}}'"),
        Search::HostOf { pods, .. } => {
            let fields = field_selector(&[vec!["status.phase=Running".into()], not("spec.nodeName")].concat());
            format!("{pods}{fields} -o jsonpath='{{.items[0].spec.nodeName}}'")
        }
        Search::Nodes { words, prefix } => {
            let output = match prefix {
                Some(pool) => {
                    format!("-o name | sed -n 's,^node/\\({pool}-[0-9]*\\)$,\\1,p' | sed -n {}p", alike.len() + 1)
                }
                None => nth,
            };
            format!("kubectl get nodes {words}{} {output}", field_selector(&not("metadata.name")))
        }
        Search::Pods { words, fields } => {
            format!("{words}{} {nth}", field_selector(&[fields.clone(), not("metadata.name")].concat()))
        }
    })
}
