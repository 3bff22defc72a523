//! The leading `//!` lines of a scenario.

use std::path::Path;

use crate::base::{Error, Location, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub title: Option<String>,
    pub tags: Vec<String>,
}

/// The comments and blank lines before the first line of code, such as a licence and the header.
fn preamble(script: &str) -> impl Iterator<Item = &str> {
    let mut in_block = false;
    script.lines().map(str::trim).take_while(move |line| {
        let is_block = in_block || line.starts_with("/*");
        in_block = is_block && !line.contains("*/");
        is_block || line.is_empty() || line.starts_with("//") || line.starts_with("#!")
    })
}

/// The `//!` lines of the preamble, less that mark. Any other line there counts as an empty one.
pub(super) fn leading_lines(script: &str) -> impl Iterator<Item = &str> {
    preamble(script).map(|line| line.strip_prefix("//!").unwrap_or_default().trim())
}

/// The tags on a line that lists some, however it is spelled: `tags: a, b`, `Tag: [a, "b"]`.
pub(super) fn tags_in(line: &str) -> Option<impl Iterator<Item = &str>> {
    let (key, list) = line.split_once([':', '='])?;
    let is_key = ["tags", "tag"].iter().any(|known| key.trim().eq_ignore_ascii_case(known));
    is_key.then(|| list.split([',', ' ', '\t', '[', ']', '"', '\'']).filter(|tag| !tag.is_empty()))
}

impl Header {
    /// Fails on misplaced tags, since the scenario would otherwise be silently left out of a `--tag` run.
    pub fn parse(path: &Path, script: &str) -> Result<Self> {
        let mut header = Self::default();
        for (index, line) in leading_lines(script).enumerate() {
            match tags_in(line).map(|tags| tags.map(String::from).collect::<Vec<_>>()) {
                Some(tags) if tags.is_empty() && leading_lines(script).nth(index + 1).is_some_and(is_list_item) => {
                    return Err(misplaced("the tags must all be on this line", path, script, index));
                }
                Some(tags) => header.tags.extend(tags),
                None if line.is_empty() || line.starts_with("source:") => {}
                None => drop(header.title.get_or_insert_with(|| line.into())),
            }
        }
        let length = preamble(script).count();
        let is_lost = |(index, line): &(usize, &str)| match line.trim().strip_prefix("//") {
            Some(comment) if comment.starts_with('!') => *index >= length && tags_in(&comment[1..]).is_some(),
            Some(comment) => *index < length && comment.trim_start_matches(['/', ' ']).starts_with("tags:"),
            None => false,
        };
        // If the header has valid tags, a misplaced tags line was probably commented out on purpose.
        match script.lines().enumerate().find(is_lost).filter(|_| header.tags.is_empty()) {
            Some((index, _)) => Err(misplaced("these tags would not count", path, script, index)),
            None => Ok(header),
        }
    }
}

fn is_list_item(line: &str) -> bool {
    line.starts_with("- ")
}

fn misplaced(message: &str, path: &Path, script: &str, index: usize) -> Error {
    Error::usage(message)
        .at(Location::new(&path.display().to_string(), script, index + 1, 1))
        .help("write `//! tags: a, b` before the first line of code")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(script: &str) -> Result<Header> {
        Header::parse("a.rhai".as_ref(), script)
    }

    #[test]
    fn only_the_leading_lines_count() {
        let header = parse("\n//! A title\n//!\n//! More.\n//! tags: a, b c\n//! source: x\nlet a = 1;\n//! tags: d");
        let expected = Header { title: Some("A title".into()), tags: ["a", "b", "c"].map(Into::into).into() };
        assert_eq!(header.unwrap(), expected);
    }

    #[test]
    fn tags_are_understood_or_refused_and_never_lost() {
        for script in [
            "// Copyright\n//! T\n//! tags: smoke",
            "/* A licence,\n   in two lines. */\n//! T\n//! tags: smoke",
            "//! T\n\n//! tags: smoke",
            "//! T\n//! tags: [\"smoke\"]",
            "//! T\n//! Tags : smoke",
            "//! T\n//!tag: smoke",
        ] {
            assert_eq!(parse(script).unwrap(), Header { title: Some("T".into()), tags: vec!["smoke".into()] });
        }
        for script in ["let a;\n//! tags: smoke", "//! T\n// tags: smoke", "//! T\n//! tags:\n//! - smoke"] {
            assert_eq!(parse(script).unwrap_err().locations[0].line, 2, "{script}");
        }
    }
}
