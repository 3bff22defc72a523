//! etcd's folder as an API server leaves it after its first start, kept in the cache to spare later ones that work.
//! It holds upstream's built-in roles and namespaces: no controller has run yet, and no scenario.

use std::{
    fs::{self, File},
    hash::{DefaultHasher, Hash, Hasher},
    io,
    path::{Path, PathBuf},
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};

use crate::{
    backend::control_plane::components::{self, ETCD_FOLDER, Network},
    base::files,
    spec::ClusterSpec,
};

const PAGE: usize = 4096;

pub struct Prepared {
    archive: PathBuf,
}

impl Prepared {
    /// The archive for the binaries in this cache folder. Its name hashes the flags, since they affect what etcd holds.
    pub fn beside(binaries: &Path) -> Self {
        let mut flags = DefaultHasher::new();
        components::list(&ClusterSpec::default(), &Network::default(), None).hash(&mut flags);
        Self { archive: binaries.join(format!("prepared-{:016x}.tar.gz", flags.finish())) }
    }

    /// False, with nothing left in `workspace`, if there is none yet or it is damaged.
    pub fn unpack_into(&self, workspace: &Path) -> bool {
        let unpack = || {
            let mut archive = tar::Archive::new(GzDecoder::new(File::open(&self.archive)?));
            archive.unpack(workspace.join(ETCD_FOLDER))?;
            // The checksum is at the end.
            io::copy(&mut archive.into_inner(), &mut io::sink())
        };
        unpack().inspect_err(|_| drop(fs::remove_dir_all(workspace.join(ETCD_FOLDER)))).is_ok()
    }

    /// etcd must stand still meanwhile. The copy is then what a crash would leave, from which etcd recovers.
    pub fn keep_from(&self, workspace: &Path) -> io::Result<()> {
        let draft = tempfile::Builder::new().make_in(files::folder_of(&self.archive), |path| File::create_new(path))?;
        let mut archive = tar::Builder::new(GzEncoder::new(draft, Compression::fast()));
        let folder = workspace.join(ETCD_FOLDER);
        for file in files::walk(&folder).filter(|file| file.extension().is_none_or(|extension| extension != "tmp")) {
            let mut contents = fs::read(&file)?;
            // etcd preallocates 64 MB for each WAL file, so drop the unused zeros.
            if file.extension().is_some_and(|extension| extension == "wal") {
                let used = contents.chunks(PAGE).rposition(|page| page != [0; PAGE]).unwrap_or_default();
                contents.truncate((used + 2) * PAGE);
            }
            let mut header = tar::Header::new_gnu();
            header.set_size(contents.len() as u64);
            header.set_mode(0o600);
            archive.append_data(&mut header, file.strip_prefix(&folder).map_err(io::Error::other)?, &contents[..])?;
        }
        archive.into_inner()?.finish()?.persist(&self.archive).map(drop).map_err(|failure| failure.error)
    }
}
