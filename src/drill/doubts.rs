//! Reasons to think that a check passed by accident, such as a selector that never matched.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use parking_lot::Mutex;
use serde_json::Value;

use super::{Drill, Handle, session::Session};
use crate::{
    base::{
        Error, Location, Order,
        text::{closest, count},
    },
    event::Event,
    k8s::{
        Json, Kind, Object, Target,
        kind::{NODE, POD},
        pod,
        selector::Selector,
        taint::{Taint, TaintPattern},
    },
    spec::behaviour::Behaviour,
};

/// The conditions that Kubernetes sets only at times. Asking for one of these is no typo.
const OCCASIONAL_CONDITIONS: [(&str, &str); 7] = [
    ("HorizontalPodAutoscaler", "AbleToScale ScalingActive ScalingLimited"),
    ("Node", "NetworkUnavailable"),
    ("Pod", "DisruptionTarget Initialized ContainersReady Ready PodResizePending PodResizeInProgress"),
    ("Deployment", "ReplicaFailure"),
    ("ReplicaSet", "ReplicaFailure"),
    ("Job", "Complete Failed Suspended FailureTarget SuccessCriteriaMet"),
    ("PersistentVolumeClaim", "Resizing FileSystemResizePending"),
];

/// A name, selector or pattern in the script that is expected to match something in the cluster.
pub enum Mention {
    Name(Target),
    Selector(Kind, Selector),
    Condition(Kind, String),
    Taint(TaintPattern),
    Containers(Behaviour),
}

impl Mention {
    pub fn name_of(handle: &Handle) -> Self {
        Self::Name(handle.target().clone())
    }

    /// The warning to give if nothing ever matches.
    fn doubt(&self, home: &str) -> String {
        match self {
            Self::Name(target) => format!("{} never existed during the run", target.relative_to(home)),
            Self::Selector(kind, selector) => format!("the selector {selector} matched no {kind} during the run"),
            Self::Condition(kind, name) => format!("no {kind} had a condition {name:?} during the run"),
            Self::Taint(pattern) => format!("no node had a taint {pattern} during the run"),
            Self::Containers(Behaviour { image, container, .. }) => match (image.to_string(), container) {
                (pattern, None) => format!("the pattern {pattern:?} matched no image during the run"),
                (pattern, Some(name)) if pattern == "*" => format!("no container had the name {name:?} during the run"),
                (pattern, Some(name)) => format!("no container of {pattern:?} had the name {name:?} during the run"),
            },
        }
    }
}

#[derive(Default)]
pub struct State {
    /// Keyed by warning text. The value is `None` once the mention has matched.
    mentions: BTreeMap<String, Option<(Mention, Option<Location>)>>,
    /// The patterns of `simulate()` that no pod has matched yet, with their doubts.
    images: Vec<(Behaviour, String)>,
    /// What the view no longer shows: labels by kind and namespace, and taints.
    past_labels: HashSet<(Kind, String, Value)>,
    past_taints: BTreeSet<Taint>,
    raised: Vec<(String, Option<Location>)>,
}

fn runs_image(pod: &Object, pattern: &Behaviour) -> bool {
    // Parse a copy, so that the pod in the view stays packed.
    pod::containers(&pod.packed()["spec"]).any(|container| pattern.matches(container))
}

impl State {
    fn observe(&mut self, kind: &Kind, before: Option<&Object>, after: Option<&Object>) {
        if let Some(before) = before {
            if after.is_none_or(|after| after.labels() != before.labels()) {
                self.past_labels.insert((kind.clone(), before.namespace().into(), before.labels().clone()));
            }
            if *kind == NODE {
                self.past_taints.extend(Taint::all_on(before));
            }
        }
        if let Some(pod) = after.filter(|_| *kind == POD) {
            for (_, doubt) in self.images.extract_if(.., |(pattern, _)| runs_image(pod, pattern)) {
                self.mentions.insert(doubt, None);
            }
        }
    }

    /// `None` if the mention has matched. Otherwise what was typed, and the candidates for a "did you mean".
    fn alternatives(&self, session: &Session, mention: &Mention) -> Option<(String, Vec<String>)> {
        let view = session.view();
        match mention {
            Mention::Name(target) => {
                let is_visible =
                    view.has(&target.kind) && session.observer.check_sight(&target.kind, &target.namespace).is_ok();
                let siblings = view.in_namespace(&target.kind, &target.namespace);
                (is_visible && view.slot(target).is_none())
                    .then(|| (target.name.clone(), siblings.iter().map(|sibling| sibling.name().into()).collect()))
            }
            Mention::Selector(kind, selector) => {
                let present = view.all(kind);
                let past = self.past_labels.iter().filter(|(past_kind, ..)| past_kind == kind);
                let labels: Vec<&Value> = (present.iter().map(|object| (object.namespace(), object.labels())))
                    .chain(past.map(|(_, namespace, labels)| (&**namespace, labels)))
                    .filter(|(namespace, _)| !kind.namespaced || session.scope.lists_in(kind, namespace))
                    .map(|(_, labels)| labels)
                    .collect();
                let pairs = labels
                    .iter()
                    .flat_map(|labels| labels.entries())
                    .map(|(key, value)| format!("{key}={}", value.text()));
                (view.has(kind) && !labels.iter().any(|labels| selector.matches(labels)))
                    .then(|| (selector.to_string(), pairs.collect()))
            }
            Mention::Condition(kind, name) => {
                let occasional = OCCASIONAL_CONDITIONS.iter().filter(|(owner, _)| *owner == kind.name);
                let mut known: Vec<String> = occasional.flat_map(|(_, all)| all.split(' ').map(Into::into)).collect();
                for object in view.all(kind).iter().map(Object::packed) {
                    known.extend(
                        object["status"]["conditions"].items().iter().map(|condition| condition["type"].text().into()),
                    );
                }
                (!known.contains(name)).then(|| (name.clone(), known))
            }
            Mention::Taint(pattern) => {
                let present = view.all(&NODE).iter().flat_map(Taint::all_on).collect::<Vec<_>>();
                let known: Vec<Taint> =
                    present.into_iter().chain(self.past_taints.clone()).chain(Taint::of_node_controller()).collect();
                (!known.iter().any(|taint| pattern.matches(taint)))
                    .then(|| (pattern.to_string(), known.iter().map(ToString::to_string).collect()))
            }
            Mention::Containers(_) => Some(Default::default()),
        }
    }
}

/// Collects doubts during the run, and reports those that remain at its end.
pub struct Doubts<'a> {
    pub(super) drill: &'a Drill,
    pub(super) state: &'a Mutex<State>,
}

impl Doubts<'_> {
    pub(super) fn observe(&self, kind: &Kind, before: Option<&Object>, after: Option<&Object>) {
        self.state.lock().observe(kind, before, after);
    }

    /// `has_matched` may be false where the caller does not know. `place` is asked for only at a first mention.
    pub fn mention(&self, mention: Mention, has_matched: bool, place: impl FnOnce() -> Option<Location>) {
        let Some(session) = self.drill.started() else { return };
        let has_matched = has_matched
            || match &mention {
                Mention::Name(target) => session.view().slot(target).is_some(),
                Mention::Containers(pattern) => session.view().all(&POD).iter().any(|pod| runs_image(pod, pattern)),
                _ => false,
            };
        let (doubt, mut doubts) = (mention.doubt(&session.namespace), self.state.lock());
        if has_matched {
            doubts.mentions.insert(doubt, None);
        } else if !doubts.mentions.contains_key(&doubt) {
            if let Mention::Containers(pattern) = &mention {
                doubts.images.push((pattern.clone(), doubt.clone()));
            }
            doubts.mentions.insert(doubt, Some((mention, place())));
        }
    }

    pub fn raise(&self, text: String, place: Option<Location>) {
        let (doubt, mut doubts) = ((text, place), self.state.lock());
        if !doubts.raised.contains(&doubt) {
            doubts.raised.push(doubt);
        }
    }

    /// For a script that has run to its end. Under `--strict`, any doubt fails it.
    pub(super) fn report(&self) -> Option<Error> {
        let session = self.drill.started()?;
        let mut doubts = std::mem::take(&mut *self.state.lock());
        let mut all = std::mem::take(&mut doubts.raised);
        for (doubt, (mention, place)) in
            doubts.mentions.iter().filter_map(|(doubt, mention)| Some((doubt, mention.as_ref()?)))
        {
            let Some((typed, known)) = doubts.alternatives(session, mention) else { continue };
            let meant = closest(&typed, &known.iter().map(String::as_str).collect::<Vec<_>>());
            let hint = meant.map(|name| format!("; did you mean `{name}`?")).unwrap_or_default();
            all.push((format!("{doubt}{hint}"), place.clone()));
        }
        all.order_by_key(|(_, place)| place.as_ref().map(|at| (at.file.clone(), at.line, at.column)));
        for (text, location) in all.clone() {
            self.drill.emit(Event::Doubt { text, location });
        }
        if all.is_empty() || !self.drill.settings().strict {
            return None;
        }
        let (texts, places): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        let error =
            Error::violation(format!("the scenario has {}, and --strict allows none", count(texts.len(), "doubt")));
        Some(places.into_iter().flatten().fold(error, Error::at).detail("a check may have passed by accident", texts))
    }
}
