//! The leading `//!` lines of a scenario.

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Header {
    pub title: Option<String>,
    pub tags: Vec<String>,
}

/// The `//!` lines that a script starts with, less that mark.
pub(super) fn leading_lines(script: &str) -> impl Iterator<Item = &str> {
    script.trim_start().lines().map_while(|line| line.trim_start().strip_prefix("//!")).map(str::trim)
}

impl Header {
    pub fn parse(script: &str) -> Self {
        let mut header = Self::default();
        for line in leading_lines(script).filter(|line| !line.is_empty() && !line.starts_with("source:")) {
            match line.strip_prefix("tags:") {
                Some(tags) => {
                    header.tags.extend(tags.split([',', ' ', '\t']).filter(|tag| !tag.is_empty()).map(Into::into))
                }
                None => drop(header.title.get_or_insert_with(|| line.into())),
            }
        }
        header
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_leading_lines_count() {
        let header =
            Header::parse("\n//! A title\n//!\n//! More.\n//! tags: a, b c\n//! source: x\nlet a = 1;\n//! tags: d");
        assert_eq!(header, Header { title: Some("A title".into()), tags: ["a", "b", "c"].map(Into::into).into() });
    }
}
