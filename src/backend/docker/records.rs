//! A note of each cluster that we make in Docker, written before the cluster exists. It is how `clean` knows
//! which are ours, and which of those have no living owner.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
};

use crate::{
    backend::binaries,
    base::{Error, Result, workspace},
};

pub struct Record {
    /// Also the cluster's name.
    pub name: String,
    folder: PathBuf,
    _lock: File,
}

fn parent(backend: &str) -> Result<PathBuf> {
    Ok(binaries::cache()?.join("clusters").join(backend))
}

impl Record {
    pub fn create(backend: &str) -> Result<Self> {
        let parent = parent(backend)?;
        let name = format!("kubedrill-{}", std::iter::repeat_with(fastrand::lowercase).take(8).collect::<String>());
        let claimed = fs::create_dir_all(&parent)
            .and_then(|()| workspace::claim_folder(&parent, tempfile::Builder::new().prefix(&name).rand_bytes(0)));
        let (folder, lock) = claimed.map_err(|error| {
            Error::cluster(format!("cannot write to {}: {error}", parent.display()))
                .help("point KUBEDRILL_CACHE at a writable folder")
        })?;
        Ok(Self { name, folder: folder.keep(), _lock: lock })
    }

    /// Removes the clusters of runs that have ended, and returns their names.
    pub fn sweep(backend: &str, remove_cluster: impl Fn(&str) -> Result<()>) -> Result<Vec<String>> {
        let remove = |record: Self| remove_cluster(&record.name).map(|()| record.erase()).map(|()| record.name);
        // Try every cluster before returning the first error.
        let results: Vec<Result<String>> = Self::abandoned(backend)?.into_iter().map(remove).collect();
        results.into_iter().collect()
    }

    fn abandoned(backend: &str) -> Result<Vec<Self>> {
        let record = |(folder, lock): (PathBuf, File)| Self {
            name: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
            folder,
            _lock: lock,
        };
        Ok(workspace::abandoned(&parent(backend)?, "kubedrill-").into_iter().map(record).collect())
    }

    /// A private folder that exists for as long as the cluster does.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// For when the cluster is gone. If this fails, the next `clean` finds nothing to remove and tries again.
    pub fn erase(&self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}
