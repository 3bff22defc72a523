//! `kubedrill list`.

use std::io::IsTerminal;

use super::{console, selection::Selection};
use crate::{
    base::Result,
    report::{
        self, printable,
        style::{FAINT, paint},
    },
    suite::Exit,
};

/// Columns for a person, and tabs for a program.
pub fn execute(selection: &Selection) -> Result<Exit> {
    let scenarios = selection.scenarios()?;
    let field = |text: &str| printable(text).replace('\n', "\\n").replace('\t', "\\t");
    let paths: Vec<String> = scenarios.iter().map(|scenario| field(&scenario.path.to_string_lossy())).collect();
    let width = paths.iter().map(|path| path.chars().count()).max().unwrap_or_default();
    let mut exit = Exit::Passed;
    for (scenario, path) in scenarios.iter().zip(paths) {
        let (title, tags) = (field(&scenario.title()), field(&scenario.header.tags.join(",")));
        if let Some(error) = &scenario.header_error {
            console::complain(&format!("warning: {path}: {error}"));
        }
        if let Err(error) = &scenario.text {
            console::complain(&report::diagnostic(error));
            exit = Exit::Usage;
        } else if std::io::stdout().is_terminal() {
            console::say(&format!("{path:width$}  {title}  {}", paint(FAINT, tags)));
        } else {
            console::say(&format!("{path}\t{title}\t{tags}"));
        }
    }
    Ok(exit)
}
