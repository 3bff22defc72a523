//! The reference as a Markdown page.

use super::{Entry, Section, matched, owners, parameters, receiver, sections};
use crate::{
    base::Result,
    script::{
        bindings,
        catalogue::{Catalogue, Signature},
        types::Type,
    },
};

const INTRODUCTION: &str = "\
# Script reference

<!-- Generated from src/action and src/script: `kubedrill reference > docs/reference.md` -->

Every function and property. [Scripts](scripts.md) has what they share: handles, durations, conditions and the rollback.

In a signature, `Node` is a handle of that kind, `[Node]` an array of them, `FnPtr` a closure, and `?` any value. A
`Duration` is a string such as `\"1h30m\"`, or a number of seconds. Each example continues from that of
[`cluster()`](#cluster).

| topic | |
|---|---|";

pub fn render() -> Result<String> {
    let catalogue = bindings::all().catalogue;
    let sections = matched(sections()?, &catalogue)?;
    let rows: Vec<String> = sections.iter().map(|section| index_row(section, &catalogue)).collect();
    let mut blocks = vec![format!("{INTRODUCTION}\n{}", rows.join("\n"))];
    for section in &sections {
        blocks.push(format!("## {}", section.title));
        blocks.extend(section.entries.iter().map(|entry| describe(entry, &entry.signatures(&catalogue))));
    }
    Ok(blocks.join("\n\n"))
}

fn prefix(signature: &Signature) -> String {
    receiver(signature).map(|name| name + ".").unwrap_or_default()
}

fn heading(signature: &Signature) -> String {
    format!("{}{}", prefix(signature), signature.member())
}

fn index_row(section: &Section, catalogue: &Catalogue) -> String {
    let link = |entry: &Entry| {
        let signature = entry.signatures(catalogue)[0];
        format!("[`{}`](#{})", signature.member(), heading(signature).replace(['.', '(', ')'], ""))
    };
    format!("| {} | {} |", section.title, section.entries.iter().map(link).collect::<Vec<_>>().join(", "))
}

fn describe(entry: &Entry, signatures: &[&Signature]) -> String {
    let gives = if entry.gives == Type::Unit { String::new() } else { format!(" -> {}", entry.gives) };
    let form = |signature: &&Signature| {
        let list = format!("({})", parameters(signature).collect::<Vec<_>>().join(", "));
        format!(
            "- `{}{}{}{gives}`",
            prefix(signature),
            signature.name,
            if signature.is_property() { "" } else { &list }
        )
    };
    let forms: Vec<String> = signatures.iter().map(form).collect();
    let owners = owners(signatures[0]).map(|sentence| sentence + "\n").unwrap_or_default();
    let (text, example) = (entry.text.trim_end(), entry.example.trim_end());
    format!("### {}\n\n{}\n\n{owners}{text}\n\n```rhai\n{example}\n```", heading(signatures[0]), forms.join("\n"))
}
