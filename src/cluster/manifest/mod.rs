//! Reading manifests as kubectl reads them, remembering where each object came from.

mod clean;
mod node;
mod outline;
mod parse;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::Value;

use crate::{
    base::{Error, Location, Order, Result, files},
    k8s::Json,
};

pub use parse::{indenting_tab, yaml_documents};

pub const LARGEST_FILE_MIB: u64 = 64;

/// A file, or text from a script or a tool.
#[derive(Debug)]
struct Source {
    name: String,
    text: String,
}

/// One object to apply.
#[derive(Clone, Debug)]
pub struct Manifest {
    pub object: Value,
    /// The source, which document of it, and the way from there to this object.
    origin: Option<(Arc<Source>, usize, Vec<String>)>,
}

/// Reads a file, or the `.yaml`, `.yml` and `.json` files directly in a folder.
pub fn load(path: &Path) -> Result<Vec<Manifest>> {
    let mut manifests = vec![];
    for file in files_at(path)? {
        manifests.extend(read(&file.display().to_string(), files::read_text(&file, LARGEST_FILE_MIB)?)?);
    }
    non_empty(manifests, &path.display().to_string())
}

pub fn from_text(name: &str, text: &str) -> Result<Vec<Manifest>> {
    non_empty(all_in(name, text)?, name)
}

/// The same for a text that may hold no object.
pub fn all_in(name: &str, text: &str) -> Result<Vec<Manifest>> {
    read(name, text.trim_start_matches('\u{FEFF}').to_owned())
}

pub fn from_value(object: Value) -> Result<Vec<Manifest>> {
    let mut manifests = vec![];
    Manifest { object, origin: None }.unpack(&mut manifests)?;
    non_empty(manifests, "the list")
}

/// Whether a file's name ends as a manifest's does.
pub fn has_extension(file: &Path) -> bool {
    let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
    ["yaml", "yml", "json"].iter().any(|known| extension == *known)
}

pub fn files_at(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let entries = fs::read_dir(path).map_err(|error| files::unreadable(path, &error))?;
    let is_manifest = |file: &PathBuf| {
        // Skip hidden files, such as editor lock files and macOS's `._*`, which have the same extension.
        let hidden = file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        has_extension(file) && !hidden && !file.is_dir()
    };
    let mut found: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).filter(is_manifest).collect();
    found.order();
    Ok(found)
}

/// Whether text may hold a Secret, and so must not be quoted.
fn names_secret(text: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric()).any(|word| word == "Secret")
}

fn non_empty(manifests: Vec<Manifest>, name: &str) -> Result<Vec<Manifest>> {
    if manifests.is_empty() { Err(Error::usage(format!("{name} holds no Kubernetes object"))) } else { Ok(manifests) }
}

/// Parses the manifests in `text`. Unlike [`from_text`], it accepts text with no objects.
pub fn read(name: &str, text: String) -> Result<Vec<Manifest>> {
    let source = Arc::new(Source { name: name.into(), text });
    let mut manifests = vec![];
    for (index, object) in parse::documents(&source)?.into_iter().enumerate() {
        Manifest { object, origin: Some((source.clone(), index, vec![])) }.unpack(&mut manifests)?;
    }
    Ok(manifests)
}

impl Manifest {
    pub fn kind(&self) -> &str {
        self.object["kind"].text()
    }

    /// The name of its file, or of the text that it was read from.
    pub fn source(&self) -> Option<&str> {
        self.origin.as_ref().map(|(source, ..)| &*source.name)
    }

    /// The file that it came from, if it came from one.
    pub fn file(&self) -> Option<&str> {
        self.source().filter(|name| Path::new(name).is_file())
    }

    /// Checks the object and adds it, or for a List its items.
    fn unpack(mut self, into: &mut Vec<Self>) -> Result<()> {
        if self.object.is_null() {
            return Ok(());
        }
        if !self.object.is_object() {
            return Err(self
                .blame(Error::usage("this is not a Kubernetes object: it needs apiVersion, kind and metadata"), &[]));
        }
        if self.kind().ends_with("List") && self.object.get("items").is_some() {
            for (index, item) in self.object["items"].items().iter().enumerate() {
                let mut origin = self.origin.clone();
                if let Some((_, _, path)) = &mut origin {
                    path.extend(["items".into(), index.to_string()]);
                }
                Self { object: item.clone(), origin }.unpack(into)?;
            }
            return Ok(());
        }
        if let Some(path) = clean::template_left_in(&self.object) {
            return Err(self.blame(parse::unrendered_template(), &path));
        }
        for path in [&["apiVersion"][..], &["kind"], &["metadata", "name"]] {
            let value = path.iter().fold(&self.object, |parent, key| &parent[key]);
            if value.text().is_empty() {
                let problem = if value.is_null() { "is missing" } else { "must be a string that is not empty" };
                let path: Vec<String> = path.iter().map(|key| (*key).into()).collect();
                return Err(self.blame(Error::usage(format!("{} {problem}", path.join("."))), &path));
            }
        }
        clean::for_apply(&mut self.object);
        into.push(self);
        Ok(())
    }

    /// Adds the manifest location of the field that the API server's error names, or else that of the object.
    pub fn locate(&self, error: Error) -> Error {
        let path = outline::field_in(&error.message);
        self.blame(error, &path)
    }

    fn blame(&self, error: Error, path: &[String]) -> Error {
        let Some((source, document, prefix)) = &self.origin else { return error };
        let (line, column) = outline::position(&source.text, *document, &[prefix, path].concat()).unwrap_or((1, 1));
        let mut location = Location::new(&source.name, &source.text, line, column);
        if self.kind() == "Secret" || names_secret(&location.text) {
            location.text.clear();
        }
        error.at(location)
    }
}

/// YAML, unless kubectl would read it as something else: to kubectl, a bare `on` is true.
pub fn to_text(object: &Value) -> String {
    let reads_back = |text: &String| {
        let is_plain = !text.contains(|c: char| c.is_control() && c != '\n') && !text.ends_with("\n\n");
        is_plain && from_text("", text).is_ok_and(|read| matches!(&read[..], [one] if one.object == *object))
    };
    serde_yaml::to_string(object).ok().filter(reads_back).unwrap_or_else(|| format!("{object:#}"))
}

#[cfg(test)]
mod tests;
