//! Finding scenario files.

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
};

use crate::{
    base::{
        Error, Result, files,
        inputs::{self, Inputs},
    },
    script::{self, Header},
};

pub struct Scenario {
    pub path: PathBuf,
    pub header: Header,
    /// Why its tags are not known. It can run all the same.
    pub header_error: Option<Error>,
    /// A file that cannot be read is reported in its turn, and does not stop the others.
    pub text: Result<String>,
    /// Its own file, and under `--watch` what its runs have read.
    pub inputs: Inputs,
}

impl Scenario {
    pub fn load(path: PathBuf) -> Self {
        let inputs = Inputs::default();
        inputs.note(&path, inputs::one_file);
        let text = script::read(&path);
        let header = text.as_deref().map_or_else(|_| Ok(Header::default()), |text| Header::parse(&path, text));
        Self { header: header.clone().unwrap_or_default(), header_error: header.err(), path, text, inputs }
    }

    pub fn name(&self) -> String {
        self.path.file_stem().unwrap_or_default().to_string_lossy().into_owned()
    }

    /// The same however the path was spelled.
    pub fn real_path(&self) -> PathBuf {
        real_path(&self.path)
    }

    pub fn title(&self) -> String {
        self.header.title.clone().unwrap_or_else(|| self.name())
    }
}

fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

pub(super) fn is_scenario(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("rhai")) && !script::is_module(path)
}

/// The path itself, unless it is a folder.
pub fn scenarios_at(path: &Path) -> Vec<PathBuf> {
    if path.is_dir() { files::walk(path).filter(|file| is_scenario(file)).collect() } else { vec![path.into()] }
}

fn unreadable(path: &Path, cause: &io::Error) -> Error {
    let error = files::unreadable(path, cause);
    let has_no_suite = path == Path::new("scenarios") && cause.kind() == io::ErrorKind::NotFound;
    if has_no_suite && error.help.is_none() { error.help("`kubedrill init` writes a first scenario") } else { error }
}

/// The scenarios at or below `paths`, each once, in the order given and then by name.
pub fn discover(paths: &[PathBuf]) -> Result<Vec<Scenario>> {
    let mut found = vec![];
    for path in paths {
        std::fs::metadata(path).map_err(|cause| unreadable(path, &cause))?;
        found.extend(scenarios_at(path));
    }
    let mut seen = HashSet::new();
    found.retain(|file| !script::is_module(file) && seen.insert(real_path(file)));
    if found.is_empty() {
        let paths: Vec<String> = paths.iter().map(|path| path.display().to_string()).collect();
        return Err(Error::usage(format!("there is no scenario in {}", paths.join(", ")))
            .help("a scenario is a .rhai file whose name does not start with `_`"));
    }
    Ok(found.into_iter().map(Scenario::load).collect())
}
