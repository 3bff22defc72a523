//! Taking one program out of a container image, into the cache.

mod layers;
mod registry;

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    io::Read,
    path::{Path, PathBuf},
};

use oci_client::Reference;
use parking_lot::Mutex;
use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use layers::FileSystem;
use registry::Registry;

use super::{ARCHITECTURE, cache, cached, create_executable};
use crate::{
    base::{CollectMap, Error, ErrorKind, Result, Stop, files, text},
    event::{Event, Notify},
    k8s::Json,
    spec::controller::parse_image,
};

const PREFIX: &str = "image-";
/// The files of a cache entry: for a program, how to run it; for a tag, the digest that it had last.
const DESCRIPTION: &str = "program.json";
const DIGEST: &str = "digest";
const LARGEST_IMAGE_MIB: i64 = 2048;
/// Where a container runtime looks if the image has no PATH.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Whether a tag that is in the cache is looked up again.
#[derive(Clone, Copy, PartialEq)]
pub enum Freshness {
    Latest,
    /// For a tag that never moves.
    Cached,
}

/// A program, and how its image would run it.
#[derive(Serialize, Deserialize)]
pub struct Program {
    pub path: PathBuf,
    pub leading_args: Vec<String>,
    /// They follow the leading ones, unless others are given.
    pub default_args: Vec<String>,
    pub env: BTreeMap<String, String>,
}

pub struct Images {
    may_pull: bool,
    /// The registries that could not be reached, so that no later scenario waits for them again.
    unreachable: Mutex<HashMap<String, Error>>,
}

/// A key is hashed, so that nothing from a registry or a script becomes a path.
fn entry_name(key: &str) -> String {
    format!("{PREFIX}{}", text::hex(digest(&SHA256, format!("{ARCHITECTURE} {key}").as_bytes()).as_ref()))
}

pub(super) fn is_cache_entry(name: &str) -> bool {
    name.strip_prefix(PREFIX).is_some_and(|hash| hash.len() == 64 && hash.chars().all(|c| c.is_ascii_hexdigit()))
}

fn read_program(folder: &Path) -> Option<Program> {
    let program: Program = serde_json::from_slice(&fs::read(folder.join(DESCRIPTION)).ok()?).ok()?;
    Some(Program { path: folder.join(program.path), ..program }).filter(|program| program.path.is_file())
}

impl Images {
    pub fn new(may_pull: bool) -> Self {
        Self { may_pull, unreachable: Mutex::default() }
    }

    /// Reads `KUBEDRILL_NO_PULL`, as the command line does when given no flags.
    pub fn from_environment() -> Self {
        use clap::builder::{FalseyValueParser, TypedValueParser};
        let value = std::env::var_os("KUBEDRILL_NO_PULL").unwrap_or_default();
        Self::new(!FalseyValueParser::new().parse_ref(&clap::Command::default(), None, &value).unwrap_or(true))
    }

    /// Skips if the image cannot be had here: it may not be pulled, its registry is out of reach, or it is for other
    /// machines.
    pub fn provide(
        &self,
        image: &str,
        entrypoint: Option<&str>,
        freshness: Freshness,
        notify: Notify,
        stop: &Stop,
    ) -> Result<Program> {
        let reference = parse_image(image)?;
        let entry = |digest: &str| entry_name(&format!("{digest} {}", entrypoint.unwrap_or_default()));
        let (cache, tag_entry) = (cache()?, entry_name(&reference.whole()));
        let last_digest = || fs::read_to_string(cache.join(&tag_entry).join(DIGEST)).ok();
        let known = reference.digest().map(Into::into).or_else(last_digest);
        let kept = known.as_ref().and_then(|digest: &String| read_program(&cache.join(entry(digest))));
        let pull = || {
            let registry = self.connect(&reference, stop)?;
            let digest = reference.digest().map_or_else(|| registry.digest_of_tag(), |digest| Ok(digest.into()))?;
            let folder = cached(
                &entry(&digest),
                |folder| read_program(folder).is_some(),
                notify,
                stop,
                |folder, scratch| {
                    notify(Event::Progress { activity: format!("fetching {image}") });
                    unpack(&registry, &digest, entrypoint, [folder, scratch], notify)
                },
            )?;
            if known.as_ref() != Some(&digest) {
                files::write_whole(&cache.join(&tag_entry).join(DIGEST), &digest)?;
            }
            read_program(&folder).ok_or_else(|| Error::cluster(format!("{} has been emptied", folder.display())))
        };
        let is_settled = reference.digest().is_some() || freshness == Freshness::Cached || !self.may_pull;
        let result = match kept {
            Some(program) if is_settled => Ok(program),
            kept => match (pull(), kept) {
                (Err(error), Some(program)) if self.note_if_unreachable(&reference, &error) => {
                    notify(Event::Warning { text: format!("using {image} as it was last fetched: {}", error.message) });
                    Ok(program)
                }
                (pulled, _) => pulled.inspect_err(|error| _ = self.note_if_unreachable(&reference, error)),
            },
        };
        result.map_err(|error| {
            if error.kind == ErrorKind::Interrupted { error } else { error.context(format_args!("cannot get {image}")) }
        })
    }

    fn connect<'a>(&self, reference: &Reference, stop: &'a Stop) -> Result<Registry<'a>> {
        if !self.may_pull {
            return Err(Error::skipped(
                "it is not in the cache, and --no-pull is set; `kubedrill fetch --image` gets it",
            ));
        }
        let earlier = self.unreachable.lock().get(reference.registry()).cloned();
        earlier.map_or_else(|| Registry::of(reference, stop), Err)
    }

    fn note_if_unreachable(&self, reference: &Reference, error: &Error) -> bool {
        let is_unreachable = registry::is_unreachable(error);
        self.unreachable.lock().extend(is_unreachable.then(|| (reference.registry().into(), error.clone())));
        is_unreachable
    }
}

/// The program's name and its arguments, by a container runtime's rules. `path` is still that name.
fn command_of(config: &Value, entrypoint: Option<&str>) -> Result<Program> {
    let words = |key: &str| -> Vec<String> { config[key].items().iter().map(|word| word.text().into()).collect() };
    let (mut leading_args, mut default_args) = match entrypoint {
        Some(entrypoint) => (vec![entrypoint.into()], vec![]),
        None => (words("Entrypoint"), words("Cmd")),
    };
    let first = [&mut leading_args, &mut default_args].into_iter().find(|words| !words.is_empty());
    let name = first.ok_or_else(|| Error::usage("it names no program").help("name one with `entrypoint`"))?.remove(0);
    let variable = |pair: &String| pair.split_once('=').map(|(name, value)| (name.into(), value.into()));
    Ok(Program {
        path: name.into(),
        leading_args,
        default_args,
        env: words("Env").iter().filter_map(variable).collect_map(),
    })
}

fn unpack(
    registry: &Registry,
    digest: &str,
    entrypoint: Option<&str>,
    [folder, scratch]: [&Path; 2],
    notify: Notify,
) -> Result<()> {
    let manifest = registry.manifest(digest)?;
    let size = manifest.layers.iter().fold(manifest.config.size, |sum, layer| sum.saturating_add(layer.size.max(0)));
    if size > LARGEST_IMAGE_MIB << 20 {
        return Err(Error::usage(format!("it has {} MiB, and the limit is {LARGEST_IMAGE_MIB} MiB", size >> 20)));
    }
    let config_file = scratch.join("config");
    registry.download(&manifest.config, &config_file, &|_| {})?;
    let config: Value = serde_json::from_str(&files::read_text(&config_file, 8)?)
        .map_err(|error| Error::cluster(format!("its configuration is not JSON: {error}")))?;
    if (config["os"].text(), config["architecture"].text()) != ("linux", ARCHITECTURE) {
        return Err(registry::for_other_machines());
    }
    let mut program = command_of(&config["config"], entrypoint)?;
    notify(Event::Note { text: format!("fetching {}@{digest} into {}", registry.repository(), cache()?.display()) });
    let mut file_system = FileSystem::default();
    for (number, layer) in (1..).zip(&manifest.layers) {
        let (file, of) = (scratch.join(format!("layer-{number}")), manifest.layers.len());
        let progress =
            |bytes: u64| format!("fetching layer {number} of {of}: {} of {} MiB", bytes >> 20, layer.size >> 20);
        registry.download(layer, &file, &|bytes| notify(Event::Progress { activity: progress(bytes) }))?;
        file_system
            .add(file, &layer.media_type)
            .map_err(|error| error.context(format_args!("layer {}", layer.digest)))?;
    }
    // The image's PATH and HOME name folders that this machine does not have.
    let search_path = program.env.remove("PATH").unwrap_or_else(|| DEFAULT_PATH.into());
    program.env.remove("HOME");
    let name = std::mem::take(&mut program.path);
    let candidates: Vec<PathBuf> = match name.components().count() {
        1 => search_path.split(':').map(|folder| Path::new(folder).join(&name)).collect(),
        _ => vec![Path::new(config["config"]["WorkingDir"].text()).join(&name)],
    };
    let only_one_file = "only one file is taken from an image; name the program itself with `entrypoint`";
    let found = candidates.iter().find_map(|path| file_system.find(path)).zip(name.file_name());
    let (file, file_name) =
        found.ok_or_else(|| Error::usage(format!("it has no file {}", name.display())).help(only_one_file))?;
    // Some programs look at their own name.
    program.path = Path::new("bin").join(file_name);
    let destination = folder.join(&program.path);
    let unwritable = |error| files::unwritable(&destination, &error);
    let mut output =
        fs::create_dir(folder.join("bin")).and_then(|()| create_executable(&destination)).map_err(unwritable)?;
    file_system.copy(file, &mut output)?;
    let mut magic = [0; 4];
    if fs::File::open(&destination).and_then(|mut file| file.read_exact(&mut magic)).is_err()
        || magic != elf::abi::ELFMAGIC
    {
        return Err(Error::usage(format!("its {} is not a compiled program", name.display())).help(only_one_file));
    }
    files::write_whole(&folder.join(DESCRIPTION), &serde_json::json!(program).to_string())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_program_is_the_entrypoint_or_else_the_first_word_of_the_command() {
        let words = |config: Value, entrypoint| {
            let Program { path, leading_args, default_args, .. } = command_of(&config, entrypoint).unwrap();
            json!([path, leading_args, default_args])
        };
        let both = json!({ "Entrypoint": ["/manager", "run"], "Cmd": ["--help"] });
        assert_eq!(words(both.clone(), None), json!(["/manager", ["run"], ["--help"]]));
        assert_eq!(words(both, Some("other")), json!(["other", [], []]));
        assert_eq!(words(json!({ "Entrypoint": null, "Cmd": ["/a", "--help"] }), None), json!(["/a", [], ["--help"]]));
        assert_eq!(command_of(&json!({}), None).err().unwrap().message, "it names no program");
    }
}
