//! Rhai's own errors, reworded with what to do next.

use std::path::Path;

use rhai::{EvalAltResult, LexError, ParseError, ParseErrorType, Position};

use super::{catalogue::Catalogue, engine::DEEPEST_CALLS, values};
use crate::base::Error;

pub fn from_syntax(error: &ParseError) -> Error {
    let word = match error.err_type() {
        ParseErrorType::Reserved(word) | ParseErrorType::BadInput(LexError::ImproperSymbol(word, _)) => word,
        _ => "",
    };
    match word {
        "try" => Error::usage("`try` is disabled, so that no failure can be swallowed")
            .help("expect a failure with assert_fails(|| …)"),
        "eval" => Error::usage("`eval` is disabled"),
        "null" | "nil" => Error::usage(format!("there is no `{word}`")).help("an absent value is `()`"),
        _ if matches!(error.err_type(), ParseErrorType::Reserved(_)) => {
            Error::usage(format!("syntax error: {}", error.err_type()))
                .help(format!("choose another name, or as a map key quote it: [\"{word}\"]"))
        }
        _ => Error::usage(format!("syntax error: {}", error.err_type())),
    }
}

/// The error under the wrappers of calls and imports, with the innermost place that is known.
pub fn innermost<'a>(error: &'a EvalAltResult, source: &'a str) -> (&'a EvalAltResult, &'a str, Position) {
    let (inner, inner_source) = match error {
        EvalAltResult::ErrorInFunctionCall(_, callee_source, inner, _) if !callee_source.is_empty() => {
            (inner, callee_source.as_str())
        }
        EvalAltResult::ErrorInFunctionCall(_, _, inner, _) | EvalAltResult::ErrorInModule(_, inner, _) => {
            (inner, source)
        }
        _ => return (error, source, error.position()),
    };
    match innermost(inner, inner_source) {
        (cause, _, Position::NONE) => (cause, source, error.position()),
        found => found,
    }
}

pub fn from_runtime(cause: &EvalAltResult, catalogue: &Catalogue) -> Error {
    match cause {
        EvalAltResult::ErrorFunctionNotFound(signature, _) => no_function(signature, catalogue),
        EvalAltResult::ErrorRuntime(thrown, _) => {
            Error::refused(thrown.clone().into_string().unwrap_or_else(|_| values::show(thrown)))
        }
        EvalAltResult::ErrorVariableNotFound(name, _) => no_variable(name),
        EvalAltResult::ErrorPropertyNotFound(key, _) => Error::usage(format!("the map has no key `{key}`"))
            .help(format!("check the spelling; if it may be absent, use .get({key:?})")),
        EvalAltResult::ErrorStackOverflow(_) => {
            Error::usage(format!("calls nest deeper than the limit of {DEEPEST_CALLS}"))
        }
        EvalAltResult::ErrorDataTooLarge(what, _) => {
            Error::usage(format!("a value is past a limit: {}", what.to_lowercase()))
                .help("a string may have 64 MiB, and an array or a map 1,000,000 items")
        }
        EvalAltResult::ErrorDotExpr(message, _) => no_property(message),
        other => {
            let message = other.to_string();
            Error::usage(message.strip_suffix(&format!(" ({})", other.position())).unwrap_or(&message))
        }
    }
}

pub fn or_help(error: Error, help: &str) -> Error {
    if error.help.is_some() { error } else { error.help(help) }
}

pub fn no_variable(name: &str) -> Error {
    Error::usage(format!("there is no variable `{name}`"))
        .help("declare it with `let`; a `fn` sees only its own parameters")
}

pub fn read_only(property: &str) -> Error {
    Error::usage(format!("`{property}` cannot be assigned to"))
        .help("change the cluster with calls such as scale(), label() and patch()")
}

pub fn called_property(name: &str) -> Error {
    Error::usage(format!("`{name}` is a property")).help("leave out the parentheses")
}

/// `given` describes the arguments, and `forms` are the ways to call it.
pub fn wrong_arguments(name: &str, given: &str, forms: &[String]) -> Error {
    Error::usage(format!("{name} does not take {given}")).help(format!("call it as {}", forms.join(" or ")))
}

pub fn import_cycle(file: &Path) -> Error {
    Error::usage(format!("{} imports itself", file.display()))
}

/// Rhai's message reads `Unknown property 'x' - a getter is not registered for type 'y'`.
fn no_property(message: &str) -> Error {
    match message.split('\'').collect::<Vec<_>>()[..] {
        [_, name, middle, ..] if middle.contains("setter") => read_only(name),
        [_, name, _, "()", _] => Error::usage(format!("cannot read `{name}` of (), which means absent"))
            .help(format!("write `?.{name}` if it may be absent")),
        [_, name, _, type_name, _] => Error::usage(format!("a value of type {type_name} has no property `{name}`")),
        _ => Error::usage(message),
    }
}

/// `signature` reads `name (type, type)`.
fn no_function(signature: &str, catalogue: &Catalogue) -> Error {
    let signature =
        signature.replace("&str | ImmutableString | String", "string").replace("i64", "int").replace("f64", "float");
    let (name, types) = signature.split_once(' ').unwrap_or((&signature, "()"));
    let forms = catalogue.forms(name);
    if !forms.is_empty() {
        wrong_arguments(name, types, &forms)
    } else if catalogue.property(name).is_some() {
        called_property(name)
    } else if name.starts_with(char::is_alphabetic) {
        Error::usage(format!("there is no function {name}{types}"))
            .suggest(name, catalogue.calls().map(|signature| signature.name))
    } else {
        Error::usage(format!("`{name}` does not work on {types}"))
    }
}
