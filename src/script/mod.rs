//! The Rhai engine and its thin bindings to [`crate::drill`]. No Kubernetes logic lives here.

#[macro_use]
mod arguments;
#[macro_use]
mod binder;
mod bindings;
mod captures;
mod catalogue;
mod check;
mod compare;
mod engine;
mod errors;
mod evidence;
mod fields;
mod foresight;
mod header;
mod host;
mod options;
pub mod reference;
mod types;
mod values;

use std::{collections::BTreeMap, path::Path, sync::Arc};

pub use check::check;
pub use header::Header;
use host::Host;

use crate::{cluster::files, drill::Drill, model::Result};

const LARGEST_SCRIPT_MIB: u64 = 1;

pub fn read(path: &Path) -> Result<String> {
    files::read_text(path, LARGEST_SCRIPT_MIB)
}

/// Runs the script `text`, which was read from `path`. `parameters` are what `param()` gives.
pub fn run(drill: &Drill, path: &Path, text: &str, parameters: &BTreeMap<String, String>) -> Result<()> {
    let host = Arc::new(Host::new(drill.clone(), parameters.clone()));
    let engine = engine::build(&host);
    let ast = host.compile(&engine, path, text)?;
    foresight::faults(&ast).into_iter().try_for_each(|fault| drill.foresee(fault))?;
    host.outcome(engine.run_ast(&ast), &path.display().to_string())
}
