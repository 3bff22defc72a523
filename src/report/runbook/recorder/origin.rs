//! How the script obtained the nodes and pods whose names vary between runs.

use std::collections::HashMap;

use super::Recorder;
use crate::{
    drill::{Handle, Origin},
    event::procedure::name_runs,
    k8s::{
        Json, Object,
        kind::{NODE, POD, STATEFUL_SET},
    },
    spec::CONTROL_PLANE,
};

/// A node or pod that gets a variable.
pub(super) struct Member {
    pub name: String,
    /// Absent if only its name was seen.
    pub handle: Option<Handle>,
    /// The pod as it was then; absent for a node.
    pub pod: Option<Object>,
    /// The [`Recorder::family`] of this pod, or of the one that led to this node. It may be gone by the end.
    pub family: (String, String),
    /// The first entry whose command needs it.
    pub first_use: Option<usize>,
    /// The entry that was next when it was introduced.
    pub since: usize,
}

#[derive(Default)]
pub(super) struct Names {
    pub members: Vec<Member>,
    /// The entry that added each new node.
    pub added: HashMap<String, usize>,
    places: HashMap<String, usize>,
    /// The handle through which each name was last used.
    latest: HashMap<String, Handle>,
    /// Generated names that got no variable.
    extras: HashMap<String, String>,
}

impl Names {
    pub fn member(&self, name: &str) -> Option<&Member> {
        self.places.get(name).map(|place| &self.members[*place])
    }

    /// The name will be used through this handle.
    pub fn expect(&mut self, handle: &Handle) {
        if [&NODE, &POD].contains(&handle.kind()) {
            self.latest.insert(handle.name().into(), handle.clone());
        }
    }

    pub fn paraphrases(&self) -> Vec<(String, String)> {
        self.extras.clone().into_iter().collect()
    }
}

/// Whether the pod's name differs from run to run.
pub(super) fn is_generated(pod: &Object) -> bool {
    !pod["metadata"]["generateName"].text().is_empty() && pod.controller()["kind"] != *STATEFUL_SET.name
}

impl Recorder<'_> {
    /// Gives `name` a variable if it is that of a node or a generated pod, and returns its place.
    pub(super) fn introduce(&mut self, name: &str) -> Option<usize> {
        let (since, handle) = (self.recording.entries.len(), self.recording.names.latest.get(name).cloned());
        let guest = handle.as_ref().and_then(Handle::parent).filter(|parent| *parent.kind() == POD);
        let guests = guest.and_then(|pod| pod.object().ok()).map(|pod| self.family(&pod)).unwrap_or_default();
        if let Some(&place) = self.recording.names.places.get(name) {
            // A node first changed as one of a list may have been chosen earlier, through a pod or workload.
            let member = &self.recording.names.members[place];
            // A node first seen only as a name, in a title, may turn out to come from a list.
            let says_more = |origin: &Origin| origin.parent().is_some() || member.handle.is_none();
            let is_earlier = |handle: &Handle| {
                handle
                    .origin()
                    .is_some_and(|origin| says_more(origin) && self.recording.entries_at(origin.moment) <= member.since)
            };
            if member.pod.is_none()
                && member.handle.as_ref().is_none_or(|handle| handle.parent().is_none())
                && handle.as_ref().is_some_and(is_earlier)
            {
                let member = &mut self.recording.names.members[place];
                (member.handle, member.family) = (handle, guests);
            }
            return Some(place);
        }
        let pod = match &handle {
            Some(handle) if *handle.kind() == POD => Some(handle.object().ok().filter(is_generated)?),
            Some(_) => None,
            // `control-plane` is also part of a label key, so it is not treated as a node's name.
            None if name == CONTROL_PLANE => return None,
            None if self.session.view().slot(&NODE.named("", name)).is_some() => None,
            None => {
                let pod = self.session.view().slot(&POD.named(&self.session.namespace, name))?.object();
                Some(Some(pod).filter(is_generated)?)
            }
        };
        let family = pod.as_ref().map_or(guests, |pod| self.family(pod));
        let names = &mut self.recording.names;
        names.places.insert(name.into(), names.members.len());
        names.members.push(Member { name: name.into(), handle, pod, family, first_use: None, since });
        Some(names.members.len() - 1)
    }

    /// For prose, in which a pod needs no variable of its own.
    pub(super) fn introduce_names_in(&mut self, text: &str) {
        for name in name_runs(text).filter(|run| run.len() > 1) {
            let pod = self.session.view().slot(&POD.named(&self.session.namespace, name)).map(|slot| slot.object());
            match pod.filter(is_generated) {
                Some(pod) => {
                    drop(self.recording.names.extras.insert(name.into(), format!("a pod of {}", self.family(&pod).0)))
                }
                None => drop(self.introduce(name)),
            }
        }
    }

    /// For the command of the entry that comes next.
    pub(super) fn need_names_in(&mut self, command: &str) {
        for name in name_runs(command).filter(|run| run.len() > 1) {
            if let Some(place) = self.introduce(name) {
                self.recording.names.members[place].first_use.get_or_insert(self.recording.entries.len());
            }
        }
    }
}
