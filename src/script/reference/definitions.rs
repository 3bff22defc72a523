//! The reference as definition files for Rhai's language server.

use super::{Entry, matched, owners, parameters, receiver, sections};
use crate::{
    base::Result,
    script::{bindings, catalogue::Signature},
};

/// kubedrill's own functions and properties.
pub fn of_bindings() -> Result<String> {
    let catalogue = bindings::all().catalogue;
    let mut blocks = vec!["module static;\n".to_owned()];
    for entry in matched(sections()?, &catalogue)?.iter().flat_map(|section| &section.entries) {
        blocks.extend(entry.signatures(&catalogue).into_iter().map(|signature| define(entry, signature)));
    }
    Ok(blocks.join("\n"))
}

/// Rhai's operators and standard library.
pub fn of_rhai() -> String {
    rhai::Engine::new().definitions().single_file()
}

fn define(entry: &Entry, signature: &Signature) -> String {
    let owners = owners(signature).map(|sentence| format!("{sentence}\n\n")).unwrap_or_default();
    let text = format!("{}\n\n{owners}```rhai\n{}\n```", entry.text.trim_end(), entry.example.trim_end());
    let comment: String = text.lines().map(|line| format!("/// {line}").trim_end().to_owned() + "\n").collect();
    let receiver = receiver(signature).map(|name| format!("{name}: Handle"));
    let list: Vec<String> = receiver.into_iter().chain(parameters(signature)).collect();
    let getter = if signature.is_property() { "get " } else { "" };
    format!("{comment}fn {getter}{}({}) -> {};\n", signature.name, list.join(", "), entry.gives.name())
}
