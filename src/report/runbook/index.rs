//! The list of a folder's runbooks. It is made from the pages, so a run of only some scenarios keeps the others in it.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{INDEX_MARK, PAGE_MARK, markdown::Document};

pub const INDEX: &str = "README.md";
const UNSAFE_IN_LINKS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_');

/// The title and the first paragraph of the purpose, as the Markdown that they are.
fn summary(page: &str) -> Option<(&str, &str)> {
    let mut lines = page.strip_prefix(PAGE_MARK)?.lines().filter(|line| !line.is_empty());
    let title = lines.next()?.strip_prefix("# ")?;
    Some((title, lines.next().filter(|line| !line.starts_with("- ")).unwrap_or_default()))
}

/// `pages` has the text of each Markdown file by its path. Those that are no runbooks are left out.
pub fn index(pages: &BTreeMap<String, String>) -> String {
    let row = |(path, page): (&String, &String)| {
        let (title, purpose) = summary(page)?;
        Some(format!("\n| [{title}]({}) | {purpose} |", utf8_percent_encode(path, UNSAFE_IN_LINKS)))
    };
    let mut document = Document::default();
    document.add(format!("{INDEX_MARK}\n# Runbooks"));
    document
        .add("Each page was written from a rehearsal that passed. To follow one you need only kubectl and a shell.");
    document.add(format!("| runbook | about |\n|---|---|{}", pages.iter().filter_map(row).collect::<String>()));
    document.text()
}
