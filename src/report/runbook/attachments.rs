//! Manifests that are too long for a page, and go in files beside it.

use std::cell::RefCell;

use serde_json::Value;

use crate::k8s::Json;

/// The first line of each. Only a file that starts with it is ever replaced or removed.
pub const MARK: &str = "# kubedrill runbook file, format 1. Edit the scenario, not this file.";
/// The shell variable for the folder of the page.
pub const FOLDER: &str = "PAGE_FOLDER";

pub struct Attachments {
    /// Beside the page.
    folder: String,
    /// Each by its path from the page's folder.
    files: RefCell<Vec<(String, String)>>,
}

impl Attachments {
    pub fn in_folder(folder: String) -> Self {
        Self { folder, files: RefCell::default() }
    }

    /// Returns the path, which is named after the `first` object in `text`.
    pub fn add(&self, first: &Value, text: &str) -> String {
        let (text, mut files) = (format!("{MARK}\n{text}"), self.files.borrow_mut());
        let plain = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
        let stem: String = first["kind"].text().chars().map(plain).collect();
        if let Some((path, _)) = files.iter().find(|(_, contents)| *contents == text) {
            return path.clone();
        }
        let path = format!("{}/{}-{stem}.yaml", self.folder, files.len() + 1);
        files.push((path.clone(), text));
        path
    }

    pub fn files(&self) -> Vec<(String, String)> {
        self.files.borrow().clone()
    }
}
