//! Finding snapshot files, and accepting or rejecting the pending ones.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::file::{LARGEST_FILE_MIB, read};
use crate::base::{Error, Order, Result, files};

pub fn is_pending(file: &Path) -> bool {
    file.to_string_lossy().ends_with(".snap.new")
}

/// The snapshots of scenarios at or below `paths`, stored and pending. Those of insta's own macros are left out.
pub fn files_under(paths: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let has_script_as_source = |text: String| {
        let header = text.strip_prefix("---\n").and_then(|rest| rest.split("\n---").next()).unwrap_or_default();
        let header: serde_yaml::Value = serde_yaml::from_str(header).unwrap_or_default();
        header["source"].as_str().is_some_and(|source| source.to_lowercase().ends_with(".rhai"))
    };
    let is_ours = |file: &PathBuf| {
        (is_pending(file) || file.extension().is_some_and(|extension| extension == "snap"))
            && files::read_text(file, LARGEST_FILE_MIB).is_ok_and(has_script_as_source)
    };
    let mut found = vec![];
    for path in paths {
        fs::metadata(path).map_err(|error| files::unreadable(path, &error))?;
        found.extend(files::walk(path).filter(is_ours).map(|file| file.strip_prefix(".").unwrap_or(&file).to_owned()));
    }
    found.order();
    let mut seen = std::collections::HashSet::new();
    found.retain(|file| seen.insert((files::folder_of(file).canonicalize().ok(), file.file_name().map(PathBuf::from))));
    Ok(found)
}

/// The file that accepting `pending` would write.
pub fn stored_path(pending: &Path) -> PathBuf {
    pending.with_extension("")
}

/// What accepting `pending` would change. A stored file that cannot be read counts as empty.
pub fn pending_diff(pending: &Path) -> Result<Vec<String>> {
    let stored = read(&stored_path(pending)).ok().flatten().unwrap_or_default();
    Ok(super::diff(&stored, &read(pending)?.unwrap_or_default()))
}

pub fn accept(pending: &Path) -> Result<()> {
    let path = stored_path(pending);
    fs::rename(pending, &path).map_err(|error| Error::usage(format!("cannot write {}: {error}", path.display())))
}

pub fn remove(file: &Path) -> Result<()> {
    fs::remove_file(file).map_err(|error| Error::usage(format!("cannot remove {}: {error}", file.display())))
}
