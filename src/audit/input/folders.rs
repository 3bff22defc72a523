//! Finding the manifests in a folder, as repositories keep them: plain files, charts and kustomizations, at any depth.

use std::{
    collections::{BTreeSet, HashMap},
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::Regex;

use super::{Input, Source, foreign, is_ours, is_workload, key_of, render};
use crate::{
    action::cluster::{helm::DEFAULT_RELEASE, kustomize},
    base::{Error, Order, Result, files, text::shorten},
    cluster::manifest::{self, Manifest},
    trial::wording::some_of,
};

const MOST_FILES: usize = 20_000;
/// These hold other people's code.
const THIRD_PARTY: [&str; 2] = ["node_modules", "vendor"];

const UNUSED: &str = "the kustomization above it does not use it";

/// Manifests, and the way in which a script can apply them.
type Part = (Source, Vec<Manifest>);

fn is_chart(folder: &Path) -> bool {
    folder.join("Chart.yaml").is_file()
}

/// Whether text that could not be read as manifests was meant to hold some.
fn is_meant_as_manifest(text: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        let kinds = "Deployment|StatefulSet|DaemonSet|Job|Pod|Service|PodDisruptionBudget";
        Regex::new(&format!(
            r#"(?m)^(?:\{{.*?|\s+"|)(?:apiVersion"?\s*:\s*["']?([\w./-]+)|kind"?\s*:\s*["']?(?:{kinds})\b)"#
        ))
        .expect("the pattern is valid")
    });
    SIGN.captures_iter(text).any(|sign| sign.get(1).is_none_or(|version| foreign::is_built_in(version.as_str())))
}

/// The folders below `root` that hold YAML or JSON, less those inside a chart. Of two variants, production comes first.
fn folders_below(root: &Path) -> Result<Vec<PathBuf>> {
    let is_candidate = |file: &PathBuf| manifest::has_extension(file) || file.ends_with("Kustomization");
    let found: Vec<PathBuf> = files::walk(root).filter(is_candidate).take(MOST_FILES + 1).collect();
    if found.len() > MOST_FILES {
        return Err(Error::usage(format!("{} holds more than {MOST_FILES} YAML and JSON files", root.display()))
            .help("name the folders that hold your manifests"));
    }
    let folders: BTreeSet<&Path> = found.iter().filter_map(|file| file.parent()).collect();
    let is_reachable = |folder: &&Path| *folder != root && !above(folder, root).any(is_chart);
    let mut folders: Vec<PathBuf> = folders.into_iter().filter(is_reachable).map(Into::into).collect();
    folders.order_by_key(|folder| !folder.strip_prefix(root).unwrap_or(folder).iter().any(is_production));
    Ok(folders)
}

/// The folders directly in `root` that lead to those `below` it.
fn topmost(root: &Path, below: &[PathBuf]) -> BTreeSet<PathBuf> {
    below.iter().filter_map(|deep| Some(root.join(deep.strip_prefix(root).ok()?.iter().next()?))).collect()
}

fn is_production(name: &std::ffi::OsStr) -> bool {
    name == "prod" || name == "production"
}

/// The folders between `folder` and `root`.
fn above<'a>(folder: &'a Path, root: &'a Path) -> impl Iterator<Item = &'a Path> {
    folder.ancestors().skip(1).take_while(move |ancestor| *ancestor != root && ancestor.starts_with(root))
}

/// Charts that are found together need names of their own.
fn release_for(chart: &Path) -> String {
    let name = chart.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    Some(words.join("-")).filter(|name| (1..=40).contains(&name.len())).unwrap_or(DEFAULT_RELEASE.into())
}

/// The objects that two variants of one application would both define.
fn identities(parts: &[Part]) -> impl Iterator<Item = (String, String, String)> {
    let manifests = parts.iter().flat_map(|(_, manifests)| manifests);
    manifests
        .filter(|manifest| is_workload(manifest) || manifest.kind() == "Service")
        .map(key_of)
        .map(|(kind, namespace, name)| (kind, if namespace == "default" { String::new() } else { namespace }, name))
}

impl Input {
    pub(super) fn add_folder(&mut self, folder: &Path, is_recursive: bool) -> Result<()> {
        let before = self.manifests.len();
        if let Some(part) = self.rendered(folder, DEFAULT_RELEASE)? {
            let (source, manifests) = part?;
            if matches!(source, Source::Kustomization(_)) {
                let used = kustomize::files_of(folder);
                let is_used = |path: &PathBuf| {
                    path.canonicalize().is_ok_and(|path| used.iter().any(|file| file.starts_with(&path)))
                };
                for unused in topmost(folder, &folders_below(folder)?).iter().filter(|path| !is_used(path)) {
                    self.leave_out(unused.display(), UNUSED);
                }
            }
            self.add(source, manifests);
            return Ok(());
        }
        let own = self.plain_files(folder, &BTreeSet::new(), false)?;
        let defined = identities(&own).map(|key| (key, folder.to_owned())).collect();
        own.into_iter().for_each(|(source, manifests)| self.add(source, manifests));
        let below = folders_below(folder)?;
        if is_recursive || !self.manifests[before..].iter().any(is_workload) {
            self.search(folder, &below, defined)?;
        } else {
            for skipped in topmost(folder, &below) {
                self.leave_out(skipped.display(), "it is a subfolder, which only -R reads");
            }
        }
        if self.manifests.len() == before && self.not_audited.is_empty() {
            return Err(Error::usage(format!("{} holds no Kubernetes object", folder.display()))
                .help("an audit reads .yaml, .yml and .json files, charts and kustomizations"));
        }
        Ok(())
    }

    /// `None` if the folder is neither a chart nor a kustomization. The inner error is about this folder alone.
    fn rendered(&mut self, folder: &Path, release: &str) -> Result<Option<Result<Part>>> {
        let (source, manifests) = match kustomize::file_in(folder) {
            Some(file) => {
                self.files.extend([file.clone()].into_iter().chain(kustomize::files_of(folder)));
                (Source::Kustomization(folder.into()), render::kustomization(folder, &file)?)
            }
            None if is_chart(folder) => {
                self.files.extend([folder.join("Chart.yaml")].into_iter().chain(files::walk(folder).filter(|file| {
                    // An earlier report may lie in the chart's folder.
                    file.extension().is_some_and(|extension| extension == "yaml" || extension == "tpl")
                })));
                let source = Source::Chart { folder: folder.into(), release: release.into() };
                (source, render::chart(folder, release, &self.charts)?)
            }
            None => return Ok(None),
        };
        Ok(Some(manifests.map(|manifests| (source, manifests))))
    }

    /// The files directly in `folder`, less those in `taken`: as one part if a script could apply the whole folder.
    fn plain_files(&mut self, folder: &Path, taken: &BTreeSet<PathBuf>, is_nested: bool) -> Result<Vec<Part>> {
        let (mut parts, mut is_whole) = (vec![], true);
        for file in manifest::files_at(folder)? {
            let is_taken = file.canonicalize().is_ok_and(|file| taken.contains(&file));
            match if is_taken || file.ends_with("kubedrill.yaml") { None } else { self.plain_file(&file, is_nested)? } {
                Some(manifests) if manifests.is_empty() => {}
                Some(manifests) => {
                    self.files.push(file.clone());
                    parts.push((Source::Path(file), manifests));
                }
                None => is_whole = false,
            }
        }
        let has_twins = is_nested && identities(&parts).collect::<BTreeSet<_>>().len() < identities(&parts).count();
        if is_whole && !has_twins && !parts.is_empty() {
            parts =
                vec![(Source::Path(folder.into()), parts.into_iter().flat_map(|(_, manifests)| manifests).collect())];
        }
        Ok(parts)
    }

    /// `None` if the file holds something else than manifests.
    fn plain_file(&mut self, file: &Path, is_nested: bool) -> Result<Option<Vec<Manifest>>> {
        let text = files::read_text(file, manifest::LARGEST_FILE_MIB)?;
        if is_ours(&text) {
            return Ok(None);
        }
        let is_manifest = is_meant_as_manifest(&text);
        // A template, or an object that its tool names.
        let is_unfinished = is_nested && (text.contains("{{") || text.contains("generateName"));
        match manifest::read(&file.display().to_string(), text) {
            Err(error) if is_manifest && is_unfinished => self.leave_out(file.display(), &error.message),
            Err(_) if !is_manifest => self.other_files.push(file.display().to_string()),
            Ok(all) if !all.is_empty() && all.iter().all(foreign::is_for_a_tool) => {
                self.other_files.push(file.display().to_string())
            }
            result => return result.map(Some),
        }
        Ok(None)
    }

    /// `defined` says where each workload and Service so far has come from.
    fn search(
        &mut self,
        root: &Path,
        folders: &[PathBuf],
        mut defined: HashMap<(String, String, String), PathBuf>,
    ) -> Result<()> {
        let mut included = BTreeSet::new();
        for (folder, file) in folders.iter().filter_map(|folder| Some((folder, kustomize::file_in(folder)?))) {
            let own = file.canonicalize().unwrap_or(file);
            included.extend(kustomize::files_of(folder).into_iter().filter(|file| *file != own));
        }
        let mut bases = vec![];
        for folder in folders {
            let mut way = above(folder, root).chain([&**folder]);
            if let Some(theirs) = way.find(|step| THIRD_PARTY.iter().any(|name| step.ends_with(name))) {
                self.leave_out(theirs.display(), "it holds other people's code");
                continue;
            }
            if kustomize::file_in(folder)
                .is_some_and(|file| file.canonicalize().is_ok_and(|file| included.contains(&file)))
            {
                bases.push(folder.display().to_string());
                continue;
            }
            let parts = self.nested_parts(root, folder, &included)?;
            let clash_of = |parts: &[Part], defined: &HashMap<_, PathBuf>| {
                identities(parts).find_map(|key| {
                    Some(format!("{} defines the {} {} too", defined.get(&key)?.display(), key.0, key.2))
                })
            };
            let of_folder = clash_of(&parts, &defined);
            for part in parts.into_iter().map(|part| [part]) {
                if let Some(clash) = of_folder.clone().or_else(|| clash_of(&part, &defined)) {
                    let others: Vec<String> = identities(&part)
                        .filter(|key| key.0 != "Service" && !defined.contains_key(key))
                        .map(|(kind, _, name)| format!("{}/{name}", kind.to_lowercase()))
                        .collect();
                    let with = if others.is_empty() { String::new() } else { format!(", with {}", some_of(&others)) };
                    self.leave_out(
                        part[0].0.path().display(),
                        &format!("{clash}, so this was left out{with}; audit it by itself"),
                    );
                    continue;
                }
                defined.extend(identities(&part).map(|key| (key, part[0].0.path().to_owned())));
                let [(source, manifests)] = part;
                self.add(source, manifests);
            }
        }
        self.remark("read only as part of the kustomizations that use them", bases);
        Ok(())
    }

    fn nested_parts(&mut self, root: &Path, folder: &Path, included: &BTreeSet<PathBuf>) -> Result<Vec<Part>> {
        match self.rendered(folder, &release_for(folder))? {
            Some(Ok(part)) => return Ok(vec![part]),
            Some(Err(error)) => self.leave_out(folder.display(), &shorten(&error.message.replace('\n', " "), 400)),
            None if above(folder, root).any(|ancestor| kustomize::file_in(ancestor).is_some()) => {
                let is_included = |file: &PathBuf| file.canonicalize().is_ok_and(|file| included.contains(&file));
                if !manifest::files_at(folder)?.iter().any(is_included) {
                    self.leave_out(folder.display(), UNUSED);
                }
            }
            None => return self.plain_files(folder, included, true),
        }
        Ok(vec![])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_manifest_is_told_from_other_yaml() {
        for text in [
            "apiVersion: v1\nkind: [",
            "apiversion: x\nkind: Deployment",
            "{ \"apiVersion\": \"apps/v1\", ",
            "{\n  \"kind\": \"Pod\"",
        ] {
            assert!(is_meant_as_manifest(text), "{text}");
        }
        for text in [
            "replicas: 3",
            "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster",
            "server:\n  kind: Deployment",
            "kind: PodMonitor",
        ] {
            assert!(!is_meant_as_manifest(text), "{text}");
        }
    }
}
