//! The secret values written in a script. Reports show all its lines, even those that a run never reached.

use std::collections::HashMap;

use super::Secrets;
use crate::base::tokens::{self, Class, Token, unquoted};

/// How far to look for the end of a map, whose braces may not match.
const MOST_TOKENS: usize = 2000;

/// The variables that are set to a literal.
struct Constants<'a>(HashMap<&'a str, String>);

impl Constants<'_> {
    /// The text that a token stands for, with constants filled in.
    fn value_of(&self, token: &Token) -> Option<String> {
        let (Class::Literal, literal) = token else { return self.0.get(token.1).cloned() };
        let text = unquoted(literal);
        let mut parts = text.split("${");
        let start = parts.next()?.to_owned();
        Some(parts.fold(start, |done, part| match part.split_once('}') {
            Some((name, rest)) => format!("{done}{}{rest}", self.0.get(name).map_or("", String::as_str)),
            None => format!("{done}${{{part}"),
        }))
    }
}

/// The number of tokens before the brace that `leaves` the current map.
fn extent<'a>(tokens: impl Iterator<Item = &'a Token<'a>>, enters: &str, leaves: &str) -> usize {
    let mut depth = 1;
    let inside = |(_, text): &&Token| {
        depth += i32::from(*text == enters) - i32::from(*text == leaves);
        depth > 0
    };
    tokens.take(MOST_TOKENS).take_while(inside).count()
}

/// Whether the map around the token at `index` says that it is something other than a Secret.
fn is_in_another_kind(tokens: &[Token], index: usize) -> bool {
    let start = index - extent(tokens[..index].iter().rev(), "}", "{");
    let end = index + extent(tokens[index..].iter(), "{", "}");
    tokens[start..end].windows(3).any(|entry| {
        matches!(entry, [(_, key), (_, ":"), (Class::Literal, kind)] if unquoted(key) == "kind" && unquoted(kind) != "Secret")
    })
}

impl Secrets {
    pub fn learn_from_script(&mut self, script: &str) {
        let mut tokens = tokens::split(script);
        tokens.retain(|(class, _)| !matches!(class, Class::Space | Class::Comment));
        let constants = tokens.windows(4).filter_map(|statement| match statement {
            [(_, "let" | "const"), (_, name), (_, "="), (Class::Literal, value)] => Some((*name, unquoted(value))),
            _ => None,
        });
        let constants = Constants(constants.collect());
        // Any run of literals may be a command, and any one of them a manifest.
        for run in tokens.split(|(_, text)| ["[", "]", ";"].contains(text)) {
            self.learn_from_command(&run.iter().filter_map(|token| constants.value_of(token)).collect::<Vec<_>>());
        }
        let names_the_kind = script.to_lowercase().contains("\"secret\"");
        for (index, opening) in tokens.windows(4).enumerate() {
            let [(_, key), (_, ":"), (_, "#"), (_, "{")] = opening else { continue };
            let key = unquoted(key);
            if key == "stringData" || (key == "data" && names_the_kind && !is_in_another_kind(&tokens, index)) {
                let rest = &tokens[index + opening.len()..];
                self.learn_from_entries(&rest[..extent(rest.iter(), "{", "}")], &constants);
            }
        }
    }

    fn learn_from_entries(&mut self, entries: &[Token], constants: &Constants) {
        for pair in entries.windows(2).filter(|pair| pair[0].1 == ":") {
            if let Some(value) = constants.value_of(&pair[1]) {
                self.learn_either(&value);
            }
            // Also redact the literal as written in the script, with its escape sequences.
            if let (Class::Literal, literal) = pair[1]
                && literal.contains('\\')
            {
                self.0.insert(literal.into());
            }
        }
    }
}
