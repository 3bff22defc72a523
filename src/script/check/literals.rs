//! Checking the arguments of a binding, where they are literals.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
};

use rhai::{Dynamic, Expr, FnCallExpr, ImmutableString, Map};

use super::walk::Walk;
use crate::{
    base::{Error, error::Cause, files},
    script::{
        arguments::{Form, Parameter},
        catalogue::Signature,
        errors,
        types::Type,
    },
};

/// What is wrong with each manifest, by its folder and path: many scenarios may apply one large file.
pub type Verdicts = HashMap<(PathBuf, ImmutableString), Option<Error>>;

/// A map that holds only `value`, under these nested keys.
fn nested(keys: &[&str], value: Dynamic) -> Dynamic {
    keys.iter().rev().fold(value, |inner, key| Map::from([((*key).into(), inner)]).into())
}

/// The file's name, if the error is that it is not there.
fn missing_file(error: &Error) -> Option<&str> {
    let Some(Cause::MissingFile(path)) = error.cause.as_deref() else { return None };
    path.file_name()?.to_str()
}

impl Walk<'_> {
    pub fn literal(&self, expression: &Expr) -> Option<Dynamic> {
        match expression {
            Expr::Variable(variable, ..) if variable.2.is_empty() => self.lookup(&variable.1)?.constant.clone(),
            _ => expression.get_literal_value(None),
        }
    }

    /// In a method call, `types` starts with the receiver's.
    pub fn check_arguments(&mut self, signature: &Signature, call: &FnCallExpr, types: &[Type]) {
        let from_the_end = signature.parameters.iter().rev().zip(call.args.iter().rev()).zip(types.iter().rev());
        for ((parameter, argument), given) in from_the_end {
            let earlier = self.findings.len();
            if parameter.form == Form::Options {
                self.check_options(parameter, &[], argument);
            }
            let error = match self.literal(argument) {
                _ if self.findings.len() > earlier => None,
                Some(value) => self.judge_once(signature, parameter, &value),
                None if parameter.form.types().iter().any(|wanted| given.fits(wanted.id())) => None,
                None => {
                    let wanted =
                        if parameter.form == Form::Duration { "a duration" } else { parameter.form.types()[0].noun() };
                    Some(Error::usage(format!("expected {wanted}, not {}", given.noun())))
                }
            };
            if let Some(error) = error {
                self.report(error, argument.start_position());
            }
            // A mistake in an outer key, such as a pool's name, shows in each option below it.
            let mut found = self.findings.split_off(earlier);
            found.dedup_by(|a, b| a.message == b.message);
            for error in found {
                let help = self.general_help(signature, parameter, &error);
                self.findings.push(errors::or_help(error, &help));
            }
        }
    }

    fn general_help(&self, signature: &Signature, parameter: &Parameter, error: &Error) -> String {
        match signature.name {
            _ if missing_file(error).is_some() => "paths start from the scenario's folder".into(),
            "apply" | "apply_yaml" => {
                "write YAML or JSON in which each object has apiVersion, kind and metadata.name".into()
            }
            name if parameter.form == Form::Options => {
                format!("`kubedrill reference` describes the options of {name}()")
            }
            name => format!("call it as {}", self.language.catalogue.forms(name).join(" or ")),
        }
    }

    /// Tries each option by itself, which finds every mistake, each at its own place, even beside values that are
    /// not literals.
    fn check_options(&mut self, parameter: &Parameter, keys: &[&str], value: &Expr) {
        let values: Vec<(&Expr, Dynamic)> = match value {
            Expr::Map(map, _) => {
                for (key, value) in &map.0 {
                    let keys = [keys, &[key.name.as_str()]].concat();
                    match self.judge(parameter, &nested(&keys, Dynamic::UNIT)) {
                        Some(error) if error.cause.as_deref() == Some(&Cause::UnknownOption(key.name.to_string())) => {
                            self.report(error, key.pos)
                        }
                        _ => self.check_options(parameter, &keys, value),
                    }
                }
                return;
            }
            _ if keys.is_empty() => return,
            Expr::Array(items, _) => {
                items.iter().filter_map(|item| Some((item, Dynamic::from_array(vec![self.literal(item)?])))).collect()
            }
            _ => self.literal(value).map(|literal| (value, literal)).into_iter().collect(),
        };
        for (place, literal) in values {
            if let Some(error) = self
                .judge(parameter, &nested(keys, literal))
                .filter(|error| error.cause.as_deref() != Some(&Cause::MissingOption))
            {
                self.report(error, place.start_position());
            }
        }
    }

    /// Where the script's paths start. For a module that is the folder of whichever scenario runs it.
    fn folders(&self) -> Vec<&Path> {
        let scenarios = self.visible.iter().filter(|script| !script.is_module());
        let mut folders: Vec<&Path> = scenarios.map(|script| files::folder_of(&script.path)).collect();
        folders.dedup();
        folders
    }

    /// The value's error, but only if it is invalid from every folder that the script may run in.
    fn judge(&self, parameter: &Parameter, value: &Dynamic) -> Option<Error> {
        let error = match &self.folders()[..] {
            [] => parameter.check(value, None).err(),
            folders => {
                let errors: Option<Vec<Error>> =
                    folders.iter().map(|folder| parameter.check(value, Some(folder)).err()).collect();
                errors?.into_iter().next()
            }
        };
        error.filter(|error| !self.may_be_made(error))
    }

    fn judge_once(&mut self, signature: &Signature, parameter: &Parameter, value: &Dynamic) -> Option<Error> {
        let key = match (signature.name, &self.folders()[..], value.clone().into_immutable_string()) {
            ("apply", [folder], Ok(path)) if self.commands().next().is_none() => (folder.to_path_buf(), path),
            _ => return self.judge(parameter, value),
        };
        let verdict = self.verdicts.get(&key).cloned().unwrap_or_else(|| self.judge(parameter, value));
        self.verdicts.insert(key, verdict.clone());
        verdict
    }

    fn commands(&self) -> impl Iterator<Item = &ImmutableString> {
        self.visible.iter().flat_map(|script| &script.facts.commands)
    }

    /// Whether the error is about a missing file that one of the script's commands names, and so may write.
    fn may_be_made(&self, error: &Error) -> bool {
        missing_file(error).is_some_and(|name| self.commands().any(|command| command.contains(name)))
    }
}
