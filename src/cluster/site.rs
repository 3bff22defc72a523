//! Where an existing cluster is, and how to reach it again after a crash.

use std::path::{Path, PathBuf};

use super::kubeconfig::Connection;
use crate::base::{Result, text::shell_line, workspace::Workspace};

/// Where a cluster is.
pub struct Site {
    kubeconfig: Option<PathBuf>,
    pub context: String,
    pub recovery_command: String,
    /// Holds a kubeconfig that is ours.
    _workspace: Option<Workspace>,
}

impl Site {
    pub fn new(kubeconfig: Option<&Path>, context: &str) -> Self {
        let file = kubeconfig.map(|path| path.to_string_lossy());
        let file = file.iter().flat_map(|path| ["--kubeconfig", path]);
        let words: Vec<&str> = ["kubedrill", "recover", "--context", context].into_iter().chain(file).collect();
        Self {
            kubeconfig: kubeconfig.map(Into::into),
            context: context.into(),
            recovery_command: shell_line(&words),
            _workspace: None,
        }
    }

    pub fn from_text(kubeconfig: &str, context: String, recovery_command: String) -> Result<Self> {
        let workspace = Workspace::create()?;
        Ok(Self {
            kubeconfig: Some(workspace.write("kubeconfig", kubeconfig)?),
            context,
            recovery_command,
            _workspace: Some(workspace),
        })
    }

    pub fn connect(&self) -> Result<Connection> {
        Connection::open(self.kubeconfig.as_deref(), &self.context)
    }
}
