//! One `.snap` file, in insta's format.

use std::{collections::BTreeMap, io::Write, path::Path};

use crate::base::{Error, Result, files};

pub(super) const LARGEST_FILE_MIB: u64 = 64;

/// Editors change line ends, byte-order marks and trailing space; none is a difference.
pub fn normalized(text: &str) -> String {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    text.lines()
        .map(|line| line.trim_start_matches('\u{FEFF}').trim_end())
        .collect::<Vec<_>>()
        .join("\n")
        .trim_matches('\n')
        .to_owned()
}

/// The file for the snapshot `name` of the script `source`.
pub fn compose(source: &str, name: &str, text: &str) -> Result<String> {
    let header = BTreeMap::from([("source", source.to_owned()), ("expression", format!("snapshot({name:?})"))]);
    Ok(format!("---\n{}---\n{text}\n", super::render(&header)?))
}

pub(super) fn read(path: &Path) -> Result<Option<String>> {
    path.exists().then(|| parse(path, &files::read_text(path, LARGEST_FILE_MIB)?)).transpose()
}

/// The snapshot's text. `path` names the file in errors.
pub fn parse(path: &Path, contents: &str) -> Result<String> {
    let broken = |cause: &str| {
        Error::usage(format!("{} is not a snapshot file: {cause}", path.display()))
            .help("restore it, or write it again with --update")
    };
    if !contents.starts_with("---\n") || !contents.contains("\n---\n") {
        return Err(broken("it has no header between two `---` lines"));
    }
    // insta reads only from a file, and only plain UTF-8.
    let plain =
        tempfile::NamedTempFile::new().and_then(|mut plain| plain.write_all(contents.as_bytes()).map(|()| plain));
    let plain = plain.map_err(|error| {
        Error::cluster(format!("cannot make a working copy of {}: {error}", path.display()))
            .help("point TMPDIR at a writable folder")
    })?;
    let snapshot = insta::Snapshot::from_file(plain.path()).map_err(|_| broken("its header cannot be read"))?;
    Ok(normalized(&snapshot.as_text().ok_or_else(|| broken("it holds no text"))?.to_string()))
}
