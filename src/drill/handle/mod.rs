//! Session handles: each read shows the cluster as the scenario sees it now.

mod lookup;
mod readiness;
mod reads;
mod real_pods;

pub use lookup::Lookup;
pub use readiness::{await_ready, wait_ready};
pub use reads::event_time;
pub use real_pods::{http_get, logs};

use std::{fmt, sync::Arc};

use super::{Drill, activity::Activity, session::Session};
use crate::{
    base::{Error, ErrorKind, Location, Order, Result, error::Cause},
    change::Subject,
    cluster::{Slot, View},
    k8s::{
        Kind, Object, Target,
        kind::{NODE, POD},
        schema::Step,
    },
};

#[derive(Clone)]
pub struct Handle {
    drill: Drill,
    target: Target,
    /// Set for a handle that follows one object, not a name.
    pinned: Option<Slot>,

    origin: Option<Arc<Origin>>,
}

/// How the script obtained a handle, if not by name.
pub struct Origin {
    pub source: Source,
    /// The drill's [moment](Drill::moment) when it was chosen.
    pub moment: usize,
    /// How many handles the same lookup returned.
    pub size: usize,
}

pub enum Source {
    /// The `pods()`, `nodes()` or `node` of this handle.
    Of(Handle),
    /// A list, by this selector.
    Labelled(String),
    /// All the nodes of its pool.
    Pool,
}

impl Origin {
    /// The pod or workload that led to this node, or the workload or node that led to this pod.
    pub fn parent(&self) -> Option<&Handle> {
        if let Source::Of(parent) = &self.source { Some(parent) } else { None }
    }
}

fn found(drill: &Drill, mut handles: Vec<Handle>, source: Source) -> Vec<Handle> {
    let moment = match &source {
        // A pod never moves, so its node was chosen when the pod was.
        Source::Of(pod @ Handle { origin: Some(origin), .. }) if *pod.kind() == POD => origin.moment,
        _ => drill.moment(),
    };
    let origin = Arc::new(Origin { source, moment, size: handles.len() });
    handles.iter_mut().for_each(|handle| handle.origin = Some(origin.clone()));
    handles
}

/// Handles pinned to these objects rather than to their names, sorted by name.
fn pin(drill: &Drill, view: &View, kind: &Kind, mut objects: Vec<Object>) -> Vec<Handle> {
    objects.order_by(|a, b| (a.name(), a.namespace()).cmp(&(b.name(), b.namespace())));
    let pin = |target: Target| Handle { pinned: view.slot(&target), ..Handle::new(drill, target) };
    objects.iter().map(|object| pin(kind.target(object))).collect()
}

impl Handle {
    /// The handle follows the name, even if the object is replaced.
    pub fn new(drill: &Drill, target: Target) -> Self {
        Self { drill: drill.clone(), target, pinned: None, origin: None }
    }

    pub fn target(&self) -> &Target {
        &self.target
    }

    pub fn origin(&self) -> Option<&Origin> {
        self.origin.as_deref()
    }

    pub fn parent(&self) -> Option<&Self> {
        self.origin()?.parent()
    }

    /// Marks handles as found through this one.
    fn led_to(&self, handles: Vec<Self>) -> Vec<Self> {
        found(&self.drill, handles, Source::Of(self.clone()))
    }

    /// The script is about to change this object, or to put its name into a string.
    pub fn note_use(&self) {
        self.drill.announce(Activity::Used(self));
    }

    /// Its name in a snapshot. A node appears as its class, since the chosen node may differ between runs.
    pub fn stable_name(&self) -> String {
        match self.drill.started() {
            Some(session) if *self.kind() == NODE => session.names().class_of(self.name()),
            _ => self.to_string(),
        }
    }

    pub fn kind(&self) -> &Kind {
        &self.target.kind
    }

    pub fn name(&self) -> &str {
        &self.target.name
    }

    pub fn namespace(&self) -> &str {
        &self.target.namespace
    }

    /// What the script calls it: a node's alias, or else the name.
    pub fn label(&self) -> String {
        let alias = |session: &Session| session.names().alias_of(self.name()).map(str::to_owned);
        self.drill.started().filter(|_| *self.kind() == NODE).and_then(alias).unwrap_or_else(|| self.name().into())
    }

    pub fn slot(&self) -> Result<Option<Slot>> {
        let session = self.drill.waiter().refresh()?;
        if self.pinned.is_some() {
            return Ok(self.pinned.clone());
        }
        if !self.kind().is_served() {
            return Err(Error::usage(format!("{self} is a program, and no object of the cluster")));
        }
        // If the kind can no longer be listed, its CRD has been deleted, and so have its objects.
        match session.watch(self.kind()) {
            Err(_)
                if session
                    .discovery
                    .exact(&self.kind().api_version(), &self.kind().name)
                    .is_err_and(|error| error.kind.is_catchable()) =>
            {
                Ok(None)
            }
            watched => watched
                .and_then(|()| session.observer.check_sight(self.kind(), self.namespace()))
                .map(|()| session.view().slot(&self.target)),
        }
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.slot()?.is_some_and(|slot| slot.exists()))
    }

    /// The object now, or as last seen. One that never existed fails like an assertion.
    pub fn object(&self) -> Result<Object> {
        let object = self.slot()?.map(|slot| slot.object()).ok_or_else(|| self.missing())?;
        self.drill.redactor().learn_from_object(self.kind(), &object);
        Ok(object)
    }

    pub fn missing(&self) -> Error {
        let error = Error::assertion(format!("{self} does not exist")).because(Cause::MissingObject);
        let Some(session) = self.drill.started() else { return error };
        let siblings = session.view().in_namespace(self.kind(), self.namespace());
        error.suggest(self.name(), siblings.iter().map(Object::name))
    }

    /// Fails if objects of this kind can have no such field. For a field that was not found.
    pub fn check_field(&self, path: &[Step], place: impl FnOnce() -> Option<Location>) -> Result<()> {
        match self.drill.session()?.schemas.of(self.kind()) {
            Ok(schema) => schema.check(path),
            Err(error) if error.kind == ErrorKind::Cluster => Err(error),
            Err(error) => {
                self.drill
                    .doubts()
                    .raise(format!("a field of {self} is absent, and may be mistyped: {error}"), place());
                Ok(())
            }
        }
    }

    /// Reads the object together with the view that it is in.
    pub fn look<T>(&self, read: impl FnOnce(&Session, &View, &Object) -> T) -> Result<T> {
        let (object, session) = (self.object()?, self.drill.session()?);
        Ok(read(session, &session.view(), &object))
    }

    pub fn subject(&self) -> Subject {
        Subject { target: self.target.clone(), uid: self.pinned.as_ref().map(|slot| slot.object().uid().into()) }
    }

    /// Whether both mean the same object.
    pub fn same_as(&self, other: &Self) -> Result<bool> {
        let uid = |handle: &Self| Ok::<_, Error>(handle.slot()?.map(|slot| slot.object().uid().to_owned()));
        if !self.kind().is_served() {
            return Ok(self.target == other.target);
        }
        Ok(self.target == other.target && self.drill.waiter().evaluate(|| Ok::<_, Error>(uid(self)? == uid(other)?))?)
    }
}

/// `deployment/web`, with the namespace in front unless it is the scenario's own.
impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.target.relative_to(self.drill.started().map_or("", |session| &session.namespace)))
    }
}
