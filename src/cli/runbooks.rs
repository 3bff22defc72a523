//! The runbook options, and the pages that they ask for.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use clap::Args;

use super::console;
use crate::{
    base::{CollectMap, Error, Result, error::Detail, files, text::count},
    event::{
        Event, Status,
        procedure::{MOST_ENTRIES, Procedure},
    },
    report::{
        printable,
        runbook::{self, INDEX, Rehearsal, Rehearsals},
    },
    snapshot,
};

const LARGEST_PAGE_MIB: u64 = 64;

#[derive(Args)]
#[command(next_help_heading = "Runbooks")]
pub struct RunbookOptions {
    /// Write a Markdown runbook for each scenario that passes, and an index
    #[arg(long, value_name = "DIR")]
    runbook: Option<PathBuf>,
    /// Write nothing, and fail if a page in the --runbook folder is out of date
    #[arg(long, requires = "runbook")]
    runbook_check: bool,
}

/// Nothing, unless runbooks were asked for.
pub struct Runbooks(Option<RunbookFolder>);

/// The folder, and what this run has for it.
struct RunbookFolder {
    folder: PathBuf,
    checking: bool,
    rehearsals: Rehearsals,
    /// Every run of each scenario, by its path.
    runs: BTreeMap<String, Vec<Rehearsal>>,
    errors: Vec<Error>,
}

impl RunbookOptions {
    pub fn are_wanted(&self) -> bool {
        self.runbook.is_some()
    }

    /// Checks the folder now, so that an unusable one fails before the run rather than after it.
    pub fn open(&self) -> Result<Runbooks> {
        let Some(folder) = self.runbook.clone() else { return Ok(Runbooks(None)) };
        if self.runbook_check {
            let help = "write the pages first: run without --runbook-check";
            fs::read_dir(&folder).map_err(|error| files::unreadable(&folder, &error).help(help))?;
        } else {
            files::check_writable(&folder, "runbooks")?;
        }
        committed(&folder.join(INDEX))?;
        let (rehearsals, runs) = Default::default();
        Ok(Runbooks(Some(RunbookFolder { folder, checking: self.runbook_check, rehearsals, runs, errors: vec![] })))
    }
}

/// The page as it stands; empty if there is none. Someone's own file in its place is an error.
fn committed(path: &Path) -> Result<String> {
    let text = if path.exists() { files::read_text(path, LARGEST_PAGE_MIB)? } else { String::new() };
    if text.is_empty() || runbook::is_generated(&text) {
        return Ok(text);
    }
    Err(Error::usage(format!("{} is in the way: kubedrill did not write it", path.display()))
        .help("move it, or give --runbook a folder of its own"))
}

/// Editors add and drop blank lines at the end.
fn same(a: &str, b: &str) -> bool {
    a.trim_end() == b.trim_end()
}

impl Runbooks {
    pub fn record(&mut self, at: Duration, event: &Event) {
        let Some(folder) = &mut self.0 else { return };
        let Some(rehearsal) = folder.rehearsals.record(at, event) else { return };
        // Write the change record at once: it documents a real cluster, and a second signal would end the process.
        if let Some((name, text)) = rehearsal.change_record().filter(|_| !folder.checking) {
            folder.errors.extend(files::write_whole(&folder.folder.join(name), &text).err());
        }
        folder.runs.entry(rehearsal.path.clone()).or_default().push(rehearsal);
    }

    /// Writes or checks the pages, and returns what went wrong.
    pub fn finish(&mut self) -> Vec<Error> {
        self.0.take().map(RunbookFolder::finish).unwrap_or_default()
    }
}

/// The runs that a page is made from: those on the newest Kubernetes, and none if any run failed.
fn sources(runs: &[Rehearsal]) -> Vec<&Arc<Procedure>> {
    let failed = runs.iter().any(|run| matches!(run.outcome.status, Status::Failed | Status::Error));
    let passed = runs.iter().filter(|run| !failed && run.outcome.status == Status::Passed);
    let mut procedures: Vec<_> = passed.filter_map(|run| run.procedure.as_ref()).collect();
    let newest = procedures.iter().map(|procedure| procedure.setting.version).max();
    procedures.retain(|procedure| Some(procedure.setting.version) == newest);
    procedures
}

impl RunbookFolder {
    fn finish(mut self) -> Vec<Error> {
        // Some file systems ignore case.
        let mut owners = BTreeMap::from([(INDEX.to_lowercase(), "the index")]);
        let (mut done, mut left_out) = (0, vec![]);
        for (path, runs) in &self.runs {
            let procedures = sources(runs);
            let Some(name) = procedures.first().map(|procedure| procedure.page_name()) else {
                left_out.push(printable(path));
                continue;
            };
            let result = match *owners.entry(name.to_lowercase()).or_insert(path) {
                owner if owner == path => self.settle_page(&name, &runs[0], &procedures),
                owner => Err(Error::usage(format!("{path} and {owner} would both be the runbook {name}"))
                    .help("rename the scenario, or keep both under one `scenarios` folder")),
            };
            done += usize::from(result.is_ok());
            self.errors.extend(result.err());
        }
        if done > 0 {
            let index = committed(&self.folder.join(INDEX))
                .and_then(|old| self.settle(INDEX, &old, &runbook::index(&self.pages())));
            self.errors.extend(index.err());
            let state = if self.checking { "up to date" } else { "written" };
            console::say(&format!(
                "{} {state} in {}",
                count(done, "runbook"),
                printable(&self.folder.to_string_lossy())
            ));
        }
        if !left_out.is_empty() {
            let verb = if self.checking { "checked" } else { "written" };
            console::say(&format!("no runbook {verb} for what did not pass on a cluster: {}", left_out.join(", ")));
        }
        self.errors
    }

    fn settle_page(&self, name: &str, run: &Rehearsal, procedures: &[&Arc<Procedure>]) -> Result<()> {
        if procedures.iter().any(|procedure| procedure.is_cut_short()) {
            let limit = format!("the limit of {MOST_ENTRIES} changes, checks and notes");
            return Err(Error::usage(format!("{} is too long for a runbook: it passes {limit}", run.path)));
        }
        let old = committed(&self.folder.join(name))?;
        let runbook = procedures[0].page(&run.title, &old);
        self.settle_files(name, &procedures[0].files_folder(), &runbook.files)?;
        self.settle(name, &old, &runbook.page)?;
        let mut repeats = procedures[1..].iter().map(|procedure| procedure.page(&run.title, &runbook.page));
        repeats.find(|other| *other != runbook).map_or(Ok(()), |other| {
            Err(Error::assertion(format!("the runbook of {} differs from run to run", run.path))
                .detail(Detail::DIFF, snapshot::diff(&runbook.page, &other.page))
                .help("alias() the nodes that the scenario singles out, and keep chance out of its titles and notes"))
        })
    }

    /// Writes or checks the `files` beside the page `name`. Any other generated file in `folder` is stale.
    fn settle_files(&self, name: &str, folder: &str, files: &[(String, String)]) -> Result<()> {
        let wanted: Vec<PathBuf> = files.iter().map(|(file, _)| Path::new(name).with_file_name(file)).collect();
        for (path, (_, text)) in wanted.iter().zip(files) {
            self.settle(&path.to_string_lossy(), &committed(&self.folder.join(path))?, text)?;
        }
        let is_stale = |file: &PathBuf| {
            !wanted.iter().any(|page| self.folder.join(page) == *file)
                && committed(file).is_ok_and(|text| !text.is_empty())
        };
        for file in files::walk(&self.folder.join(folder)).filter(is_stale) {
            if self.checking {
                return Err(Error::assertion(format!("{} is not part of its runbook any more", file.display()))
                    .help("to remove it, run the same without --runbook-check"));
            }
            fs::remove_file(&file).map_err(|error| files::unwritable(&file, &error))?;
        }
        Ok(())
    }

    fn settle(&self, name: &str, old: &str, new: &str) -> Result<()> {
        let path = self.folder.join(name);
        let stale = |what: &str| {
            Error::assertion(format!("{} {what}", path.display()))
                .help("to write it, run the same without --runbook-check")
        };
        match self.checking {
            _ if same(old, new) => Ok(()),
            false => files::write_whole(&path, new),
            true if old.is_empty() => Err(stale("is missing")),
            true => Err(stale("is out of date").detail(Detail::DIFF, snapshot::diff(old, new))),
        }
    }

    /// The text of each Markdown file in the folder, by its path there.
    fn pages(&self) -> BTreeMap<String, String> {
        let read = |file: PathBuf| {
            let name = file.strip_prefix(&self.folder).ok()?.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            Some((name, files::read_text(&file, LARGEST_PAGE_MIB).ok()?))
        };
        files::walk(&self.folder)
            .filter(|file| file.extension().is_some_and(|extension| extension == "md"))
            .filter_map(read)
            .collect_map()
    }
}
