//! Where each failed run keeps its artifacts.

use std::path::{Component, Path, PathBuf};

use super::Run;

pub struct Artifacts {
    folder: PathBuf,
    /// Under `folder`, artifacts mirror the scenario's path relative to this folder.
    project: PathBuf,
}

impl Artifacts {
    pub fn new(folder: PathBuf, project: &Path) -> Self {
        Self { folder, project: project.canonicalize().unwrap_or_default() }
    }

    pub(super) fn folder_for(&self, run: &Run, is_repeated: bool) -> PathBuf {
        let script = run.scenario.real_path().with_extension("");
        let parts = script.strip_prefix(&self.project).unwrap_or(&script).components();
        let below: PathBuf = parts.filter(|part| matches!(part, Component::Normal(_))).collect();
        let seed = if is_repeated { format!("-seed-{}", run.seed) } else { String::new() };
        self.folder.join(below).join(format!("{}-{}{seed}", run.launcher.name(), run.launcher.version()))
    }
}
