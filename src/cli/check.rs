//! `kubedrill check`.

use std::path::{Path, PathBuf};

use clap::Args;

use super::console;
use crate::{
    base::{Error, Result, files, text::count},
    report, script,
    suite::Exit,
};

#[derive(Args)]
pub struct Arguments {
    /// Scenarios, modules, or folders to search
    #[arg(default_value = "scenarios")]
    paths: Vec<PathBuf>,
}

fn has_suffix(path: &Path, suffix: &str) -> bool {
    path.as_os_str().as_encoded_bytes().to_ascii_lowercase().ends_with(suffix.as_bytes())
}

/// Modules count too, unlike in a run. Definition files do not: they are in another language.
fn scripts_at(path: &Path) -> Vec<PathBuf> {
    let found = if path.is_dir() {
        files::walk(path).filter(|file| has_suffix(file, ".rhai")).collect()
    } else {
        vec![path.into()]
    };
    found.into_iter().filter(|file: &PathBuf| !has_suffix(file, ".d.rhai")).collect()
}

pub fn execute(Arguments { paths }: Arguments) -> Result<Exit> {
    let scripts: Vec<PathBuf> = paths.iter().flat_map(|path| scripts_at(path)).collect();
    if scripts.is_empty() {
        let paths: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
        return Err(Error::usage(format!("there is no script in {}", paths.join(", ")))
            .help("`kubedrill init` writes a first one"));
    }
    let checked = script::check(&scripts)?;
    for finding in &checked.findings {
        console::say(&format!("{}\n", report::diagnostic(finding)));
    }
    let is_clean = checked.findings.is_empty();
    let mistakes = if is_clean { "no mistakes".into() } else { count(checked.findings.len(), "mistake") };
    console::say(&format!("{mistakes} in {}", count(checked.scripts, "script")));
    Ok(if is_clean { Exit::Passed } else { Exit::Usage })
}
