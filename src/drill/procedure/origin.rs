//! How the script came by the nodes and pods whose names are chance.

use std::{collections::HashMap, sync::Arc};

use super::Recorder;
use crate::{
    drill::Handle,
    event::procedure::name_runs,
    k8s::{
        Json, Object,
        kind::{NODE, POD, STATEFUL_SET},
    },
    spec::CONTROL_PLANE,
};

pub(super) enum Source {
    /// The `pods()`, `nodes()` or `node` of this handle.
    Of(Handle),
    /// A list, by this selector.
    Labelled(String),
}

pub struct Origin {
    pub(super) source: Source,
    /// How many entries there were when it was chosen.
    pub(super) moment: usize,
    /// How many came with it.
    pub(super) size: usize,
}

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
pub(super) struct Cast {
    pub members: Vec<Member>,
    /// The entry that added each new node.
    pub added: HashMap<String, usize>,
    places: HashMap<String, usize>,
    /// The handle through which each name was last used.
    latest: HashMap<String, Handle>,
    /// Generated names that got no variable.
    extras: HashMap<String, String>,
}

impl Cast {
    pub fn member(&self, name: &str) -> Option<&Member> {
        self.places.get(name).map(|place| &self.members[*place])
    }

    /// The name will be used through this handle.
    pub fn expect(&mut self, handle: Handle) {
        self.latest.insert(handle.name().into(), handle);
    }

    pub fn paraphrases(&self) -> Vec<(String, String)> {
        self.extras.clone().into_iter().collect()
    }
}

/// Whether the pod's name differs from run to run.
pub(super) fn is_generated(pod: &Object) -> bool {
    !pod["metadata"]["generateName"].text().is_empty() && pod.controller()["kind"] != *STATEFUL_SET.name
}

impl Origin {
    /// The pod or workload that led to this node, or the workload or node that led to this pod.
    pub(super) fn parent(&self) -> Option<&Handle> {
        match &self.source {
            Source::Of(parent) => Some(parent),
            Source::Labelled(_) => None,
        }
    }
}

impl crate::drill::Drill {
    /// Marks handles as coming from a list by `selector`.
    pub(in crate::drill) fn listed(&self, handles: Vec<Handle>, selector: String) -> Vec<Handle> {
        self.found(handles, Source::Labelled(selector))
    }

    fn found(&self, mut handles: Vec<Handle>, source: Source) -> Vec<Handle> {
        // A pod never moves, so its node was chosen when the pod was.
        let inherited = match &source {
            Source::Of(pod) if *pod.kind() == POD => pod.origin.as_ref().map(|origin| origin.moment),
            _ => None,
        };
        let moment = inherited.unwrap_or_else(|| self.notes().lock().entries.len());
        let origin = Arc::new(Origin { source, moment, size: handles.len() });
        handles.iter_mut().for_each(|handle| handle.origin = Some(origin.clone()));
        handles
    }
}

impl Handle {
    /// Marks handles as found through this one.
    pub(in crate::drill) fn led_to(&self, handles: Vec<Self>) -> Vec<Self> {
        self.drill.found(handles, Source::Of(self.clone()))
    }

    pub(super) fn parent(&self) -> Option<&Self> {
        self.origin.as_ref()?.parent()
    }

    /// The script is about to change this object, or to put its name into a text.
    pub fn note_use(&self) {
        if [&NODE, &POD].contains(&self.kind()) && !self.drill.state().evaluating {
            self.drill.notes().lock().cast.expect(self.clone());
        }
    }

    pub(in crate::drill) fn note_alias(&self) {
        self.note_use();
        self.drill.transcribe(|recorder| recorder.introduce(self.name()));
    }
}

impl Recorder<'_> {
    /// Gives `name` a variable if it is that of a node or a generated pod, and returns its place.
    pub(super) fn introduce(&mut self, name: &str) -> Option<usize> {
        let (since, handle) = (self.notes.entries.len(), self.notes.cast.latest.get(name).cloned());
        let guest = handle.as_ref().and_then(Handle::parent).filter(|parent| *parent.kind() == POD);
        let guests = guest.and_then(|pod| pod.object().ok()).map(|pod| self.family(&pod)).unwrap_or_default();
        if let Some(&place) = self.notes.cast.places.get(name) {
            // A node that was first changed as one of many may turn out to be one that was chosen before that.
            let member = &mut self.notes.cast.members[place];
            // One that was first seen only as a name, in a title, may turn out to come from a list.
            let says_more = |origin: &Origin| origin.parent().is_some() || member.handle.is_none();
            let is_earlier = |handle: &Handle| {
                handle.origin.as_ref().is_some_and(|origin| says_more(origin) && origin.moment <= member.since)
            };
            if member.pod.is_none()
                && member.handle.as_ref().is_none_or(|own| own.parent().is_none())
                && handle.as_ref().is_some_and(is_earlier)
            {
                (member.handle, member.family) = (handle, guests);
            }
            return Some(place);
        }
        let pod = match &handle {
            Some(handle) if *handle.kind() == POD => Some(handle.object().ok().filter(is_generated)?),
            Some(_) => None,
            // The word is part of a label too.
            None if name == CONTROL_PLANE => return None,
            None if self.live.view().slot(&NODE.named("", name)).is_some() => None,
            None => {
                let pod = self.live.view().slot(&POD.named(&self.live.namespace, name))?.object();
                Some(Some(pod).filter(is_generated)?)
            }
        };
        let family = pod.as_ref().map_or(guests, |pod| self.family(pod));
        let cast = &mut self.notes.cast;
        cast.places.insert(name.into(), cast.members.len());
        cast.members.push(Member { name: name.into(), handle, pod, family, first_use: None, since });
        Some(cast.members.len() - 1)
    }

    /// For prose, in which a pod needs no variable of its own.
    pub(super) fn introduce_names_in(&mut self, text: &str) {
        for name in name_runs(text).filter(|run| run.len() > 1) {
            let pod = self.live.view().slot(&POD.named(&self.live.namespace, name)).map(|slot| slot.object());
            match pod.filter(is_generated) {
                Some(pod) => {
                    drop(self.notes.cast.extras.insert(name.into(), format!("a pod of {}", self.family(&pod).0)))
                }
                None => drop(self.introduce(name)),
            }
        }
    }

    /// For the command of the entry that comes next.
    pub(super) fn need_names_in(&mut self, command: &str) {
        for name in name_runs(command).filter(|run| run.len() > 1) {
            if let Some(place) = self.introduce(name) {
                self.notes.cast.members[place].first_use.get_or_insert(self.notes.entries.len());
            }
        }
    }
}
