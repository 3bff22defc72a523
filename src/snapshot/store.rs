//! Where a script's snapshots are kept, and how a new text compares with them.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;

use super::file;
use crate::base::{Error, Result, files};

const LONGEST_NAME: usize = 120;

/// The snapshots of one script.
#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
    /// The script's path under `scenarios`, or just its name.
    script: PathBuf,
    /// What the files give as their source.
    source: String,
    update: bool,
    used: UsedSnapshots,
}

/// What the runs of one suite have done, so that one round or version cannot undo the work of another.
#[derive(Clone, Debug, Default)]
pub struct UsedSnapshots(Arc<Mutex<Entries>>);

#[derive(Debug, Default)]
struct Entries {
    /// Stored files that some run agrees with.
    confirmed: HashSet<PathBuf>,
    /// Pending files that some run has pointed the user to.
    proposed: HashSet<PathBuf>,
}

pub enum Verdict {
    Same,
    /// Updating was asked for, and the file is new or has changed.
    Written(PathBuf),
    /// There was no file; the text is pending in this one.
    New(PathBuf),
    Changed {
        stored: String,
        pending: PathBuf,
    },
}

impl Store {
    pub fn for_script(script: &Path, folder: Option<&Path>, update: bool) -> Self {
        let is_root = |folder: &&Path| folder.file_name().is_some_and(|name| name == "scenarios");
        // The path as given keeps messages short, but may not show the enclosing folder.
        let has_detour = script.components().any(|part| part == std::path::Component::ParentDir);
        let real = fs::canonicalize(files::folder_of(script))
            .map(|folder| folder.join(script.file_name().unwrap_or_default()));
        let candidates = [(!has_detour).then_some(script), real.as_deref().ok()];
        let placed = candidates.into_iter().flatten().find_map(|path| {
            let root = path.ancestors().skip(1).find(is_root)?;
            Some((root.with_file_name("snapshots"), path.strip_prefix(root).ok()?.to_owned(), "scenarios/"))
        });
        let (default, script, prefix) = placed
            .unwrap_or_else(|| (script.with_file_name("snapshots"), script.file_name().unwrap_or_default().into(), ""));
        let source = format!("{prefix}{}", script.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/"));
        Self { folder: folder.map_or(default, Path::to_owned), script, source, update, used: UsedSnapshots::default() }
    }

    pub fn sharing(self, used: &UsedSnapshots) -> Self {
        Self { used: used.clone(), ..self }
    }

    /// Whether `file` could be one of this script's, whichever folder were given for snapshots.
    pub fn could_own(&self, file: &Path) -> bool {
        // Some file systems ignore case.
        let lower = |path: &Path| PathBuf::from(path.to_string_lossy().to_lowercase());
        let (file, script) = (lower(file), lower(&self.script));
        let start = format!("{}__", script.file_stem().unwrap_or_default().display());
        file.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&start))
            && file.parent().zip(script.parent()).is_some_and(|(folder, below)| folder.ends_with(below))
    }

    /// Whether `file` is named like the stored or the pending file of the snapshot `name`.
    pub fn is_file_of(&self, name: &str, file: &Path) -> bool {
        let name_of = |path: &Path| path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        self.path(name).is_ok_and(|path| name_of(&path) == name_of(file).trim_end_matches(".new"))
    }

    /// The script's path from the folder that holds `scenarios`, or else just its name.
    pub fn source(&self) -> &str {
        &self.source
    }

    pub fn path(&self, name: &str) -> Result<PathBuf> {
        // Anything that could leave the folder, or that some system refuses in a name, is escaped.
        let escape = |c: char| match c {
            _ if c.is_alphanumeric() || "-_. ".contains(c) => c.to_string(),
            _ => c.to_string().bytes().map(|byte| format!("%{byte:02X}")).collect(),
        };
        let escaped: String = name.chars().map(escape).collect();
        if escaped.is_empty() || escaped.len() > LONGEST_NAME {
            return Err(Error::usage(format!("a snapshot's name must be 1 to {LONGEST_NAME} bytes long")));
        }
        let stem = self.script.file_stem().unwrap_or_default().to_string_lossy();
        Ok(self.folder.join(&self.script).with_file_name(format!("{stem}__{escaped}.snap")))
    }

    pub fn check(&self, name: &str, text: &str) -> Result<Verdict> {
        let path = self.path(name)?;
        let pending = path.with_extension("snap.new");
        let text = file::normalized(text);
        let mut used = self.used.0.lock();
        let update = self.update && !used.confirmed.contains(&path);
        let stored = match file::read(&path) {
            Err(_) if update => None,
            result => result?,
        };
        let write = |path: &Path| files::write_whole(path, &file::compose(&self.source, name, &text)?);
        let verdict = match stored {
            Some(stored) if stored == text => Verdict::Same,
            _ if update => write(&path).map(|()| Verdict::Written(path.clone()))?,
            stored => {
                write(&pending)?;
                used.proposed.insert(pending.clone());
                return Ok(match stored {
                    Some(stored) => Verdict::Changed { stored, pending },
                    None => Verdict::New(pending),
                });
            }
        };
        used.confirmed.insert(path);
        // Remove a stale `.snap.new`, since accepting it later would restore outdated text.
        if !used.proposed.contains(&pending) {
            let _ = fs::remove_file(pending);
        }
        Ok(verdict)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_lie_beside_the_nearest_scenarios_folder() {
        let path = |script: &str, name| Store::for_script(Path::new(script), None, false).path(name).unwrap();
        assert_eq!(path("scenarios/a/b.v2.rhai", "x"), Path::new("snapshots/a/b.v2__x.snap"));
        assert_eq!(path("/p/scenarios/q/scenarios/b.rhai", "x"), Path::new("/p/scenarios/q/snapshots/b__x.snap"));
        assert_eq!(path("/p/b.rhai", "../../é y"), Path::new("/p/snapshots/b__..%2F..%2Fé y.snap"));
    }

    #[test]
    fn any_text_reads_back_the_same() {
        let folder = tempfile::tempdir().unwrap();
        let store = |update| Store::for_script(&folder.path().join("a.rhai"), None, update);
        for text in ["", "a: 1\n", "---\nx\n---\n", "  indented\n  twice", "\n\nblank first", "a \r\nb\t"] {
            store(true).check("x\n---\ny", text).unwrap();
            assert!(matches!(store(false).check("x\n---\ny", text).unwrap(), Verdict::Same), "{text:?}");
            assert!(matches!(store(false).check("x\n---\ny", "other").unwrap(), Verdict::Changed { .. }));
        }
    }
}
