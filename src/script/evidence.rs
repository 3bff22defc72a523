//! What a check read and how the script spells it, from which a runbook's verifications are made.

use rhai::{Dynamic, Position};
use serde_json::Value;

use super::values;
use crate::{
    base::text::shorten,
    drill::{Evidence, Handle, Reading},
    k8s::Kind,
};

/// A loop that reads without ever checking must not fill the memory.
const MOST_READS: usize = 20_000;
const LONGEST_CRITERION: usize = 400;

pub enum Seen {
    Member(Handle, String),
    List(Kind, String),
}

/// The reads since the last check, oldest first, each with its value and its line.
#[derive(Default)]
pub struct Reads(Vec<(Seen, Dynamic, usize)>);

impl Reads {
    pub fn add(&mut self, seen: Seen, value: &Dynamic, line: usize) {
        if self.0.len() == MOST_READS {
            self.0.clear();
        }
        self.0.push((seen, value.clone(), line));
    }

    /// Builds evidence from the reads on `from_line` and after.
    pub fn into_evidence(self, from_line: usize, criterion: String) -> Evidence {
        let reading = |(seen, value, _): (Seen, Dynamic, usize)| {
            let value = values::to_json_with(&value, &|handle| Ok(handle.name().into())).unwrap_or(Value::Null);
            match seen {
                Seen::Member(handle, member) => Reading::Member { handle, member, value },
                Seen::List(kind, selector) => Reading::List { kind, selector, names: value },
            }
        };
        Evidence {
            criterion,
            readings: self.0.into_iter().filter(|(.., line)| *line >= from_line).map(reading).collect(),
        }
    }
}

/// The call that starts at `position`, on one line and without its comments.
fn call_at(script: &str, position: Position) -> String {
    let lines = script.split_inclusive('\n').skip(position.line().unwrap_or(1) - 1);
    let mut rest = lines.flat_map(str::chars).skip(position.position().unwrap_or(1) - 1).peekable();
    let (mut call, mut depth, mut quote) = (String::new(), 0, None);
    while let Some(c) = rest.next() {
        match (c, quote) {
            ('\\', Some(_)) => {
                call.extend([Some(c), rest.next()].into_iter().flatten());
                continue;
            }
            (_, Some(open)) => quote = (c != open).then_some(open),
            ('"' | '`' | '\'', None) => quote = Some(c),
            ('/', None) if rest.peek() == Some(&'/') => {
                while rest.next_if(|c| *c != '\n').is_some() {}
                continue;
            }
            ('(', None) => depth += 1,
            (')', None) if depth <= 1 => {
                call.push(c);
                break;
            }
            (')', None) => depth -= 1,
            _ => {}
        }
        call.push(c);
    }
    call.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The text of a check: the whole call for an assertion, or the body for a call that takes a closure.
pub fn criterion(script: &str, position: Position) -> String {
    let call = call_at(script, position);
    let body =
        call.split_once(", ||").filter(|_| !call.starts_with("assert")).and_then(|(_, body)| body.strip_suffix(')'));
    shorten(body.unwrap_or(&call).trim(), LONGEST_CRITERION)
}

/// The paragraphs of the leading `//!` lines, after the title. Each `source:` is one too.
pub fn purpose(script: &str) -> Vec<String> {
    let lines = super::header::leading_lines(script);
    let (sources, prose): (Vec<&str>, Vec<&str>) =
        lines.filter(|line| super::header::tags_in(line).is_none()).partition(|line| line.starts_with("source:"));
    let prose: Vec<&str> = prose.into_iter().skip_while(|line| line.is_empty()).skip(1).collect();
    let paragraphs = prose.split(|line| line.is_empty()).filter(|lines| !lines.is_empty()).map(|lines| lines.join(" "));
    paragraphs.chain(sources.iter().map(|line| line.replacen("source", "Source", 1))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_criterion_ends_with_its_call() {
        let script = "let é = 1; assert_eq(a.get(\")\"), 1); x();\neventually(\"1m\", || a.ready // why (\n  && f(b));";
        assert_eq!(criterion(script, Position::new(1, 12)), "assert_eq(a.get(\")\"), 1)");
        assert_eq!(criterion(script, Position::new(2, 1)), "a.ready && f(b)");
    }

    #[test]
    fn the_purpose_leaves_out_the_title_and_the_tags() {
        let script = "//! Title\n//! One\n//! two.\n//! source: x\n//!\n//! Three.\n//! tags: a\nlet a;\n//! No.";
        assert_eq!(purpose(script), ["One two.", "Three.", "Source: x"]);
    }
}
