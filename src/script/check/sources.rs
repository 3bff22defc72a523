//! Reading and parsing scripts, and following their imports.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use rhai::{AST, Engine, ImmutableString, Position};

use super::facts::Facts;
use crate::{
    base::{Error, Location},
    script::{
        self, discarded,
        engine::module_file,
        errors::{self, or_help},
        last_statement,
    },
};

#[derive(Default)]
pub struct Script {
    pub path: PathBuf,
    text: String,
    /// Absent if the file cannot be read or parsed.
    pub ast: Option<AST>,
    pub facts: Facts,
    /// The script behind each alias, unless that is uncertain.
    pub modules: HashMap<ImmutableString, Option<usize>>,
    pub importers: Vec<usize>,
    /// What went wrong in loading it.
    pub findings: Vec<Error>,
}

impl Script {
    pub fn place(&self, error: Error, position: Position) -> Error {
        let (line, column) = (position.line().unwrap_or(1), position.position().unwrap_or(1));
        error.at(Location::new(&self.path.display().to_string(), &self.text, line, column))
    }

    pub fn is_module(&self) -> bool {
        crate::script::is_module(&self.path)
    }
}

struct Loader<'a> {
    engine: &'a Engine,
    scripts: Vec<Script>,
    by_identity: HashMap<PathBuf, usize>,
    /// The scripts whose top level would still be running.
    in_progress: Vec<usize>,
}

/// Each file once, however many import it.
pub fn load(engine: &Engine, files: &[PathBuf]) -> Vec<Script> {
    let mut loader = Loader { engine, scripts: vec![], by_identity: HashMap::new(), in_progress: vec![] };
    for file in files {
        if let Err(error) = loader.load(file) {
            loader.scripts.push(Script { path: file.clone(), findings: vec![error], ..Script::default() });
        }
    }
    loader.scripts
}

impl Loader<'_> {
    fn load(&mut self, path: &Path) -> Result<usize, Error> {
        let identity = path.canonicalize().unwrap_or_else(|_| path.into());
        if let Some(index) = self.by_identity.get(&identity) {
            return Ok(*index);
        }
        let mut script = Script { path: path.into(), text: script::read(path)?, ..Script::default() };
        match self.engine.compile(&script.text) {
            Ok(ast) => {
                let discarded = discarded::find(&ast).into_iter().chain(last_statement::find(&ast));
                script.findings = discarded.map(|(error, position)| script.place(error, position)).collect();
                (script.facts, script.ast) = (Facts::of(&ast), Some(ast));
            }
            Err(cause) => {
                let error = or_help(
                    errors::from_syntax(&cause),
                    "look here and just before; the rest of the file is not checked",
                );
                script.findings.push(script.place(error, cause.position()));
            }
        }
        script.findings.extend(script::Header::parse(path, &script.text).err());
        let index = self.scripts.len();
        self.by_identity.insert(identity, index);
        self.scripts.push(script);
        self.follow_imports(index);
        Ok(index)
    }

    fn follow_imports(&mut self, index: usize) {
        self.in_progress.push(index);
        for import in std::mem::take(&mut self.scripts[index].facts.imports) {
            let module = import.path.and_then(|path| {
                // An import inside a function or a branch may never run, and so closes no cycle.
                let outer = (!import.always_runs).then(|| std::mem::take(&mut self.in_progress));
                let loaded = self.import(index, &module_file(&self.scripts[index].path, &path));
                if let Some(outer) = outer {
                    self.in_progress = outer;
                }
                let script = &mut self.scripts[index];
                loaded.map_err(|error| script.findings.push(script.place(error, import.position))).ok()
            });
            let known = self.scripts[index].modules.entry(import.alias).or_insert(module);
            *known = module.filter(|_| *known == module);
        }
        self.in_progress.pop();
    }

    fn import(&mut self, importer: usize, file: &Path) -> Result<usize, Error> {
        let module =
            self.load(file).map_err(|error| or_help(error, "imports start from the importing file's folder"))?;
        if self.in_progress.contains(&module) {
            return Err(errors::import_cycle(file).help("move what is shared into a module that imports neither"));
        }
        self.scripts[module].importers.push(importer);
        Ok(module)
    }
}

/// The script and all that import it, directly or not.
pub fn with_importers(scripts: &[Script], index: usize) -> Vec<&Script> {
    let (mut found, mut next) = (vec![index], 0);
    while let Some(script) = found.get(next).map(|index| &scripts[*index]) {
        for importer in &script.importers {
            if !found.contains(importer) {
                found.push(*importer);
            }
        }
        next += 1;
    }
    found.into_iter().map(|index| &scripts[index]).collect()
}
