//! Replacing the node, pod and namespace names of one run with shell variables.

use std::collections::{BTreeSet, HashMap};

use super::{attachments::Attachments, markdown};
use crate::{
    base::text::shell_line,
    event::{
        procedure::{Procedure, name_runs},
        secrets::HIDDEN,
    },
    k8s::Target,
};

pub const NAMESPACE: &str = "NAMESPACE";
/// Where a command lacks a Secret's value. The shell refuses to run it until this has been replaced.
pub const UNFILLED: &str = "${SECRET_VALUE:?put it in here}";

/// Gives each gap on a page a variable of its own, since there is no telling which of them stand for the same value.
pub fn number_gaps(page: &str) -> String {
    let gap = |number| match number {
        1 => String::new(),
        2 => UNFILLED.into(),
        _ => UNFILLED.replace(':', &format!("_{}:", number - 1)),
    };
    page.split(UNFILLED).zip(1..).map(|(text, number)| gap(number) + text).collect()
}

/// The default replaces nothing.
#[derive(Clone, Default)]
pub struct Names<'a> {
    variables: HashMap<&'a str, &'a str>,
    paraphrases: HashMap<&'a str, &'a str>,
    namespace: &'a str,
    /// Present on a page, which has files beside it and a backup.
    pub attachments: Option<&'a Attachments>,
}

enum Piece<'a> {
    Text(&'a str),
    Variable(&'a str),
}

/// Whether kubedrill generated the namespace's name. A name that the user gave may also be that of other objects.
pub fn is_made_up(namespace: &str) -> bool {
    namespace.starts_with("drill-")
}

impl<'a> Names<'a> {
    pub fn of(procedure: &'a Procedure) -> Self {
        Self {
            variables: procedure.variables.iter().map(|variable| (&*variable.value, &*variable.name)).collect(),
            paraphrases: procedure.paraphrases.iter().map(|(name, words)| (&**name, &**words)).collect(),
            namespace: &procedure.setting.namespace,
            attachments: None,
        }
    }

    /// The same, with `variable` for the name `value`.
    pub fn with(&self, value: &'a str, variable: &'a str) -> Self {
        let mut names = self.clone();
        names.variables.insert(value, variable);
        names
    }

    /// Where the backup keeps this object, as a word for the shell.
    pub fn backup_file(&self, target: &Target) -> String {
        let name = self.plain(&target.relative_to(self.namespace)).replace('$', "").replace('/', "-");
        format!("\"$BACKUP\"/{}", shell_line(&[format!("{name}.yaml")]))
    }

    /// The text for a file, and the arguments with which sed puts the variables into it.
    pub fn template(&self, text: &str) -> (String, Vec<String>) {
        let variables = self
            .pieces(text)
            .into_iter()
            .filter_map(|piece| if let Piece::Variable(name) = piece { Some(name) } else { None });
        let arguments: BTreeSet<String> = variables.map(|name| format!(r#"-e "s/@@{name}@@/${name}/g""#)).collect();
        (self.map(text, str::to_owned, |name| format!("@@{name}@@")), arguments.into_iter().collect())
    }

    fn pieces<'b>(&'b self, text: &'b str) -> Vec<Piece<'b>> {
        let mut done = 0;
        let piece = |run: &'b str| {
            let before = &text[..done];
            done += run.len();
            let is_placed = || ["--namespace ", "namespaces/", "namespace/"].iter().any(|lead| before.ends_with(lead));
            match self.variables.get(run) {
                // A node may be called `control-plane`, which is also part of a label key.
                Some(name) if !before.ends_with("kubernetes.io/") => Piece::Variable(name),
                _ if run == self.namespace && (is_made_up(run) || is_placed()) => Piece::Variable(NAMESPACE),
                _ => Piece::Text(run),
            }
        };
        name_runs(text).map(piece).collect()
    }

    /// Whether it needs a variable other than the namespace.
    pub fn varies(&self, text: &str) -> bool {
        name_runs(text).any(|run| self.variables.contains_key(run))
    }

    /// The text with every variable replaced by the same marker, to match the same command for different nodes.
    pub fn outline(&self, text: &str) -> String {
        name_runs(text).map(|run| if self.variables.contains_key(run) { "\0" } else { run }).collect()
    }

    /// With `$NAME`, for reading.
    pub fn plain(&self, text: &str) -> String {
        self.map(text, |run| self.paraphrases.get(run).unwrap_or(&run).to_string(), |name| format!("${name}"))
    }

    fn map(&self, text: &str, literal: impl Fn(&str) -> String, variable: impl Fn(&str) -> String) -> String {
        let write = |piece| match piece {
            Piece::Text(run) => literal(run),
            Piece::Variable(name) => variable(name),
        };
        self.pieces(text).into_iter().map(write).collect()
    }

    /// As Markdown.
    pub fn prose(&self, text: &str) -> String {
        let escaped = |run: &str| markdown::escape(self.paraphrases.get(run).unwrap_or(&run));
        // The variable's name says what kind of thing it is.
        let text = self.map(text, escaped, |name| format!("`${name}`"));
        text.replace("node/`$NODE", "`$NODE").replace("pod/`$POD", "`$POD")
    }

    pub fn code(&self, text: &str) -> String {
        markdown::code(&self.plain(text))
    }

    /// A command in which each variable expands to one word, whatever quotes its name stood in.
    pub fn shell(&self, command: &str) -> String {
        let (mut line, mut quote, mut escaped) = (String::new(), None, false);
        let expand = |line: &mut String, quote: Option<char>, bare: &str, braced: &str| match quote {
            None => *line += &format!("\"{bare}\""),
            Some('"') => *line += braced,
            Some(_) => *line += &format!("'\"{bare}\"'"),
        };
        // An empty pair of quotes after a variable is only clutter.
        let mut reopened = false;
        // NUL is a safe marker for redacted values, since no shell argument can contain one.
        let command = command.replace(HIDDEN, "\0");
        for piece in self.pieces(&command) {
            match piece {
                Piece::Text("\0") => expand(&mut line, quote, UNFILLED, UNFILLED),
                Piece::Variable(name) => expand(&mut line, quote, &format!("${name}"), &format!("${{{name}}}")),
                Piece::Text("'") if reopened => (_, quote) = (line.pop(), None),
                Piece::Text(run) => {
                    for c in run.chars() {
                        match (c, quote) {
                            // Pasted into a terminal, a control character would act as a keystroke.
                            _ if c.is_control() && c != '\n' => {
                                let bytes: String = c.to_string().bytes().map(|byte| format!("\\{byte:03o}")).collect();
                                let printed = format!("$(printf '{bytes}')");
                                expand(&mut line, quote, &printed, &printed);
                                continue;
                            }
                            _ if std::mem::take(&mut escaped) => {}
                            ('\\', None | Some('"')) => escaped = true,
                            ('\'' | '"', None) => quote = Some(c),
                            (_, Some(open)) if c == open => quote = None,
                            _ => {}
                        }
                        line.push(c);
                    }
                }
            }
            reopened = matches!(piece, Piece::Variable(_) | Piece::Text("\0")) && quote == Some('\'');
        }
        line.strip_prefix("kubectl --namespace ").map_or(line.clone(), |rest| format!("kubectl -n {rest}"))
    }

    /// `command`, which is for the shell already, reading `text`.
    pub fn heredoc(&self, command: &str, text: &str) -> String {
        let mut end = String::from("EOF");
        while text.lines().any(|line| line == end) {
            end.push('_');
        }
        let text = text.trim_end_matches('\n');
        if self.pieces(text).iter().all(|piece| matches!(piece, Piece::Text(_))) {
            return format!("{command} <<'{end}'\n{text}\n{end}");
        }
        let literal = |run: &str| if ["\\", "$", "`"].contains(&run) { format!("\\{run}") } else { run.into() };
        format!("{command} <<{end}\n{}\n{end}", self.map(text, literal, |name| format!("${{{name}}}")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(namespace: &str) -> Names<'_> {
        Names { variables: [("worker-1", "NODE_1")].into(), namespace, ..Names::default() }
    }

    #[cfg(unix)]
    fn printed(script: &str) -> String {
        let output = std::process::Command::new("sh").args(["-c", script]).env("NODE_1", "a *b").output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    }

    #[test]
    #[cfg(unix)]
    fn a_shell_expands_the_variables_and_nothing_else() {
        let words =
            ["worker-1", "{\"a\":\"worker-1\"}", "it's worker-1 \\ $(x) `y`", "$ worker-1", "worker-10\r\u{1b}\t\n"];
        let expected: String = words.iter().map(|word| format!("[{}]", word.replace("worker-1", "a *b"))).collect();
        let command = names("").shell(&format!("printf '[%s]' {}", shell_line(&words)));
        assert_eq!(printed(&command), expected.replace("a *b0", "worker-10"), "{command}");
        assert!(!command.contains(['\r', '\u{1b}']));
        for text in ["EOF\n$(x) `y` \\", "EOF\n$(x) `y` \\ worker-1"] {
            assert_eq!(printed(&names("").heredoc("cat", text)), text.replace("worker-1", "a *b") + "\n");
        }
    }

    #[test]
    fn a_given_namespace_is_replaced_only_where_it_is_one() {
        let command = names("shop").shell("kubectl --namespace shop label deployment/shop team=shop");
        assert_eq!(command, r#"kubectl -n "$NAMESPACE" label deployment/shop team=shop"#);
    }
}
