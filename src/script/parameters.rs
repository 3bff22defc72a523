//! What `--set` gives to `param()`.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use parking_lot::Mutex;

/// Clones share the record of what was read.
#[derive(Clone, Default)]
pub struct Parameters {
    values: BTreeMap<String, String>,
    read: Arc<Mutex<BTreeSet<String>>>,
}

impl Parameters {
    pub fn new(values: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { values: values.into_iter().collect(), read: Arc::default() }
    }

    pub(super) fn get(&self, name: &str) -> Option<&String> {
        self.read.lock().insert(name.into());
        self.values.get(name)
    }

    /// The names that no script asked for, which may be typos.
    pub fn unread(&self) -> impl Iterator<Item = &String> {
        self.values.keys().filter(|name| !self.read.lock().contains(*name))
    }
}
