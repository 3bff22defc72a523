//! What the bindings are called and what they take: the source of suggestions, `check` and the reference.

use super::arguments::Parameter;
use crate::{action::Applies, base::Error, k8s::Kind};

#[derive(Clone, Copy)]
pub enum Style {
    Function,
    Property(Applies),
    /// A method of one handle.
    Reader(Applies),
    /// A method of a handle, or of an array of handles.
    Action(Applies),
}

/// One overload of a binding.
pub struct Signature {
    pub name: &'static str,
    pub style: Style,
    /// Without the handle that a member is called on.
    pub parameters: Vec<Parameter>,
}

impl Signature {
    pub fn applies(&self) -> Option<Applies> {
        match self.style {
            Style::Function => None,
            Style::Property(applies) | Style::Reader(applies) | Style::Action(applies) => Some(applies),
        }
    }

    pub fn is_property(&self) -> bool {
        matches!(self.style, Style::Property(_))
    }

    /// The name, with `()` unless it is a property.
    pub fn member(&self) -> String {
        format!("{}{}", self.name, if self.is_property() { "" } else { "()" })
    }
}

#[derive(Default)]
pub struct Catalogue {
    pub signatures: Vec<Signature>,
}

impl Catalogue {
    /// The overloads of functions and methods.
    pub fn calls(&self) -> impl Iterator<Item = &Signature> {
        self.signatures.iter().filter(|signature| !signature.is_property())
    }

    pub fn property(&self, name: &str) -> Option<&Signature> {
        self.signatures.iter().find(|signature| signature.is_property() && signature.name == name)
    }

    /// The forms of a function or method, as a script would write them.
    pub fn forms(&self, name: &str) -> Vec<String> {
        let form = |signature: &Signature| {
            let parameters: Vec<&str> = signature.parameters.iter().map(|parameter| parameter.name).collect();
            format!("{}{name}({})", if signature.applies().is_some() { "handle." } else { "" }, parameters.join(", "))
        };
        self.calls().filter(|signature| signature.name == name).map(form).collect()
    }

    /// The error for a property or method that a handle does not have. Its kind may be unknown.
    pub fn no_member(&self, kind: Option<&Kind>, member: &str) -> Error {
        let members =
            || self.signatures.iter().filter_map(|signature| Some((signature.member(), signature.applies()?)));
        let mut available: Vec<String> =
            members().filter(|(_, applies)| kind.is_none_or(applies)).map(|(name, _)| name).collect();
        available.dedup();
        let error = Error::usage(format!("a {} has no `{member}`", kind.map_or("handle".into(), Kind::to_string)));
        // If the member exists on another kind it is not a typo, so list this kind's members instead of suggesting one.
        if members().any(|(name, _)| name == member) {
            error.help(format!("it has: {}", available.join(", ")))
        } else {
            error.suggest(member, available.iter().map(String::as_str))
        }
    }
}
