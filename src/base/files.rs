//! Reading and writing users' files.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
};

use tempfile::NamedTempFile;

use super::{Error, Result, error::Cause, text};

const MEBIBYTE: u64 = 1 << 20;

/// Reads a text file in any encoding that [`text::decode`] knows.
pub fn read_text(path: &Path, limit_mib: u64) -> Result<String> {
    read_stream(File::open(path).map_err(|error| unreadable(path, &error))?, path, limit_mib)
}

/// The same for what is already open. `path` names it in errors.
pub fn read_stream(stream: impl Read, path: &Path, limit_mib: u64) -> Result<String> {
    let name = path.display();
    let mut bytes = vec![];
    stream.take(limit_mib * MEBIBYTE + 1).read_to_end(&mut bytes).map_err(|error| unreadable(path, &error))?;
    if bytes.len() as u64 > limit_mib * MEBIBYTE {
        return Err(Error::usage(format!("{name} is larger than the limit of {limit_mib} MiB")));
    }
    text::decode(&bytes).map_err(|line| {
        Error::usage(format!("{name}:{line}: the text is neither UTF-8 nor UTF-16")).help("save the file as UTF-8")
    })
}

/// The error for a path that cannot be read. For a missing one, it suggests a similar name in the same folder.
pub fn unreadable(path: &Path, cause: &io::Error) -> Error {
    if cause.kind() != io::ErrorKind::NotFound {
        return Error::usage(format!("cannot read {}: {cause}", path.display()));
    }
    if let Ok(destination) = fs::read_link(path) {
        return Error::usage(format!(
            "{} is a link to {}, which does not exist",
            path.display(),
            destination.display()
        ));
    }
    let neighbours = fs::read_dir(folder_of(path)).into_iter().flatten().flatten();
    let neighbours: Vec<String> = neighbours.map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    let typed = path.file_name().unwrap_or_default().to_string_lossy();
    let error = Error::usage(format!("{} does not exist", path.display())).because(Cause::MissingFile(path.into()));
    match text::closest(&typed, &neighbours.iter().map(String::as_str).collect::<Vec<_>>()) {
        Some(name) => error.help(format!("did you mean `{name}`?")),
        None => error,
    }
}

/// The folder that holds `path`; `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

pub fn unwritable(path: &Path, cause: &io::Error) -> Error {
    Error::usage(format!("cannot write {}: {cause}", path.display()))
}

/// Tests the nearest existing ancestor of `folder`, so that nothing is created. `what` names the output in the error.
pub fn check_writable(folder: &Path, what: &str) -> Result<()> {
    let nearest = folder.ancestors().find(|folder| folder.symlink_metadata().is_ok());
    let probe = tempfile::tempfile_in(nearest.unwrap_or(Path::new(".")));
    probe
        .map(drop)
        .map_err(|error| Error::usage(format!("cannot write {what} to {}: {}", folder.display(), error.kind())))
}

/// A hidden file beside `path`, which is removed unless it is persisted.
fn draft(path: &Path, contents: &str) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder_of(path))?;
    let mut draft = tempfile::Builder::new().make_in(folder_of(path), |draft| File::create_new(draft))?;
    draft.as_file_mut().write_all(contents.as_bytes()).map(|()| draft)
}

/// Replaces a file in one step, so that it is never seen half written. Links to it and its mode stay.
pub fn write_whole(path: &Path, contents: &str) -> Result<()> {
    let write = || {
        let is_descriptor = path.is_symlink() && (path.starts_with("/dev") || path.starts_with("/proc"));
        let old = path.metadata().ok().filter(|about| about.is_file() && !is_descriptor);
        // A device or a pipe, such as /dev/stdout, must be written through, not replaced.
        if old.is_none() && path.symlink_metadata().is_ok() {
            return fs::write(path, contents);
        }
        let path = if path.is_symlink() { path.canonicalize()? } else { path.into() };
        let draft = draft(&path, contents)?;
        if let Some(old) = old {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.persist(path).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|error| unwritable(path, &error))
}

/// Creates a file atomically. Returns false if the path exists, even as a dangling symlink.
pub fn create_whole(path: &Path, contents: &str) -> Result<bool> {
    if path.symlink_metadata().is_ok() {
        return Ok(false);
    }
    let created =
        draft(path, contents).and_then(|draft| draft.persist_noclobber(path).map_err(|failure| failure.error));
    created.map(|_| true).map_err(|error| unwritable(path, &error))
}

/// The files at or below `path`, sorted, without hidden entries and build folders.
pub fn walk(path: &Path) -> impl Iterator<Item = std::path::PathBuf> {
    let wanted = |entry: &walkdir::DirEntry| {
        let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        entry.depth() == 0 || !(hidden || entry.path().join("CACHEDIR.TAG").exists())
    };
    let entries = walkdir::WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(wanted);
    // An entry that cannot be read is passed on, so that whoever opens it reports why.
    entries.filter_map(|entry| match entry {
        Ok(entry) => (!entry.file_type().is_dir()).then(|| entry.into_path()),
        Err(error) => error.path().filter(|_| error.loop_ancestor().is_none()).map(Path::to_owned),
    })
}
