//! Finding the snapshot files that no scenario can use. A file is kept if its use is uncertain.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use walkdir::{DirEntry, WalkDir};

use super::{discovery::is_scenario, snapshot_names};
use crate::{base::files, snapshot::Store};

pub enum Usage {
    Used,
    /// With the reason.
    Unused(String),
    /// With the reason.
    Unknown(String),
}

/// Every script that could own snapshot files, regardless of which scenarios are selected.
pub struct Owners {
    scripts: Vec<Script>,
    /// Snapshot folders whose scripts were all found.
    understood: Vec<PathBuf>,
    /// A place that could not be read, and so may hide scripts.
    blind_spot: Option<PathBuf>,
}

struct Script {
    path: PathBuf,
    store: Store,
    names: OnceLock<Result<Vec<String>, String>>,
}

fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.into())
}

/// Files, and folders that cannot be read. Hidden ones count, since a script there can be run by name.
fn everything_below(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let is_bulk = |entry: &DirEntry| entry.file_name() == ".git" || entry.path().join("CACHEDIR.TAG").exists();
    let entries = WalkDir::new(folder).follow_links(true).into_iter();
    entries.filter_entry(move |entry| entry.depth() == 0 || !is_bulk(entry)).filter_map(|entry| match entry {
        Ok(entry) if entry.file_type().is_dir() => None,
        Ok(entry) => Some(entry.into_path()),
        Err(error) if error.loop_ancestor().is_some() => None,
        Err(error) => error.path().map(Into::into),
    })
}

impl Owners {
    /// Looks beside the `snapshots` folders that hold `snapshots`, anywhere in `project`, and in its `scenarios`.
    pub fn find(snapshots: &[PathBuf], project: &Path, scenarios: &[PathBuf], snapshot_dir: Option<&Path>) -> Self {
        let mut owners = Self { scripts: vec![], understood: vec![], blind_spot: None };
        // A folder outside the project may be shared with scripts that we cannot see.
        let is_inside = |folder: &&Path| {
            let real = folder.canonicalize().ok().zip(project.canonicalize().ok());
            real.is_some_and(|(folder, project)| folder != project && folder.starts_with(project))
        };
        let roots = scenarios.iter().map(PathBuf::as_path).filter(|path| path.exists()).chain([project]);
        if owners.add(roots.flat_map(everything_below), false) {
            owners.understood.extend(snapshot_dir.filter(is_inside).map(absolute));
        }
        let snapshots: Vec<PathBuf> = snapshots.iter().map(|file| absolute(file)).collect();
        let ancestors = snapshots.iter().flat_map(|file| file.ancestors());
        for folder in ancestors.filter(|folder| folder.ends_with("snapshots")).collect::<BTreeSet<_>>() {
            let scenarios = Some(folder.with_file_name("scenarios")).filter(|path| path.symlink_metadata().is_ok());
            let beside = std::fs::read_dir(files::folder_of(folder)).into_iter().flatten().flatten();
            let beside = beside.map(|entry| entry.path()).filter(|path| is_scenario(path));
            if owners.add(scenarios.as_deref().into_iter().flat_map(everything_below).chain(beside), true) {
                owners.understood.push(folder.into());
            }
        }
        owners
    }

    /// Returns whether `found` had a script. With `scripts_belong`, a broken symlink counts as possibly hiding scripts.
    fn add(&mut self, found: impl Iterator<Item = PathBuf>, scripts_belong: bool) -> bool {
        let before = self.scripts.len();
        for path in found {
            if is_scenario(&path) {
                self.scripts.push(Script {
                    store: Store::for_script(&path, None, false),
                    path,
                    names: OnceLock::new(),
                });
            } else if path.is_dir() || (scripts_belong && !path.exists()) {
                self.blind_spot = Some(path);
            }
        }
        self.scripts.len() > before
    }

    /// Matches by file name, as a run does, because the file's header may predate a rename.
    pub fn usage_of(&self, snapshot: &Path) -> Usage {
        let snapshot = absolute(snapshot);
        let (mut reason, mut doubt) = (None, None);
        for script in self.scripts.iter().filter(|script| script.store.could_own(&snapshot)) {
            match script.names.get_or_init(|| snapshot_names::of(&script.path)) {
                Ok(names) if names.iter().any(|name| script.store.is_file_of(name, &snapshot)) => return Usage::Used,
                Ok(_) => _ = reason.get_or_insert_with(|| format!("{} does not take it", script.path.display())),
                Err(cause) => _ = doubt.get_or_insert_with(|| cause.clone()),
            }
        }
        let is_understood = self.understood.iter().any(|folder| snapshot.starts_with(folder));
        let doubt = doubt
            .or_else(|| self.blind_spot.as_ref().map(|path| format!("{} cannot be read", path.display())))
            .or_else(|| (!is_understood).then(|| "its scenarios may be somewhere else".into()));
        doubt.map_or_else(|| Usage::Unused(reason.unwrap_or_else(|| "its scenario is gone".into())), Usage::Unknown)
    }
}
