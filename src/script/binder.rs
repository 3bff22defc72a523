//! Declaring native functions, and registering them for one run.
//!
//! Every body has the same type, so Rhai's generic registration is not compiled anew for each.

use std::{any::TypeId, sync::Arc};

use rhai::{Array, Dynamic, Engine, FuncRegistration, Module, NativeCallContext, plugin::RhaiFunc};

use super::{
    arguments::{Argument, Parameter},
    catalogue::{Catalogue, Signature, Style},
    choices,
    host::{Call, Host},
    types::Type,
    values::{self, IntoScript},
};
use crate::{
    action::Applies,
    base::{Error, Result},
    drill::Handle,
};

type Body = Box<dyn Fn(&Call, &[Dynamic]) -> Result<Dynamic> + Send + Sync>;
type MemberBody = Box<dyn Fn(&Handle, &[Dynamic]) -> Result<Dynamic> + Send + Sync>;
type QueryBody = Box<dyn Fn((&Call, &Handle), &[Dynamic]) -> Result<Dynamic> + Send + Sync>;

type HandlesBody = Box<dyn Fn((&Call, &[Handle]), &[Dynamic]) -> Result<Dynamic> + Send + Sync>;

pub struct Native {
    pub name: String,
    pub types: Vec<TypeId>,
    body: Body,
}

/// The bindings, not yet tied to a run.
#[derive(Default)]
pub struct Binder {
    pub catalogue: Catalogue,
    declared: Vec<Native>,
    /// Replacements for Rhai's own functions and operators, which the catalogue leaves out.
    pub replacements: Vec<Native>,
}

fn registered(parameters: &[Parameter]) -> impl Iterator<Item = TypeId> {
    parameters.iter().map(|parameter| parameter.form.registered().id())
}

impl Binder {
    pub fn replace(&mut self, name: &str, parameters: &[Parameter], body: Body) {
        self.replacements.push(Native { name: name.into(), types: registered(parameters).collect(), body });
    }

    /// For a member, the first value that `body` gets is the receiver.
    pub fn declare(&mut self, style: Style, name: &'static str, parameters: &[Parameter], body: Body) {
        let (prefix, receiver) = match style {
            Style::Function => ("", None),
            Style::Property(_) => ("get$", Some(Type::Handle(None))),
            Style::Reader(_) => ("", Some(Type::Handle(None))),
            Style::Action(_) => ("", Some(Type::Any)),
        };
        let types = receiver.map(Type::id).into_iter().chain(registered(parameters)).collect();
        self.declared.push(Native { name: format!("{prefix}{name}"), types, body });
        self.catalogue.signatures.push(Signature { name, style, parameters: parameters.into() });
    }

    pub fn property<T: IntoScript + 'static>(
        &mut self,
        applies: Applies,
        name: &'static str,
        read: fn(&Handle) -> Result<T>,
    ) {
        let body = move |call: &Call, values: &[Dynamic]| {
            let handle = Handle::read(&values[0])?;
            call.read(&handle, applies, name, || read(&handle)).map(|value| choices::marked(name, value))
        };
        self.declare(Style::Property(applies), name, &[], Box::new(body));
    }

    pub fn reader(&mut self, applies: Applies, name: &'static str, parameters: &[Parameter], read: MemberBody) {
        self.query(applies, name, parameters, Box::new(move |(_, handle), arguments| read(handle, arguments)));
    }

    /// A reader whose body gets the call as well as the handle.
    pub fn query(&mut self, applies: Applies, name: &'static str, parameters: &[Parameter], read: QueryBody) {
        let body = move |call: &Call, values: &[Dynamic]| {
            let (handle, arguments) = (Handle::read(&values[0])?, &values[1..]);
            let shown: Vec<String> = arguments.iter().map(|argument| format!("{argument:?}")).collect();
            call.read(&handle, applies, &format!("{name}({})", shown.join(", ")), || {
                read((call, &handle), arguments).map(|value| choices::marked(name, value))
            })
        };
        self.declare(Style::Reader(applies), name, parameters, Box::new(body));
    }

    /// A method of a handle, or of an array of handles.
    pub fn for_handles(&mut self, applies: Applies, name: &'static str, parameters: &[Parameter], act: HandlesBody) {
        let body = move |call: &Call, values: &[Dynamic]| {
            let handles = call.targets(values[0].clone(), applies)?;
            call.forget_reads();
            act((call, &handles), &values[1..])
        };
        self.declare(Style::Action(applies), name, parameters, Box::new(body));
    }

    pub fn install(self, engine: &mut Engine, host: &Arc<Host>) {
        let mut module = Module::new();
        for Native { name, types, body } in self.declared.into_iter().chain(self.replacements) {
            let host = host.clone();
            let run = move |context: Option<NativeCallContext>, arguments: &mut [&mut Dynamic]| {
                let context = context.expect("it is registered as taking a context");
                let values: Vec<Dynamic> = arguments.iter_mut().map(|argument| argument.take().flatten()).collect();
                Call { host: &host, context: &context }.finish(|call| body(call, &values))
            };
            let function = RhaiFunc::Pure { func: Arc::new(run), has_context: true, is_pure: true, is_volatile: true };
            FuncRegistration::new(name).set_into_module_raw(&mut module, types, function);
        }
        engine.register_global_module(module.into());
        *host.catalogue.lock() = self.catalogue;
    }
}

impl Call<'_> {
    fn expect_kind(&self, handle: &Handle, applies: Applies, member: &str) -> Result<()> {
        if applies(handle.kind()) {
            Ok(())
        } else {
            Err(self.host.catalogue.lock().no_member(Some(handle.kind()), member))
        }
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
            self.note_read(format!("{}.{member}", handle.label()), format!("{handle}.{member}"), &value);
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

/// Calls a method of the binder with the parameters and the body of what looks like a closure.
///
/// Each parameter's type is an [`Argument`], and the body gives a [`Result`].
macro_rules! bind {
    ($binder:ident.$method:ident($($given:expr),*), |$first:pat_param $(, $argument:ident: $type:ty)*| $body:expr) => {
        $binder.$method(
            $($given,)*
            &[$(<$type as $crate::script::arguments::Argument>::parameter(stringify!($argument))),*],
            Box::new(move |$first, values| {
                #[allow(unused_mut, unused_variables, reason = "there may be no parameters")]
                let mut values = values.iter();
                $(let $argument = <$type as $crate::script::arguments::Argument>::read(values.next().unwrap_or(&rhai::Dynamic::UNIT))?;)*
                let result: $crate::base::Result<_> = $body;
                result.map($crate::script::values::IntoScript::into_script)
            }),
        )
    };
}

/// Replaces one of Rhai's own functions or operators.
macro_rules! native {
    ($binder:ident, $name:expr, $($closure:tt)*) => { bind!($binder.replace($name), $($closure)*) };
}

/// A free function.
macro_rules! function {
    ($binder:ident, $name:expr, $($closure:tt)*) => {
        bind!($binder.declare($crate::script::catalogue::Style::Function, $name), $($closure)*)
    };
}

/// A method that reads from a handle of the kinds that `$applies` accepts.
macro_rules! reader {
    ($binder:ident, $applies:expr, $name:expr, $($closure:tt)*) => { bind!($binder.reader($applies, $name), $($closure)*) };
}

/// The same, for a body that starts with `(call, handle)`.
macro_rules! query {
    ($binder:ident, $applies:expr, $name:expr, $($closure:tt)*) => { bind!($binder.query($applies, $name), $($closure)*) };
}
