//! Registering native functions, and remembering them for suggestions.

use std::{collections::BTreeMap, sync::Arc};

use rhai::{Array, Dynamic, Engine, NativeCallContext};

use super::{
    host::{Call, Host},
    values::{self, IntoScript},
};
use crate::{
    clock::lock,
    drill::Handle,
    model::{Error, Kind, Result},
};

/// Which kinds have a member.
pub type Applies = fn(&Kind) -> bool;

#[derive(Default)]
pub struct Catalogue {
    /// The forms of each function, as a script would write them.
    pub forms: BTreeMap<&'static str, Vec<String>>,
    /// The properties and methods of handles; methods end in `()`.
    members: Vec<(String, Applies)>,
}

impl Catalogue {
    pub fn has_property(&self, name: &str) -> bool {
        self.members.iter().any(|(own, _)| own == name)
    }

    /// The error for a property or method that `handle` does not have.
    pub fn no_member(&self, handle: &Handle, member: &str) -> Error {
        let mut own: Vec<&str> =
            self.members.iter().filter(|(_, applies)| applies(handle.kind())).map(|(name, _)| name.as_str()).collect();
        own.dedup();
        let error = Error::usage(format!("a {} has no `{member}`", handle.kind()));
        // A member of another kind is no typo, however much it looks like one of these.
        if self.members.iter().any(|(name, _)| name == member) {
            error.help(format!("it has: {}", own.join(", ")))
        } else {
            error.suggest(member, own)
        }
    }
}

pub struct Binder<'a> {
    pub engine: &'a mut Engine,
    pub host: &'a Arc<Host>,
}

impl Binder<'_> {
    pub fn declare(&self, name: &'static str, parameters: &[&str], of: Option<Applies>) {
        let mut catalogue = lock(&self.host.catalogue);
        let form = format!("{}{name}({})", if of.is_some() { "handle." } else { "" }, parameters.join(", "));
        let forms = catalogue.forms.entry(name).or_default();
        if !forms.contains(&form) {
            forms.push(form);
        }
        catalogue.members.extend(of.map(|applies| (format!("{name}()"), applies)));
    }

    pub fn property<T: IntoScript + 'static>(
        &mut self,
        applies: Applies,
        name: &'static str,
        read: fn(&Handle) -> Result<T>,
    ) {
        lock(&self.host.catalogue).members.push((name.into(), applies));
        let host = self.host.clone();
        self.engine.register_fn(format!("get${name}"), move |context: NativeCallContext, handle: Handle| {
            Call { host: &host, context: &context }.finish(|call| call.read(&handle, applies, name, || read(&handle)))
        });
    }
}

impl Call<'_> {
    fn expect_kind(&self, handle: &Handle, applies: Applies, member: &str) -> Result<()> {
        if applies(handle.kind()) { Ok(()) } else { Err(lock(&self.host.catalogue).no_member(handle, member)) }
    }

    /// Reads a member of a handle, and remembers the value for a failure's message.
    pub fn read<T: IntoScript>(
        &self,
        handle: &Handle,
        applies: Applies,
        member: &str,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<Dynamic> {
        self.expect_kind(handle, applies, member)?;
        let value = self.witness(handle, member, read)?;
        if !["name", "kind", "namespace"].contains(&member) {
            self.note_read(format!("{}.{member}", handle.label()), &value);
        }
        Ok(value)
    }

    /// The handle, or the array of handles, that a change is called on.
    pub fn targets(&self, receiver: Dynamic, applies: Applies) -> Result<Vec<Handle>> {
        let member = format!("{}()", self.context.fn_name());
        let items = receiver.try_cast_result::<Array>().unwrap_or_else(|single| vec![single]);
        if items.is_empty() {
            return Err(Error::usage(format!("{member} on an empty array would change nothing"))
                .help("check the selector or the filter that gave it"));
        }
        let handle = |item: Dynamic| {
            let handle = item
                .try_cast_result::<Handle>()
                .map_err(|other| Error::usage(format!("{member} needs a handle, not {}", values::show(&other))))?;
            handle.note_use();
            self.expect_kind(&handle, applies, &member).map(|()| handle)
        };
        items.into_iter().map(handle).collect()
    }
}

/// Registers a native function whose body gives a [`Result`].
macro_rules! native {
    ($binder:ident, $name:expr, |$call:pat_param $(, $argument:ident: $type:ty)*| $body:expr) => {{
        let host = $binder.host.clone();
        $binder.engine.register_fn($name, move |context: rhai::NativeCallContext $(, $argument: $type)*| {
            $crate::script::host::Call { host: &host, context: &context }.finish(|$call| $body)
        });
    }};
}

/// A free function.
macro_rules! function {
    ($binder:ident, $name:expr, |$call:pat_param $(, $argument:ident: $type:ty)*| $body:expr) => {{
        $binder.declare($name, &[$(stringify!($argument)),*], None);
        native!($binder, $name, |$call $(, $argument: $type)*| $body)
    }};
}

/// A method that reads from a handle of the kinds that `$applies` accepts.
macro_rules! reader {
    ($binder:ident, $applies:expr, $name:literal, |$handle:ident $(, $argument:ident: $type:ty)*| $body:expr) => {{
        $binder.declare($name, &[$(stringify!($argument)),*], Some($applies));
        native!($binder, $name, |call, $handle: $crate::drill::Handle $(, $argument: $type)*| {
            let arguments: &[String] = &[$(format!("{:?}", $argument)),*];
            call.read(&$handle, $applies, &format!("{}({})", $name, arguments.join(", ")), || $body)
        })
    }};
}

/// A method that acts on a handle, or on each of an array of handles.
macro_rules! action {
    ($binder:ident, $applies:expr, $name:expr, |$handle:ident $(, $argument:ident: $type:ty)*| $body:expr) => {{
        $binder.declare($name, &[$(stringify!($argument)),*], Some($applies));
        native!($binder, $name, |call, receiver: rhai::Dynamic $(, $argument: $type)*| {
            call.targets(receiver, $applies)?.iter().try_for_each(|$handle| $body)
        })
    }};
}
