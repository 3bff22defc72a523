//! A cluster's private folder, and sweeping up those that a killed run left.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::model::{Error, Result};

const PREFIX: &str = "kubedrill-run-";
/// Locked for as long as the owner lives, and not empty once it has been locked.
const LOCK: &str = "owner.lock";

pub struct Workspace {
    folder: TempDir,
    _lock: File,
}

impl Workspace {
    pub fn create() -> Result<Self> {
        let create = || {
            let mut builder = tempfile::Builder::new();
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
            let folder = builder.prefix(PREFIX).tempdir()?;
            let mut lock = File::create_new(folder.path().join(LOCK))?;
            lock.lock()?;
            writeln!(lock, "{}", std::process::id())?;
            Ok(Self { folder, _lock: lock })
        };
        create().map_err(|error: io::Error| {
            Error::cluster(format!("cannot make a working folder in {}: {error}", std::env::temp_dir().display()))
                .help("point TMPDIR at a writable folder")
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, name: &str, contents: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        let mut options = File::options();
        // Helm complains of a kubeconfig that others could read.
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let written = options
            .write(true)
            .create(true)
            .truncate(true)
            .open(&path)
            .and_then(|mut file| file.write_all(contents.as_bytes()));
        written.map_err(|error| Error::cluster(format!("cannot write {}: {error}", path.display())))?;
        Ok(path)
    }

    pub fn write_kubeconfig(&self, kubeconfig: &Value, namespace: &str) -> Result<PathBuf> {
        let mut kubeconfig = kubeconfig.clone();
        kubeconfig["contexts"][0]["context"]["namespace"] = json!(namespace);
        self.write("kubeconfig", &kubeconfig.to_string())
    }
}

/// Removes the folders whose owner has died, and returns them.
pub fn sweep() -> Vec<PathBuf> {
    let abandoned = |folder: &PathBuf| {
        File::open(folder.join(LOCK))
            .is_ok_and(|lock| lock.metadata().is_ok_and(|about| about.len() > 0) && lock.try_lock().is_ok())
    };
    let entries = fs::read_dir(std::env::temp_dir()).into_iter().flatten().flatten();
    let ours = entries.filter(|entry| {
        entry.file_name().to_string_lossy().starts_with(PREFIX) && entry.file_type().is_ok_and(|kind| kind.is_dir())
    });
    ours.map(|entry| entry.path()).filter(abandoned).filter(|folder| fs::remove_dir_all(folder).is_ok()).collect()
}
