//! Finding mistakes in scripts without running them.
//!
//! Only what is certain is reported: where a value's type or content cannot be known, anything goes.

mod calls;
mod facts;
mod literals;
mod sources;
mod walk;

use std::{any::TypeId, collections::HashMap, path::PathBuf};

use rhai::Engine;

use super::{bindings, catalogue::Catalogue, engine, fields::Fields, reference, types::Type};
use crate::base::{Error, Result};

pub(super) use calls::COMPARISONS;
pub(super) use facts::body_of;
pub(super) use walk::closure_in;

pub struct Checked {
    /// How many files were read, imported ones included.
    pub scripts: usize,
    /// File by file, in the order of their lines.
    pub findings: Vec<Error>,
}

/// Everything that a script can call.
struct Language {
    catalogue: Catalogue,
    /// What each binding gives, by the name of its entry in the reference.
    results: HashMap<String, Type>,
    /// The parameter types of each overload of Rhai's own functions.
    standard: HashMap<String, Vec<Vec<TypeId>>>,
}

impl Language {
    fn of(engine: &Engine) -> Result<Self> {
        let binder = bindings::all();
        let rhais = engine.collect_fn_metadata(
            None,
            |function| Some((function.metadata.name.to_string(), function.metadata.param_types.to_vec())),
            true,
        );
        let mut standard = HashMap::<_, Vec<_>>::new();
        for (name, types) in rhais
            .into_iter()
            .chain(binder.replacements.into_iter().map(|replacement| (replacement.name, replacement.types)))
        {
            let as_map = |id| if id == TypeId::of::<Fields>() { Type::Map.id() } else { id };
            standard.entry(name).or_default().push(types.into_iter().map(as_map).collect());
        }
        // Our own takes every argument that Rhai's would.
        standard.remove("sleep");
        Ok(Self { catalogue: binder.catalogue, results: reference::results()?, standard })
    }
}

/// Checks the scenarios and modules in `files`, and the modules that they import.
pub fn check(files: &[PathBuf]) -> Result<Checked> {
    let work = || {
        let engine = engine::unbound();
        let language = Language::of(&engine)?;
        let scripts = sources::load(&engine, files);
        let mut verdicts = literals::Verdicts::default();
        let findings = (0..scripts.len()).flat_map(|index| walk::findings(&language, &scripts, index, &mut verdicts));
        Ok(Checked { scripts: scripts.len(), findings: findings.collect() })
    };
    super::on_large_stack(work)
        .unwrap_or_else(|| Err(Error::usage("the check could not start, or crashed; please report this")))
}
