//! Rendering manifests with the user's own Helm or Kustomize.

use std::path::Path;

use serde_json::Value;

use super::{Drill, Handle};
use crate::{
    base::{Error, ErrorKind, Result, files, process},
    cluster::manifest,
};

#[derive(Debug, Default)]
pub struct HelmOptions {
    pub release: Option<String>,
    /// Files, relative to the script.
    pub value_files: Vec<String>,
    pub values: Option<Value>,
    /// By dotted path.
    pub set: Vec<(String, Value)>,
}

impl Drill {
    pub fn helm(&self, chart: &str, options: &HelmOptions) -> Result<Vec<Handle>> {
        // Helm would take a mistyped folder for the name of a repository.
        if chart.starts_with(['.', '/']) || !chart.contains('/') {
            self.must_exist(chart)?;
        }
        options.value_files.iter().try_for_each(|file| self.must_exist(file))?;
        let live = self.live()?;
        let mut command: Vec<String> = ["helm", "template", "--include-crds", "--skip-tests"].map(Into::into).into();
        command.extend([format!("--namespace={}", live.namespace), format!("--kube-version={}", live.version)]);
        command.extend(options.value_files.iter().map(|file| format!("--values={file}")));
        let unwritable = |error| Error::cluster(format!("cannot write the chart's values: {error}"));
        let inline = tempfile::NamedTempFile::new().map_err(unwritable)?;
        if let Some(values) = &options.values {
            std::fs::write(&inline, values.to_string()).map_err(unwritable)?;
            command.push(format!("--values={}", inline.path().display()));
        }
        // As JSON, commas and backslashes in a value stay text.
        command.extend(options.set.iter().map(|(path, value)| format!("--set-json={path}={value}")));
        command.extend(["--".to_owned()].into_iter().chain(options.release.clone()).chain([chart.to_owned()]));
        self.apply_rendered(&format!("<helm template {chart}>"), &command)
    }

    pub fn kustomize(&self, folder: &str) -> Result<Vec<Handle>> {
        self.must_exist(folder)?;
        let tool = if process::find_on_path("kustomize").is_some() {
            ["kustomize", "build"]
        } else {
            ["kubectl", "kustomize"]
        };
        self.apply_rendered(&format!("<kustomize {folder}>"), &[tool[0], tool[1], "--", folder].map(String::from))
    }

    fn must_exist(&self, path: &str) -> Result<()> {
        let path = self.resolve(Path::new(path));
        std::fs::metadata(&path).map(drop).map_err(|error| files::unreadable(&path, &error))
    }

    fn apply_rendered(&self, name: &str, command: &[String]) -> Result<Vec<Handle>> {
        self.forbid_in_condition("change the cluster")?;
        let output = self.act(self.live()?, |executor| executor.run(command))?;
        if output.code != 0 {
            return Err(Error::new(
                ErrorKind::Rejected,
                format!("{} could not render it:\n{}", command[0], output.last_words().join("\n")),
            ));
        }
        self.apply(manifest::from_text(name, &output.stdout)?)
    }
}
