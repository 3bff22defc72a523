//! `kubedrill.yaml`: options for any command, and sections that commands read themselves.

mod options;
mod values;
mod yaml;

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use yaml::{Document, Setting};

use crate::base::{Error, Location, Result};

pub use options::parse;

const FILE_NAME: &str = "kubedrill.yaml";
const FORMAT: u32 = 1;
/// Both the config key for the scenario paths, and the default value of the matching arguments.
const SCENARIOS: &str = "scenarios";
/// The keys whose values commands read themselves.
const SECTIONS: [&str; 2] = ["audit", "faults"];

/// Without a file, the config is empty and its folder is the working directory.
#[derive(Default)]
pub struct Config {
    /// Empty for the working folder, so that joining it changes no path.
    folder: PathBuf,
    document: Document,
}

impl Config {
    /// Reads `named`, or else the nearest file from the working folder up.
    fn load(named: Option<&Path>) -> Result<Self> {
        let Some(path) = named.map_or_else(nearest, |path| Ok(Some(path.into())))? else { return Ok(Self::default()) };
        // A device or a pipe, such as /dev/null, has no folder that paths could mean.
        let folder = path.parent().filter(|_| path.is_file()).unwrap_or(Path::new("")).into();
        let config = Self { folder, document: Document::read(&path)? };
        config.check_format()?;
        Ok(config)
    }

    /// Check this first, since a file in a newer format may fail our other checks in confusing ways.
    fn check_format(&self) -> Result<()> {
        let error = match self.document.setting("format")? {
            None => return Ok(()),
            Some(Setting::One(format)) if format == FORMAT.to_string() => return Ok(()),
            Some(Setting::One(format)) if format.parse().is_ok_and(|format: u32| format > FORMAT) => {
                Error::usage(format!("this file has format {format}, and this kubedrill reads only format {FORMAT}"))
                    .help("upgrade kubedrill")
            }
            Some(_) => Error::usage(format!("`format` must be {FORMAT}")),
        };
        Err(error.at(self.document.place_of("format")))
    }

    /// The section under the top-level `key`, which must be one of [`SECTIONS`]. An empty one is `None`.
    pub fn section<T: DeserializeOwned>(&self, key: &str) -> Result<Option<T>> {
        Ok(self.document.get::<Option<T>>(key)?.flatten())
    }

    /// Where scenarios are, unless a command is told.
    pub fn scenarios(&self) -> Result<Vec<PathBuf>> {
        let paths = match self.document.setting(SCENARIOS)? {
            None => vec![SCENARIOS.into()],
            Some(Setting::One(path)) if !path.is_empty() => vec![path],
            Some(Setting::List(paths)) if !paths.is_empty() && !paths.contains(&String::new()) => paths,
            Some(_) => {
                let error = Error::usage(format!("`{SCENARIOS}` takes a path or a list of paths"));
                return Err(error.at(self.document.place_of(SCENARIOS)));
            }
        };
        Ok(paths.iter().map(|path| self.resolve(path)).collect())
    }

    pub fn place_of(&self, key: &str) -> Location {
        self.document.place_of(key)
    }

    pub fn has(&self, key: &str) -> bool {
        self.document.keys().any(|known| known == key)
    }

    /// What paths in the file start from.
    pub fn folder(&self) -> &Path {
        if self.folder.as_os_str().is_empty() { Path::new(".") } else { &self.folder }
    }

    /// A path of the file's, as seen from the working folder.
    pub fn resolve(&self, path: &str) -> PathBuf {
        match (path.strip_prefix("~/"), dirs::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ if ["", "-"].contains(&path) => path.into(),
            _ => self.folder.join(path),
        }
    }
}

/// The path is relative, which keeps those in messages and reports short.
fn nearest() -> Result<Option<PathBuf>> {
    let depth = std::env::current_dir().map_or(1, |folder| folder.ancestors().count());
    for folder in std::iter::successors(Some(PathBuf::new()), |folder| Some(folder.join(".."))).take(depth) {
        let path = folder.join(FILE_NAME);
        if path.symlink_metadata().is_ok() {
            return Ok(Some(path));
        }
        let misnamed = path.with_extension("yml");
        if misnamed.exists() {
            return Err(Error::usage(format!("{} would be ignored", misnamed.display()))
                .help(format!("rename it to {FILE_NAME}, or name it with --config")));
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests;
