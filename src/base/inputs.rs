//! The files that something has read, and whether they have been saved since.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
    time::SystemTime,
};

use parking_lot::Mutex;

/// Gives the files that a path stands for.
pub type Lister = fn(&Path) -> Vec<PathBuf>;

/// The [`Lister`] for a single file.
pub fn one_file(path: &Path) -> Vec<PathBuf> {
    vec![path.into()]
}

/// The time of modification and the size of each file that exists.
type Stamps = BTreeMap<PathBuf, (SystemTime, u64)>;

fn stamps(path: &Path, list: Lister) -> Stamps {
    let stamp = |file: PathBuf| {
        let about = file.metadata().ok()?;
        Some((file, (about.modified().ok()?, about.len())))
    };
    list(path).into_iter().filter_map(stamp).collect()
}

/// Clones share their contents.
#[derive(Clone, Default)]
pub struct Inputs(Arc<Mutex<BTreeMap<PathBuf, (Lister, Stamps)>>>);

impl Inputs {
    /// Call it before reading, so that no save can fall in between. The path need not exist.
    pub fn note(&self, path: &Path, list: Lister) {
        self.0.lock().entry(path.into()).or_insert_with(|| (list, stamps(path, list)));
    }

    /// The files that have been saved, made or removed since they were noted, or since the last call.
    pub fn take_changes(&self) -> Vec<PathBuf> {
        let mut changed = vec![];
        for (path, (list, known)) in self.0.lock().iter_mut() {
            let before = std::mem::replace(known, stamps(path, *list));
            changed.extend(before.keys().filter(|file| !known.contains_key(*file)).cloned());
            changed.extend(known.keys().filter(|file| before.get(*file) != known.get(*file)).cloned());
        }
        changed
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::base::files;

    #[test]
    fn a_file_that_is_made_saved_or_removed_is_reported_once() {
        let (folder, inputs) = (tempfile::tempdir().unwrap(), Inputs::default());
        let file = folder.path().join("web.yaml");
        inputs.note(folder.path(), |folder| files::walk(folder).collect());
        let changes: [&dyn Fn() -> std::io::Result<()>; 3] =
            [&|| fs::write(&file, "a"), &|| fs::write(&file, "ab"), &|| fs::remove_file(&file)];
        for change in changes {
            assert!(inputs.take_changes().is_empty());
            change().unwrap();
            assert_eq!(inputs.take_changes(), std::slice::from_ref(&file));
        }
    }
}
