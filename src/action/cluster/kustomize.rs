//! Rendering a folder with the user's own Kustomize.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::{
    action::{
        Definition, On,
        arguments::{self, checked_text},
        definition::Returned,
        form,
    },
    base::{Result, files, process},
    cluster::manifest,
    drill::Drill,
    event::Reach,
    k8s::Json,
};

pub static ACTION: Definition = Definition {
    name: "kustomize",
    on: On::Cluster,
    reach: Reach::Objects,
    forms: &[form!(|call, folder: Folder| kustomize(call.drill, &folder.0))],
    faults: &[],
    gives: "[Handle]",
    text: "Renders a folder with your `kustomize`, or else `kubectl`, then applies it.",
    example: r#"assert(kustomize("overlay").all(|applied| applied.exists));"#,
};

checked_text!(Folder, |path, folder| arguments::must_exist(folder, &path.0));

const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// The kustomization in `folder`, if it has one.
pub fn file_in(folder: &Path) -> Option<PathBuf> {
    FILE_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// The program that renders a kustomization, and its subcommand.
pub fn command() -> [&'static str; 2] {
    if process::find_on_path("kustomize").is_some() { ["kustomize", "build"] } else { ["kubectl", "kustomize"] }
}

fn strings_in(value: &Value) -> Vec<&str> {
    let parts = value.items().iter().chain(value.entries().map(|(_, part)| part));
    value.as_str().into_iter().chain(parts.flat_map(strings_in)).collect()
}

/// A kustomization's files and those of its bases. Any text in it that is the path of a file is taken to name one.
pub fn files_of(folder: &Path) -> Vec<PathBuf> {
    let (mut found, mut queue) = (BTreeSet::new(), vec![folder.to_owned()]);
    while let Some(path) = queue.pop() {
        // Bases may name each other.
        let Some(path) = path.canonicalize().ok().filter(|path| found.insert(path.clone())) else { continue };
        for file in FILE_NAMES.map(|name| path.join(name)) {
            let text = files::read_text(&file, manifest::LARGEST_FILE_MIB).unwrap_or_default();
            let kustomization = Value::Array(manifest::yaml_documents(&text).unwrap_or_default());
            // A generator's file can be written `KEY=PATH`.
            let named = strings_in(&kustomization).into_iter().filter_map(|text| text.rsplit('=').next());
            queue.extend(named.map(|name| path.join(name)).chain([file]));
        }
    }
    found.into_iter().filter(|path| path.is_file()).collect()
}

fn kustomize(drill: &Drill, folder: &str) -> Result<Returned> {
    drill.input(folder, files_of);
    arguments::must_exist(Some(&drill.settings().folder), folder)?;
    let [program, verb] = command();
    super::apply::apply_rendered(
        drill,
        &format!("<kustomize {folder}>"),
        &[program, verb, "--", folder].map(String::from),
    )
}
