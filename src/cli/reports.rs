//! The report options, and the files that they ask for.

use std::{path::PathBuf, time::Duration};

use clap::Args;

use crate::{
    cluster::files,
    model::{Error, Result, event::Event},
    report::JsonReport,
};

#[derive(Args)]
#[command(next_help_heading = "Reports")]
pub struct ReportOptions {
    /// Write a JSON report
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

pub struct Reports {
    json: Option<(PathBuf, JsonReport)>,
}

impl ReportOptions {
    /// An unwritable path shows now and not after the run, and no older report is taken for this run's.
    pub fn open(&self) -> Result<Reports> {
        let json = self.json.clone().map(|path| (path, JsonReport::default()));
        if let Some((path, report)) = json.as_ref().filter(|(path, _)| !path.starts_with("/dev")) {
            files::write_whole(path, &report.text())?;
        }
        Ok(Reports { json })
    }
}

impl Reports {
    pub fn record(&mut self, at: Duration, event: &Event) {
        self.json.iter_mut().for_each(|(_, report)| report.record(at, event));
    }

    /// Writes every report, and returns what went wrong.
    pub fn finish(&mut self) -> Vec<Error> {
        self.json.iter().filter_map(|(path, report)| files::write_whole(path, &report.text()).err()).collect()
    }
}
