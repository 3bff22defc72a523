//! Checking that a called function or a property exists, and inferring its result type.

use std::any::TypeId;

use rhai::{FnAccess, FnCallExpr, Namespace, Position, ScriptFuncDef};

use super::{
    sources::Script,
    walk::{Walk, is_closure},
};
use crate::{
    base::{Error, Order, Result, text},
    script::{
        bindings,
        catalogue::{Signature, Style},
        choices::Choices,
        compare, errors, reference,
        types::Type,
        values,
    },
};

/// Calls that Rhai's evaluator handles itself.
const KEYWORDS: [&str; 9] =
    ["print", "debug", "type_of", "Fn", "call", "curry", "is_shared", "is_def_var", "is_def_fn"];
pub const COMPARISONS: [&str; 6] = ["==", "!=", "<", "<=", ">", ">="];
/// The methods of an array that give its items to a closure as the first argument.
const ITERATORS: [&str; 9] = ["all", "some", "filter", "map", "find", "find_map", "index_of", "retain", "sort"];

fn form(function: &ScriptFuncDef) -> String {
    format!("{}({})", function.name, function.params.iter().map(|name| name.as_str()).collect::<Vec<_>>().join(", "))
}

/// Whether Rhai would choose this overload. For a member, the first of the types is the receiver's.
fn accepts(signature: &Signature, types: &[Type]) -> bool {
    let arguments = match (signature.style, types) {
        (Style::Function, all) => all,
        (_, [Type::Any | Type::Handle(_), rest @ ..]) => rest,
        (Style::Action(_), [Type::Array | Type::Handles(_), rest @ ..]) => rest,
        _ => return false,
    };
    arguments.len() == signature.parameters.len()
        && arguments
            .iter()
            .zip(&signature.parameters)
            .all(|(given, parameter)| given.fits(parameter.form.registered().id()))
}

fn on_array(member: &str) -> Error {
    Error::usage(format!("an array has no `{member}`"))
        .help("it belongs to one handle: take `[0]`, loop, or use all() or map()")
}

impl<'a> Walk<'a> {
    pub fn call(&mut self, call: &FnCallExpr, receiver: Option<Type>, position: Position) -> Type {
        let mut types: Vec<Type> = receiver.into_iter().collect();
        for argument in &call.args {
            let items = types.first().filter(|_| ITERATORS.contains(&&*call.name));
            types.push(self.argument(argument, items.map_or(Type::Any, |items| items.item())));
        }
        let resolved = if call.namespace.is_empty() { self.unqualified(call, &types) } else { self.qualified(call) };
        resolved.map_err(|error| self.report(error, position)).unwrap_or(Type::Any)
    }

    fn unqualified(&mut self, call: &FnCallExpr, types: &[Type]) -> Result<Type> {
        let (name, language) = (call.name.as_str(), self.language);
        if KEYWORDS.contains(&name) || self.may_be_the_scripts_own(call, types) {
            return Ok(Type::Any);
        }
        if let (true, &[a, b]) = (COMPARISONS.contains(&name) || ["assert_eq", "assert_ne"].contains(&name), types) {
            self.check_comparison(call, a, b)?;
        }
        if !name.starts_with(|c: char| c.is_alphabetic() || c == '_') {
            return Ok(if COMPARISONS.contains(&name) { Type::Bool } else { Type::Any });
        }
        if name == "exit" {
            return Err(bindings::disabled_exit());
        }
        let overloads = language.standard.get(name).into_iter().flatten();
        let standard: Vec<&Vec<TypeId>> = overloads.filter(|ids| ids.len() == types.len()).collect();
        if standard.iter().any(|ids| types.iter().zip(*ids).all(|(given, id)| given.fits(*id))) {
            return Ok(match (name, types) {
                ("filter", [items @ Type::Handles(_), _]) => *items,
                ("len", [_]) => Type::Int,
                _ => Type::Any,
            });
        }
        match language.catalogue.calls().find(|signature| signature.name == name && accepts(signature, types)) {
            Some(signature) => {
                self.check_arguments(signature, call, types);
                let gives = self.result(signature, types.first().copied().unwrap_or_default())?;
                Ok(match (name, types) {
                    ("pick", [items]) => items.item(),
                    ("pick", [items @ Type::Handles(_), _]) => *items,
                    _ => gives,
                })
            }
            // Rhai has built-in cases that its list of functions does not show, but none for a handle.
            None if !standard.is_empty() && !matches!(types.first(), Some(Type::Handle(_))) => Ok(Type::Any),
            None => Err(self.no_call(call, types)),
        }
    }

    fn check_comparison(&self, call: &FnCallExpr, a: Type, b: Type) -> Result<()> {
        let unlike = |a: Type, b: Type| {
            let error = |help| Error::usage(format!("cannot compare {} with {}", a.noun(), b.noun())).help(help);
            compare::objection([a, b]).map(error).map_or(Ok(()), Err)
        };
        if a != Type::Any && b != Type::Any {
            unlike(a, b)?;
        }
        let mut literals = call.args.iter().rev().map(|argument| self.literal(argument));
        let (right, left) = (literals.next().flatten(), literals.next().flatten());
        match (a, b, left, right) {
            (_, _, Some(left), Some(right)) if [Type::Array, Type::Map].contains(&a) => {
                compare::equal(&left, &right).map(drop)
            }
            (Type::Word(choices), Type::String, _, Some(word)) | (Type::String, Type::Word(choices), Some(word), _) => {
                choices.check(&word.to_string())
            }
            (Type::Handles(_), Type::Array, _, Some(items)) | (Type::Array, Type::Handles(_), Some(items), _) => {
                values::list(&items, |item| unlike(Type::Handle(None), values::type_of(item))).map(drop)
            }
            _ => Ok(()),
        }
    }

    fn functions(&self, name: &str) -> Vec<&'a ScriptFuncDef> {
        let named =
            |script: &'a Script| script.facts.functions.get(name).into_iter().flatten().map(|function| &**function);
        // A method that names its type is in reach of every script that imports it.
        let typed = self.all.iter().flat_map(named).filter(|function| function.this_type.is_some());
        self.visible
            .iter()
            .copied()
            .flat_map(named)
            .filter(|function| function.this_type.is_none())
            .chain(typed)
            .collect()
    }

    fn may_be_the_scripts_own(&self, call: &FnCallExpr, types: &[Type]) -> bool {
        let may_be_on_map = types.len() > call.args.len() && matches!(types[0], Type::Any | Type::Map);
        // In a method call the receiver is `this`, and no parameter.
        self.functions(&call.name).iter().any(|function| function.params.len() == call.args.len())
            || (may_be_on_map && self.all.iter().any(|script| script.facts.callable_keys.contains(&call.name)))
    }

    /// The binding's result type, or an error if the receiver's kind has no such member.
    fn result(&self, signature: &Signature, receiver: Type) -> Result<Type> {
        match (signature.applies(), receiver) {
            (Some(applies), Type::Handle(Some(kind)) | Type::Handles(Some(kind))) if !applies(kind) => {
                Err(self.language.catalogue.no_member(Some(kind), &signature.member()))
            }
            _ if let Some(choices) = Choices::of(signature.name) => Ok(Type::Word(choices)),
            _ => Ok(self.language.results.get(&reference::key(signature)).copied().unwrap_or(Type::Any)),
        }
    }

    fn no_call(&self, call: &FnCallExpr, types: &[Type]) -> Error {
        let (name, catalogue) = (call.name.as_str(), &self.language.catalogue);
        let receiver = types.first().copied().filter(|_| types.len() > call.args.len());
        let is_reader = |signature: &Signature| signature.name == name && matches!(signature.style, Style::Reader(_));
        let own_forms = self.functions(name).into_iter().map(form);
        let forms: Vec<String> = own_forms.chain(catalogue.forms(name)).collect();
        match receiver {
            Some(_) if catalogue.property(name).is_some() && !catalogue.calls().any(is_reader) => {
                errors::called_property(name)
            }
            Some(Type::Handles(_)) if catalogue.calls().any(is_reader) => on_array(&format!("{name}()")),
            Some(other) if !forms.is_empty() && !matches!(other, Type::Any | Type::Handle(_) | Type::Handles(_)) => {
                Error::usage(format!("{} has no `{name}()`", other.noun()))
                    .help(format!("call it as {}", forms.join(" or ")))
            }
            _ if !forms.is_empty() => {
                errors::wrong_arguments(name, &given(&types[types.len() - call.args.len()..]), &forms)
            }
            Some(Type::Handle(kind)) => catalogue.no_member(kind, &format!("{name}()")),
            _ => self.no_function(call, usize::from(receiver.is_some())),
        }
    }

    fn no_function(&self, call: &FnCallExpr, receivers: usize) -> Error {
        let (name, language) = (call.name.as_str(), self.language);
        if let Some(overloads) = language.standard.get(name) {
            let mut counts: Vec<usize> = overloads.iter().filter_map(|ids| ids.len().checked_sub(receivers)).collect();
            counts.order();
            counts.dedup();
            let counts: Vec<String> = counts.iter().map(usize::to_string).collect();
            let help =
                if counts.is_empty() { "it is no method".into() } else { format!("it takes {}", counts.join(" or ")) };
            return Error::usage(format!("{name} does not take {}", text::count(call.args.len(), "argument")))
                .help(help);
        }
        let error = Error::usage(format!("there is no function `{name}`"));
        let provides =
            |module: &Option<usize>| module.is_some_and(|index| self.all[index].facts.functions.contains_key(name));
        if let Some(alias) =
            self.script.modules.iter().filter(|(_, module)| provides(module)).map(|(alias, _)| alias).min()
        {
            return error.help(format!("did you mean `{alias}::{name}`?"));
        }
        if receivers == 0 && self.lookup(name).is_some() {
            return error.help(format!("to call a closure in a variable, write `{name}.call(…)`"));
        }
        let defined = self.visible.iter().flat_map(|script| script.facts.functions.keys()).map(|name| name.as_str());
        let mut known: Vec<&str> =
            defined.chain(language.standard.keys().map(String::as_str)).chain(KEYWORDS).collect();
        known.retain(|name| !is_closure(name));
        known.order();
        // Among equally close suggestions the last wins, so add kubedrill's functions last.
        known.extend(language.catalogue.calls().map(|signature| signature.name));
        error.help("`kubedrill reference` lists every function").suggest(name, known)
    }

    pub fn property(&mut self, receiver: Type, name: &str, position: Position) -> Type {
        let language = self.language;
        let getters = language.standard.get(&format!("get${name}"));
        let resolved = match (receiver, language.catalogue.property(name)) {
            _ if getters.is_some_and(|getters| getters.iter().any(|ids| receiver.fits(ids[0]))) => Ok(Type::Any),
            (Type::Handle(_), Some(signature)) => self.result(signature, receiver),
            (Type::Handle(kind), None) => Err(language.catalogue.no_member(kind, name)),
            (Type::Handles(_), Some(_)) => Err(on_array(name)),
            (Type::Handles(_), None) => {
                Err(Error::usage(format!("an array has no `{name}`")).suggest(name, ["len()", "is_empty()"]))
            }
            _ => Ok(Type::Any),
        };
        resolved.map_err(|error| self.report(error, position)).unwrap_or(Type::Any)
    }

    /// The module that `a::b::` leads to, unless that cannot be known.
    fn module(&self, namespace: &Namespace) -> Result<Option<&'a Script>> {
        let mut script = self.script;
        for (depth, alias) in namespace.path.iter().map(|part| &part.name).enumerate() {
            let from_outside = || alias == "global" || self.visible.iter().any(|file| file.modules.contains_key(alias));
            script = match script.modules.get(alias) {
                Some(Some(index)) if self.all[*index].ast.is_some() => &self.all[*index],
                Some(_) => return Ok(None),
                None if depth == 0 && from_outside() => return Ok(None),
                None => {
                    let mut known: Vec<&str> = script.modules.keys().map(|alias| alias.as_str()).collect();
                    known.order();
                    let error = Error::usage(format!("there is no module `{alias}`"));
                    return Err(error
                        .help(format!(r#"write `import "FILE" as {alias};` first"#))
                        .suggest(alias, known));
                }
            };
        }
        Ok(Some(script))
    }

    fn qualified(&self, call: &FnCallExpr) -> Result<Type> {
        let Some(module) = self.module(&call.namespace)? else { return Ok(Type::Any) };
        let functions = module.facts.functions.values().flatten();
        let mut public: Vec<_> =
            functions.filter(|function| function.access == FnAccess::Public && !is_closure(&function.name)).collect();
        public.order_by_key(|function| (&function.name, function.params.len()));
        let overloads = || public.iter().filter(|function| function.name == call.name);
        if overloads().any(|function| function.params.len() == call.args.len()) {
            return Ok(Type::Any);
        }
        let forms: Vec<String> = overloads().map(|function| form(function)).collect();
        Err(if forms.is_empty() {
            Error::usage(format!("{} has no public function `{}`", module.path.display(), call.name))
                .help("define it there, without `private`")
                .suggest(&call.name, public.iter().map(|function| function.name.as_str()))
        } else {
            errors::wrong_arguments(&call.name, &text::count(call.args.len(), "argument"), &forms)
        })
    }

    pub fn exported(&mut self, namespace: &Namespace, name: &str, position: Position) -> Type {
        let error = match self.module(namespace) {
            Ok(Some(module)) if !module.facts.exports.iter().any(|export| export == name) => {
                Error::usage(format!("{} does not export `{name}`", module.path.display()))
                    .help(format!("write `export const {name} = …;` there"))
                    .suggest(name, module.facts.exports.iter().map(|export| export.as_str()))
            }
            Ok(_) => return Type::Any,
            Err(error) => error,
        };
        self.report(error, position);
        Type::Any
    }
}

/// The arguments of a call, for a message.
fn given(types: &[Type]) -> String {
    let count = text::count(types.len(), "argument");
    if types.iter().all(|given| *given == Type::Any) {
        return count;
    }
    format!("{count} ({})", types.iter().map(|given| given.noun()).collect::<Vec<_>>().join(", "))
}
