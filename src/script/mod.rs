//! The Rhai engine and its thin bindings to [`crate::drill`]. No Kubernetes logic lives here.

mod arguments;
#[macro_use]
mod binder;
mod bindings;
mod captures;
mod catalogue;
mod check;
mod choices;
mod compare;
mod discarded;
mod engine;
mod errors;
mod evidence;
mod fields;
mod header;
mod host;
mod last_statement;
mod memory;
mod parameters;
pub mod reference;
mod required_faults;
mod types;
mod values;

use std::{path::Path, sync::Arc};

use host::Host;

use crate::{
    base::{Result, files},
    drill::Drill,
};

pub use check::check;
pub use engine::module_file;
pub use evidence::purpose;
pub use header::Header;
pub use parameters::Parameters;

const LARGEST_SCRIPT_MIB: u64 = 1;
/// Parsing, nested closures and deep manifests need far more than a thread's default.
const STACK_SIZE: usize = 256 << 20;

/// Does `work` on a new thread that has room for a script. `None` if the thread could not start, or crashed.
pub fn on_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    let thread = std::thread::Builder::new().name("scenario".into()).stack_size(STACK_SIZE);
    std::thread::scope(|scope| thread.spawn_scoped(scope, work).ok()?.join().ok())
}

/// A file whose name starts with `_` is a module for `import`, not a scenario.
pub fn is_module(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"_"))
}

pub fn read(path: &Path) -> Result<String> {
    files::read_text(path, LARGEST_SCRIPT_MIB)
}

/// Runs the script `text`, which was read from `path`.
pub fn run(drill: &Drill, path: &Path, text: &str, parameters: &Parameters) -> Result<()> {
    let host = Arc::new(Host::new(drill.clone(), parameters.clone()));
    let engine = engine::build(&host);
    let ast = host.compile(&engine, path, text)?;
    // If the backend cannot inject a fault that the script needs, skip the scenario before it changes anything.
    required_faults::find(&ast).into_iter().try_for_each(|fault| drill.settings().launcher.supports(fault))?;
    host.outcome(engine.run_ast(&ast), &path.display().to_string())
}
