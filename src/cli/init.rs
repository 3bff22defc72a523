//! `kubedrill init`.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use clap::Args;

use super::console;
use crate::{
    base::{Result, files, text},
    report::printable,
    script::reference,
    suite::{self, Exit},
};

/// The scenario comes last, so that a failed attempt can be repeated.
const EXAMPLE: [(&str, &str); 4] = [
    ("scenarios/manifests/example.yaml", include_str!("../../scenarios/manifests/web.yaml")),
    ("snapshots/example__after-eviction.snap", include_str!("starter/example__after-eviction.snap")),
    ("snapshots/example__spread.snap", include_str!("starter/example__spread.snap")),
    ("scenarios/example.rhai", include_str!("starter/example.rhai")),
];
const OPTIONS: &str = include_str!("starter/kubedrill.yaml");
const IGNORED: [&str; 2] = ["*.snap.new", "kubedrill-artifacts"];

// No search for scenarios enters a hidden folder, and none takes a name that starts with `_`.
const OUR_DEFINITIONS: &str = ".rhai/definitions/_kubedrill.d.rhai";
const RHAIS_DEFINITIONS: &str = ".rhai/definitions/_standard.d.rhai";
/// Starts each file that we may replace.
const GENERATED: &str = "// Written by `kubedrill init`, which replaces this file each time it runs.";

#[derive(Args)]
pub struct Arguments {
    /// The folder for the suite, which need not exist
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
}

pub fn execute(Arguments { folder }: Arguments) -> Result<Exit> {
    let path = |name: &str| folder.strip_prefix(".").unwrap_or(&folder).join(name);
    // Write the starter files only on the first run, so that files the user has deleted do not come back.
    let is_first_time = !is_generated(&path(OUR_DEFINITIONS));
    let wants_example = is_first_time && suite::discover(&[path("scenarios")]).is_err();
    if wants_example {
        EXAMPLE.iter().try_for_each(|(name, contents)| create(&path(name), contents))?;
    }
    if is_first_time {
        create(&path("kubedrill.yaml"), OPTIONS)?;
        extend_gitignore(&path(".gitignore"))?;
    }
    refresh(&path(RHAIS_DEFINITIONS), &reference::standard_definitions())?;
    refresh(&path(OUR_DEFINITIONS), &reference::binding_definitions()?)?;
    if wants_example {
        let enter = text::shell_line(&["cd", &folder.to_string_lossy()]) + " && ";
        let enter = if folder == Path::new(".") { "" } else { &enter };
        console::say(&format!("\nnext: {}kubedrill run", printable(enter)));
    }
    Ok(Exit::Passed)
}

fn tell(verb: &str, path: &Path) {
    console::say(&format!("{verb:9} {}", printable(&path.display().to_string())));
}

fn create(path: &Path, contents: &str) -> Result<()> {
    files::create_whole(path, contents).map(|is_new| tell(if is_new { "created" } else { "kept" }, path))
}

fn is_generated(path: &Path) -> bool {
    files::read_text(path, 16).is_ok_and(|text| text.starts_with(GENERATED))
}

fn refresh(path: &Path, definitions: &str) -> Result<()> {
    let contents = format!("{GENERATED}\n\n{}\n", definitions.trim_end());
    if is_generated(path) {
        files::write_whole(path, &contents).map(|()| tell("refreshed", path))
    } else {
        create(path, &contents)
    }
}

/// Appends the lines that are missing, with the file's own line ends.
fn extend_gitignore(path: &Path) -> Result<()> {
    let bytes = match fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return create(path, &(IGNORED.join("\n") + "\n")),
        Err(error) => return Err(files::unreadable(path, &error)),
    };
    if bytes.contains(&0) {
        tell("kept", path);
        console::complain(&format!(
            "git cannot read UTF-16: save .gitignore as UTF-8, and add {}",
            IGNORED.join(" and ")
        ));
        return Ok(());
    }
    let text = String::from_utf8_lossy(&bytes);
    let is_there = |pattern: &str| text.lines().any(|line| line.trim_matches(['\u{FEFF}', ' ', '/']) == pattern);
    let end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let missing: String =
        IGNORED.iter().filter(|pattern| !is_there(pattern)).map(|pattern| [pattern, end].concat()).collect();
    if missing.is_empty() {
        tell("kept", path);
        return Ok(());
    }
    let start = if text.is_empty() || text.ends_with('\n') { "" } else { end };
    let appended = File::options().append(true).open(path).and_then(|mut file| write!(file, "{start}{missing}"));
    appended.map(|()| tell("extended", path)).map_err(|error| files::unwritable(path, &error))
}
