//! The options that say which scenarios are meant.

use std::{collections::BTreeSet, path::PathBuf};

use clap::Args;

use crate::{
    base::{Error, Result, Shard, inputs::Inputs, text::count},
    suite::{self, Scenario},
};

#[derive(Args)]
pub struct Selection {
    /// Scenario files, or folders to search
    #[arg(default_value = "scenarios")]
    paths: Vec<PathBuf>,
    /// Only scenarios with one of these tags
    #[arg(long, value_delimiter = ',')]
    tag: Vec<String>,
    /// Only scenarios whose path or title contains this
    #[arg(long, value_name = "TEXT")]
    filter: Option<String>,
    /// Only this share of them, such as 1/4
    #[arg(long, value_name = "N/TOTAL")]
    shard: Option<Shard>,
}

impl Selection {
    /// Changes when a scenario is made, saved or removed, whether or not it is selected.
    pub fn inputs(&self) -> Inputs {
        let inputs = Inputs::default();
        self.paths.iter().for_each(|path| inputs.note(path, suite::scenarios_at));
        inputs
    }

    /// Selecting nothing is an error, so that a typo cannot pass for a green run.
    pub fn scenarios(&self) -> Result<Vec<Scenario>> {
        let mut scenarios = suite::discover(&self.paths)?;
        let known: BTreeSet<String> = scenarios.iter().flat_map(|scenario| scenario.header.tags.clone()).collect();
        // With `--tag`, malformed tags are an error, or a scenario meant to have the tag would be silently left out.
        if let Some(error) =
            scenarios.iter().find_map(|scenario| scenario.header_error.clone()).filter(|_| !self.tag.is_empty())
        {
            return Err(error);
        }
        let filter = self.filter.as_deref().unwrap_or_default();
        scenarios.retain(|scenario| {
            let tagged = self.tag.is_empty() || self.tag.iter().any(|tag| scenario.header.tags.contains(tag));
            // The tags of a file that cannot be read are unknown, and its error must not be lost.
            (tagged || scenario.text.is_err())
                && (scenario.path.to_string_lossy().contains(filter) || scenario.title().contains(filter))
        });
        if scenarios.is_empty() {
            return Err(self.no_match(&known));
        }
        for unknown in self.tag.iter().filter(|tag| !known.contains(*tag)) {
            super::console::complain(&format!("warning: no scenario has the tag {unknown:?}"));
        }
        let Some(shard) = self.shard else { return Ok(scenarios) };
        let (all, chosen) = (scenarios.len(), shard.of(scenarios, Scenario::real_path));
        if chosen.is_empty() {
            let error = Error::usage(format!("shard {shard} is empty: the selection has {}", count(all, "scenario")));
            return Err(error.help("use fewer shards"));
        }
        Ok(chosen)
    }

    fn no_match(&self, known_tags: &BTreeSet<String>) -> Error {
        let tags = (!self.tag.is_empty()).then(|| format!("--tag {}", self.tag.join(",")));
        let asked: Vec<String> =
            tags.into_iter().chain(self.filter.iter().map(|text| format!("--filter {text:?}"))).collect();
        let error = Error::usage(format!("no scenario matches {}", asked.join(" and ")));
        match self.tag.iter().find(|tag| !known_tags.contains(*tag)) {
            Some(unknown) => error.suggest(unknown, known_tags.iter().map(String::as_str)),
            None => error,
        }
    }
}
