//! Live handles: each read shows the cluster as the scenario sees it now.

use std::{fmt, sync::Arc};

use super::{Drill, live::Live, procedure::Origin};
use crate::{
    base::{Error, ErrorKind, Location, Result, error::Accident},
    change::Subject,
    cluster::{Slot, View},
    k8s::{Kind, Object, Target, kind::NODE, schema::Step},
};

#[derive(Clone)]
pub struct Handle {
    pub(super) drill: Drill,
    pub(super) target: Target,
    /// Set for a handle that follows one object, not a name.
    pinned: Option<Slot>,
    /// How the script came by it, unless by name.
    pub(super) origin: Option<Arc<Origin>>,
}

impl Drill {
    pub(super) fn follow_name(&self, target: Target) -> Handle {
        Handle { drill: self.clone(), target, pinned: None, origin: None }
    }

    /// Handles that follow these very objects, sorted by name.
    pub(super) fn pin(&self, view: &View, kind: &Kind, mut objects: Vec<Object>) -> Vec<Handle> {
        objects.sort_by(|a, b| (a.name(), a.namespace()).cmp(&(b.name(), b.namespace())));
        let pin = |target: Target| Handle { drill: self.clone(), pinned: view.slot(&target), target, origin: None };
        objects.iter().map(|object| pin(kind.target(object))).collect()
    }
}

impl Handle {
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
        let alias = |live: &Live| live.names.lock().alias_of(self.name()).map(str::to_owned);
        self.drill.0.live.get().filter(|_| *self.kind() == NODE).and_then(alias).unwrap_or_else(|| self.name().into())
    }

    pub(super) fn slot(&self) -> Result<Option<Slot>> {
        let live = self.drill.refresh()?;
        if self.pinned.is_some() {
            return Ok(self.pinned.clone());
        }
        // A kind that cannot be listed any more has gone with its CRD, and its objects with it.
        match live.watch(self.kind()) {
            Err(_)
                if live
                    .discovery
                    .exact(&self.kind().api_version(), &self.kind().name)
                    .is_err_and(|error| error.kind.is_catchable()) =>
            {
                Ok(None)
            }
            watched => watched
                .and_then(|()| live.check_sight(self.kind(), self.namespace()))
                .map(|()| live.view().slot(&self.target)),
        }
    }

    pub fn exists(&self) -> Result<bool> {
        Ok(self.slot()?.is_some_and(|slot| slot.exists()))
    }

    /// The object now, or as last seen. One that never existed fails like an assertion.
    pub fn object(&self) -> Result<Object> {
        let object = self.slot()?.map(|slot| slot.object()).ok_or_else(|| self.missing())?;
        self.drill.note_secrets_in(self.kind(), &object);
        Ok(object)
    }

    pub(super) fn missing(&self) -> Error {
        let error = Error::assertion(format!("{self} does not exist")).by(Accident::MissingObject);
        let Some(live) = self.drill.0.live.get() else { return error };
        let siblings = live.view().in_namespace(self.kind(), self.namespace());
        error.suggest(self.name(), siblings.iter().map(Object::name))
    }

    /// Fails if objects of this kind can have no such field. For a field that was not found.
    pub fn check_field(&self, path: &[Step], place: impl FnOnce() -> Option<Location>) -> Result<()> {
        match self.drill.live()?.schemas.of(self.kind()) {
            Ok(schema) => schema.check(path),
            Err(error) if error.kind == ErrorKind::Cluster => Err(error),
            Err(error) => {
                self.drill.doubt(format!("a field of {self} is absent, and may be mistyped: {error}"), place());
                Ok(())
            }
        }
    }

    /// Reads the object together with the view that it is in.
    pub(super) fn look<T>(&self, read: impl FnOnce(&Live, &View, &Object) -> T) -> Result<T> {
        let (object, live) = (self.object()?, self.drill.live()?);
        Ok(read(live, &live.view(), &object))
    }

    pub(super) fn subject(&self) -> Subject {
        Subject { target: self.target.clone(), uid: self.pinned.as_ref().map(|slot| slot.object().uid().into()) }
    }

    /// Whether both mean the same object.
    pub fn same_as(&self, other: &Self) -> Result<bool> {
        let uid = |handle: &Self| Ok::<_, Error>(handle.slot()?.map(|slot| slot.object().uid().to_owned()));
        Ok(self.target == other.target && self.drill.evaluate(|| Ok::<_, Error>(uid(self)? == uid(other)?))?)
    }
}

/// `deployment/web`, with the namespace in front unless it is the scenario's own.
impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.target.relative_to(self.drill.0.live.get().map_or("", |live| &live.namespace)))
    }
}
