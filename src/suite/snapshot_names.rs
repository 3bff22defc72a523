//! The names that a script can give to `snapshot`, found without running it: no one run takes every branch.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use rhai::{Engine, Token};

use crate::script;

/// Every name in the script and its modules. The error says why they cannot all be known.
pub fn of(script: &Path) -> Result<Vec<String>, String> {
    let (mut names, mut seen, mut unread) = (vec![], HashSet::new(), vec![script.to_owned()]);
    while let Some(file) = unread.pop() {
        // Imports start from the folder that a file was reached through, wherever a link leads.
        let folder = crate::base::files::folder_of(&file).canonicalize().ok();
        if seen.insert((folder, file.file_name().map(PathBuf::from))) {
            let text = script::read(&file).map_err(|error| error.message)?;
            let (found, imports) = scan(&text).map_err(|doubt| format!("{} {doubt}", file.display()))?;
            names.extend(found);
            unread.extend(imports.iter().map(|import| script::module_file(&file, import)));
        }
    }
    Ok(names)
}

/// The snapshots' names and the imports.
fn scan(text: &str) -> Result<(Vec<String>, Vec<String>), &'static str> {
    use Token::*;
    let tokens = tokens(text).ok_or("has a syntax error")?;
    let (mut names, mut imports) = (vec![], vec![]);
    for at in 0..tokens.len() {
        // In a method call, the snapshot's name is the receiver rather than the first argument.
        let is_method = matches!(tokens[..at], [.., Period | Elvis]);
        match &tokens[at..] {
            [Identifier(word), LeftParen, StringConstant(name), Comma | RightParen, ..]
                if **word == "snapshot" && !is_method =>
            {
                names.push(name.to_string());
            }
            [Identifier(word), ..] if **word == "snapshot" => return Err("computes a snapshot's name"),
            [StringConstant(word), ..] if **word == "snapshot" => return Err("may call snapshot() by name"),
            [Reserved(word) | Identifier(word), ..] if **word == "Fn" => return Err("may call snapshot() by name"),
            [Import, StringConstant(path), As | SemiColon, ..] => imports.push(path.to_string()),
            [Import, ..] => return Err("computes a module's name"),
            _ => {}
        }
    }
    Ok((names, imports))
}

/// Tokens are used and not the syntax tree, whose walker leaves out some kinds of node.
fn tokens(text: &str) -> Option<Vec<Token>> {
    let (engine, inputs) = (Engine::new_raw(), [text]);
    let (stream, control) = engine.lex(&inputs);
    // For each open brace, whether it is that of a `${`: the lexer must be told when text resumes.
    let (mut tokens, mut braces) = (vec![], vec![]);
    for (token, _) in stream {
        match token {
            Token::EOF => break,
            Token::LexError(_) => return None,
            Token::LeftBrace | Token::MapStart => {
                braces.push(matches!(tokens.last(), Some(Token::InterpolatedString(_))));
            }
            Token::RightBrace => control.borrow_mut().is_within_text = braces.pop()?,
            _ => {}
        }
        tokens.push(token);
    }
    braces.is_empty().then_some(tokens)
}

#[cfg(test)]
mod tests {
    use super::scan;

    #[test]
    fn literal_names_are_found_wherever_they_stand() {
        let script = r#"
            import "_shared" as shared;
            // snapshot("in a comment");
            step("take a snapshot(x)", || { if false { snapshot("a"); } });
            fn later() { snapshot ( /* why */ "b\x21", #{ key: `}${1}"` }) }
            print(`${ [1].map(|n| #{ n: snapshot(`c`, n) }) } snapshot("text") ${2}`);"#;
        assert_eq!(scan(script), Ok((["a", "b!", "c"].map(Into::into).into(), vec!["_shared".into()])));
    }

    #[test]
    fn any_other_use_is_a_doubt() {
        for script in [
            "snapshot(name)",
            r#"snapshot("a" + b)"#,
            "snapshot(`a${b}`)",
            r#""a".snapshot("value")"#,
            r#"Fn("snap" + "shot").call("a")"#,
            r#"["a"].map("snapshot")"#,
            r#"import "_" + b as c;"#,
            r#"print("unfinished"#,
            "print(`${",
        ] {
            assert!(scan(script).is_err(), "{script}");
        }
    }
}
