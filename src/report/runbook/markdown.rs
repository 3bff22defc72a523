//! Writing Markdown, with untrusted text escaped.

use crate::{base::text::ticks, report::printable};

/// On one line, with no character left that Markdown or HTML would act on.
pub fn escape(text: &str) -> String {
    let special = |c: char| if "\\`*_[]<>&|~#$".contains(c) { format!("\\{c}") } else { c.to_string() };
    printable(&text.replace(['\n', '\r', '\t'], " ")).chars().map(special).collect()
}

/// For escaped text at the start of a block, where it could also begin a list, a rule or indented code.
pub fn opening(text: &str) -> String {
    let text = text.trim();
    let (digits, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let marks: &[char] = if digits.is_empty() { &['-', '+', '='] } else { &['.', ')'] };
    if rest.starts_with(marks) { format!("{digits}\\{rest}") } else { text.into() }
}

pub fn code(text: &str) -> String {
    let text = printable(&text.replace('\n', " "));
    let (ticks, pad) = (ticks(&text, 1), if text.is_empty() || text.contains('`') { " " } else { "" });
    format!("{ticks}{pad}{text}{pad}{ticks}")
}

/// Blocks, with a blank line between them.
#[derive(Default)]
pub struct Document(Vec<String>);

impl Document {
    /// `text` is Markdown already.
    pub fn add(&mut self, text: impl Into<String>) {
        self.0.extend(Some(text.into()).filter(|text| !text.is_empty()));
    }

    pub fn list(&mut self, marker: &str, items: impl IntoIterator<Item = String>) {
        self.add(items.into_iter().map(|item| format!("{marker} {}", opening(&item))).collect::<Vec<_>>().join("\n"));
    }

    pub fn block(&mut self, language: &str, lines: &[String]) {
        let text = lines.join("\n");
        let fence = ticks(&text, 3);
        self.0.extend((!lines.is_empty()).then(|| format!("{fence}{language}\n{text}\n{fence}")));
    }

    /// A paragraph, and the commands that it leads to.
    pub fn shell(&mut self, lead: impl Into<String>, commands: &[String]) {
        if !commands.is_empty() {
            self.add(lead);
            self.block("sh", commands);
        }
    }

    /// Folded away until the reader asks for it.
    pub fn aside(&mut self, summary: &str, inner: Self) {
        if !inner.is_empty() {
            self.add(format!("<details>\n<summary>{summary}</summary>"));
            self.append(inner);
            self.add("</details>");
        }
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn text(&self) -> String {
        self.0.join("\n\n") + "\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_cannot_become_markup() {
        assert_eq!(escape("<b>*a*\n# [x](y) `z`\u{1b}"), r"\<b\>\*a\* \# \[x\](y) \`z\`\\u{1b}");
        assert_eq!(["    - a", "1. b", "3 pods", "==="].map(opening), [r"\- a", r"1\. b", "3 pods", r"\==="]);
    }

    #[test]
    fn code_cannot_end_its_fence() {
        assert_eq!(code("a``b"), "``` a``b ```");
        let mut document = Document::default();
        document.block("sh", &["echo '\n```\n'".into()]);
        assert_eq!(document.text(), "````sh\necho '\n```\n'\n````\n");
    }
}
