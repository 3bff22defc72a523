//! Runbooks, their index and change records, as Markdown.

mod attachments;
mod checklists;
mod commands;
mod index;
mod loops;
mod markdown;
mod names;
mod page;
mod record;
mod recorder;
mod rollback;
mod shell_loop;
mod steps;
mod verify;
mod waits;

pub use recorder::Recording;

use std::{sync::Arc, time::Duration};

use crate::event::{
    Event, Outcome,
    procedure::{MOST_ENTRIES, Procedure},
};

pub use index::{INDEX, index};

/// The first line of a page. Only a file that starts with one of these marks is ever replaced.
const PAGE_MARK: &str = "<!-- kubedrill runbook, format 1. Edit the scenario, not this page. -->";
const INDEX_MARK: &str = "<!-- kubedrill runbook index, format 1. It is written anew with each page. -->";

/// Whether kubedrill wrote this page, index or file beside a page.
pub fn is_generated(text: &str) -> bool {
    text.starts_with("<!-- kubedrill runbook") || text.starts_with("# kubedrill runbook file")
}

#[derive(PartialEq)]
pub struct Runbook {
    pub page: String,
    /// The manifests beside it, by their paths from its folder.
    pub files: Vec<(String, String)>,
}

/// One finished run of a scenario.
pub struct Rehearsal {
    /// As the user gave it.
    pub path: String,
    pub title: String,
    /// Absent if the scenario never had a cluster.
    pub procedure: Option<Arc<Procedure>>,
    pub outcome: Outcome,
    /// The cluster time at which its rollback was over.
    ended: Duration,
}

/// Gathers the events of one scenario after another.
#[derive(Default)]
pub struct Rehearsals {
    /// The path and the title.
    started: [String; 2],
    procedure: Option<(Duration, Arc<Procedure>)>,
}

impl Rehearsals {
    /// Returns the rehearsal that this event ends, if it ends one.
    pub fn record(&mut self, at: Duration, event: &Event) -> Option<Rehearsal> {
        match event {
            Event::Started { path, title, .. } => self.started = [path, title].map(String::clone),
            Event::Procedure(procedure) => self.procedure = Some((at, procedure.clone())),
            Event::Secrets(secrets) => self.started[1] = secrets.hidden(&self.started[1]),
            Event::Finished(outcome) => {
                let [path, title] = std::mem::take(&mut self.started);
                let (ended, procedure) = self.procedure.take().unzip();
                let (outcome, ended) = (outcome.clone(), ended.unwrap_or(at));
                return Some(Rehearsal { path, title, procedure, outcome, ended });
            }
            _ => {}
        }
        None
    }
}

impl Procedure {
    /// The script's path under `scenarios`, without its extension.
    fn stem(&self) -> &str {
        let path = self.source.strip_prefix("scenarios/").unwrap_or(&self.source);
        path.rsplit_once('.').filter(|(_, extension)| !extension.contains('/')).map_or(path, |(stem, _)| stem)
    }

    /// Where its page goes, in the folder of runbooks.
    pub fn page_name(&self) -> String {
        format!("{}.md", self.stem())
    }

    /// Where the files beside its page go, in the folder of runbooks.
    pub fn files_folder(&self) -> String {
        format!("{}.files", self.stem())
    }

    pub fn is_cut_short(&self) -> bool {
        self.entries.len() > MOST_ENTRIES
    }

    /// `committed` is the page as it stands. Its waiting times are kept where they are still about right.
    pub fn page(&self, title: &str, committed: &str) -> Runbook {
        page::write(self, title, committed)
    }
}
