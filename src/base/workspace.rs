//! A cluster's private folder, and sweeping up those that a killed run left.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Error, Result};

const PREFIX: &str = "kubedrill-run-";
/// Locked for as long as the owner lives, and not empty once it has been locked.
const LOCK: &str = "owner.lock";

pub struct Workspace {
    folder: TempDir,
    _lock: File,
}

/// Makes a folder that only this user can enter, and the lock that marks it as in use.
pub fn claim_folder(parent: &Path, builder: &mut tempfile::Builder) -> io::Result<(TempDir, File)> {
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let folder = builder.tempdir_in(parent)?;
    let mut lock = File::create_new(folder.path().join(LOCK))?;
    lock.lock()?;
    writeln!(lock, "{}", std::process::id())?;
    Ok((folder, lock))
}

/// The claimed folders in `parent` whose owner has died, each with its lock, which is now ours.
pub fn abandoned(parent: &Path, prefix: &str) -> Vec<(PathBuf, File)> {
    let take = |entry: fs::DirEntry| {
        let is_ours = entry.file_name().to_string_lossy().starts_with(prefix) && entry.file_type().ok()?.is_dir();
        let lock = File::open(entry.path().join(LOCK)).ok().filter(|_| is_ours)?;
        (lock.metadata().ok()?.len() > 0 && lock.try_lock().is_ok()).then(|| (entry.path(), lock))
    };
    fs::read_dir(parent).into_iter().flatten().flatten().filter_map(take).collect()
}

impl Workspace {
    pub fn create() -> Result<Self> {
        Self::create_in(&std::env::temp_dir())
    }

    pub fn create_in(parent: &Path) -> Result<Self> {
        let (folder, lock) = claim_folder(parent, tempfile::Builder::new().prefix(PREFIX)).map_err(|error| {
            Error::cluster(format!("cannot make a working folder in {}: {error}", parent.display()))
                .help("point TMPDIR at a writable folder")
        })?;
        Ok(Self { folder, _lock: lock })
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

/// Fails if nothing more can be written to a working folder.
pub fn check_room(folder: &Path) -> Result<()> {
    // Called at every clock step, so try `statvfs` first: a test write costs far more.
    #[cfg(unix)]
    if rustix::fs::statvfs(folder).is_ok_and(|disk| disk.f_bavail > 0) {
        return Ok(());
    }
    match tempfile::tempfile_in(folder).and_then(|mut probe| probe.write_all(&[0; 4096])) {
        Err(error) if error.kind() == io::ErrorKind::StorageFull => {
            Err(Error::cluster(format!("cannot write to {}: {error}", folder.display()))
                .help("make room there, or point TMPDIR at another disk"))
        }
        _ => Ok(()),
    }
}

/// Removes the folders whose owner has died, and returns them.
pub fn sweep() -> Vec<PathBuf> {
    let folders = abandoned(&std::env::temp_dir(), PREFIX).into_iter();
    folders.map(|(folder, _)| folder).filter(|folder| fs::remove_dir_all(folder).is_ok()).collect()
}
