//! Finding, fetching and caching the upstream programs.

mod conda;
mod download;
pub mod image;
mod upstream;

use std::{
    fs::{self, File, TryLockError},
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use super::control_plane::components::{API_SERVER, CONTROLLER_MANAGER, ETCD, SCHEDULER};
use crate::{
    base::{Error, Result, Stop, process},
    event::{Event, Notify},
    k8s::version::Version,
};

/// As Go and container images name it.
const ARCHITECTURE: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// Where to fetch binaries from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Source {
    /// conda-forge, through micromamba
    Conda,
    /// The releases of Kubernetes and etcd, checked against their SHA-256 sums
    Upstream,
}

/// Programs that are fetched together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bundle {
    ControlPlane,
    Kubectl,
}

impl Bundle {
    fn name(self) -> &'static str {
        match self {
            Self::ControlPlane => "control-plane",
            Self::Kubectl => "kubectl",
        }
    }

    fn folder_name(self, version: Version) -> String {
        format!("{}-{version}-{}", self.name(), std::env::consts::ARCH)
    }

    fn programs(self) -> &'static [&'static str] {
        match self {
            Self::ControlPlane => &[ETCD, API_SERVER, CONTROLLER_MANAGER, SCHEDULER],
            Self::Kubectl if cfg!(windows) => &["kubectl.exe"],
            Self::Kubectl => &["kubectl"],
        }
    }

    fn missing_from(self, folder: &Path) -> Option<&'static str> {
        self.programs().iter().copied().find(|program| !folder.join(program).is_file())
    }
}

#[derive(Clone, Debug, Default)]
pub struct BinarySource {
    pub bin_dir: Option<PathBuf>,
    pub source: Option<Source>,
}

/// One bundle being fetched into `folder`, with `scratch` for anything else.
struct Fetch<'a> {
    bundle: Bundle,
    version: Version,
    folder: &'a Path,
    scratch: &'a Path,
    notify: Notify<'a>,
    stop: &'a Stop,
}

pub fn cache() -> Result<PathBuf> {
    let chosen = std::env::var_os("KUBEDRILL_CACHE").filter(|path| !path.is_empty()).map(PathBuf::from);
    let cache =
        chosen.or_else(|| Some(dirs::cache_dir()?.join("kubedrill"))).and_then(|path| std::path::absolute(path).ok());
    cache.ok_or_else(|| Error::cluster("this user has no cache folder").help("set KUBEDRILL_CACHE"))
}

/// The cache's folder of this name. Unless it is complete, `fill` gets an empty folder to fill, and one for scratch.
fn cached(
    name: &str,
    is_complete: impl Fn(&Path) -> bool,
    notify: Notify,
    stop: &Stop,
    fill: impl FnOnce(&Path, &Path) -> Result<()>,
) -> Result<PathBuf> {
    let cache = cache()?;
    let folder = cache.join(name);
    if is_complete(&folder) {
        return Ok(folder);
    }
    let unusable = |error: io::Error| {
        Error::cluster(format!("cannot write to the cache {}: {error}", cache.display()))
            .help("point KUBEDRILL_CACHE at a writable folder")
    };
    fs::create_dir_all(&cache).map_err(unusable)?;
    let lock = cache.join(format!("{name}.lock"));
    // In a shared cache, the file may be another user's. Reading it is enough to lock it.
    let lock = File::create(&lock).or_else(|error| File::open(&lock).map_err(|_| unusable(error)))?;
    while let Err(refusal) = lock.try_lock() {
        if let TryLockError::Error(error) = refusal {
            return Err(unusable(error));
        }
        notify(Event::Progress { activity: "waiting for another kubedrill to finish fetching".into() });
        stop.check()?;
        std::thread::sleep(Duration::from_millis(200));
    }
    if !is_complete(&folder) {
        // The name is fixed, so that the next fetch clears what a killed one left.
        let scratch = cache.join(format!("{name}.partial"));
        let draft = scratch.join("programs");
        let _ = fs::remove_dir_all(&scratch);
        fs::create_dir_all(&draft).map_err(unusable)?;
        let filled = fill(&draft, &scratch).and_then(|()| {
            let _ = fs::remove_dir_all(&folder);
            fs::rename(&draft, &folder).map_err(unusable)
        });
        let _ = fs::remove_dir_all(&scratch);
        filled?;
    }
    Ok(folder)
}

fn create_executable(path: &Path) -> io::Result<File> {
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o755);
    options.write(true).create(true).truncate(true).open(path)
}

/// Removes the fetched programs, and nothing else that the cache folder may hold. Returns their folders.
pub fn clear_cache() -> Result<Vec<PathBuf>> {
    let is_ours = |name: &str| {
        let version = |bundle: &Bundle| {
            name.strip_prefix(bundle.name())?.strip_prefix('-')?.strip_suffix(std::env::consts::ARCH)?.strip_suffix('-')
        };
        [Bundle::ControlPlane, Bundle::Kubectl].iter().filter_map(version).any(|text| text.parse::<Version>().is_ok())
            || image::is_cache_entry(name)
    };
    let mut removed = vec![];
    for entry in fs::read_dir(cache()?).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let bundle = name.strip_suffix(".partial").unwrap_or(&name);
        let lock = File::open(entry.path().with_file_name(format!("{bundle}.lock")));
        // One that is locked is being fetched just now.
        if is_ours(bundle) && lock.as_ref().ok().is_none_or(|lock| lock.try_lock().is_ok()) {
            let failed = |error| Error::cluster(format!("cannot remove {}: {error}", entry.path().display()));
            fs::remove_dir_all(entry.path()).map_err(failed)?;
            removed.push(entry.path());
        }
    }
    Ok(removed)
}

impl BinarySource {
    /// Where the bundle is or would come from, in words. Nothing is fetched.
    pub fn origin(&self, bundle: Bundle, version: Version) -> Result<String> {
        let folder =
            self.bin_dir.clone().map_or_else(|| Ok::<_, Error>(cache()?.join(bundle.folder_name(version))), Ok)?;
        let has_conda = process::find_on_path(conda::PROGRAM).is_some();
        match (bundle.missing_from(&folder), self.source) {
            (None, _) => Ok(format!("is in {}", folder.display())),
            (Some(program), _) if self.bin_dir.is_some() => {
                Err(Error::cluster(format!("{} has no {program}", folder.display())))
            }
            (_, Some(Source::Conda)) if !has_conda => {
                Err(Error::cluster("micromamba is not on the PATH").help("install it, or use --source upstream"))
            }
            (_, Some(Source::Conda) | None) if has_conda => Ok("will be fetched with micromamba".into()),
            _ => Ok("will be downloaded from upstream".into()),
        }
    }
    /// Reads `KUBEDRILL_BIN_DIR` and `KUBEDRILL_SOURCE`, as the command line does when given no flags.
    pub fn from_environment() -> Self {
        let source =
            std::env::var("KUBEDRILL_SOURCE").ok().and_then(|name| clap::ValueEnum::from_str(&name, true).ok());
        Self { bin_dir: std::env::var_os("KUBEDRILL_BIN_DIR").map(Into::into), source }
    }

    /// The folder that holds the bundle's programs.
    pub fn provide(&self, bundle: Bundle, version: Version, notify: Notify, stop: &Stop) -> Result<PathBuf> {
        if let Some(folder) = &self.bin_dir {
            return match (bundle.missing_from(folder), std::path::absolute(folder)) {
                (None, Ok(folder)) => Ok(folder),
                (missing, _) => Err(Error::cluster(format!(
                    "--bin-dir {} has no {}",
                    folder.display(),
                    missing.unwrap_or("programs")
                ))
                .help(format!("it needs {}", bundle.programs().join(", ")))),
            };
        }
        let is_complete = |folder: &Path| bundle.missing_from(folder).is_none();
        cached(&bundle.folder_name(version), is_complete, notify, stop, |folder, scratch| {
            notify(Event::Note { text: format!("fetching {} {version} into {}", bundle.name(), cache()?.display()) });
            self.fetch(&Fetch { bundle, version, folder, scratch, notify, stop })
        })
    }

    fn fetch(&self, fetch: &Fetch) -> Result<()> {
        match self.source {
            Some(Source::Conda) => conda::fetch(fetch),
            None if process::find_on_path(conda::PROGRAM).is_some() => conda::fetch(fetch).or_else(|first| {
                fetch.stop.check()?;
                upstream::fetch(fetch).map_err(|second| second.detail("before that", vec![first.message]))
            }),
            Some(Source::Upstream) | None => upstream::fetch(fetch),
        }
    }
}
