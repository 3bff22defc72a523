//! A script's text in pieces. Unlike Rhai's lexer, this keeps every character and gets past mistakes.

const KEYWORDS: [&str; 20] = [
    "as", "break", "const", "continue", "do", "else", "false", "fn", "for", "if", "import", "in", "let", "loop",
    "return", "switch", "throw", "true", "until", "while",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Class {
    Comment,
    Literal,
    Number,
    Keyword,
    Name,
    Space,
    Sign,
}

pub type Token<'a> = (Class, &'a str);

pub fn split(mut script: &str) -> Vec<Token<'_>> {
    let mut tokens = vec![];
    while let Some(first) = script.chars().next() {
        let (class, length) = measure(script, first);
        let (text, rest) = script.split_at(length);
        tokens.push((if KEYWORDS.contains(&text) { Class::Keyword } else { class }, text));
        script = rest;
    }
    tokens
}

fn measure(text: &str, first: char) -> (Class, usize) {
    let run = |belongs: fn(char) -> bool| text.find(|c| !belongs(c)).unwrap_or(text.len());
    let between = |open: &str, close: &str| {
        text[open.len()..].find(close).map_or(text.len(), |inside| open.len() + inside + close.len())
    };
    match first {
        '/' if text.starts_with("//") => (Class::Comment, run(|c| c != '\n')),
        '/' if text.starts_with("/*") => (Class::Comment, between("/*", "*/")),
        '#' if text.starts_with("#\"") => (Class::Literal, between("#\"", "\"#")),
        '`' => (Class::Literal, between("`", "`")),
        '"' | '\'' => (Class::Literal, quoted(text, first)),
        '0'..='9' => (Class::Number, run(|c| c.is_ascii_alphanumeric() || c == '_')),
        _ if first.is_alphabetic() || first == '_' => (Class::Name, run(|c| c.is_alphanumeric() || c == '_')),
        _ if first.is_whitespace() => (Class::Space, run(char::is_whitespace)),
        _ => (Class::Sign, first.len_utf8()),
    }
}

/// A literal that is never closed ends with its line.
fn quoted(text: &str, quote: char) -> usize {
    let mut rest = text.char_indices().skip(1);
    while let Some((at, c)) = rest.next() {
        match c {
            '\\' => drop(rest.next()),
            '\n' => return at,
            _ if c == quote => return at + 1,
            _ => {}
        }
    }
    text.len()
}

/// What a literal stands for, as far as that can be told without running the script.
pub fn unquoted(literal: &str) -> String {
    let bare = || literal.trim_matches('#').trim_matches(['"', '`', '\'']).to_owned();
    serde_json::from_str(literal).unwrap_or_else(|_| bare())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_character_is_kept_even_in_a_broken_script() {
        let script = "let é = \"a\\\"//b\"; // c \"\n`x\ny` #\"r\"s\"# \"open\n12 /* never closed";
        let tokens = split(script);
        assert_eq!(tokens.iter().map(|(_, text)| *text).collect::<String>(), script);
        let of = |wanted| tokens.iter().filter(move |(class, _)| *class == wanted).map(|(_, text)| *text);
        assert_eq!(of(Class::Literal).map(unquoted).collect::<Vec<_>>(), ["a\"//b", "x\ny", "r\"s", "open"]);
        assert_eq!(of(Class::Comment).collect::<Vec<_>>(), ["// c \"", "/* never closed"]);
    }
}
