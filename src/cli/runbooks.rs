//! The runbook options, and the pages that they ask for.

use std::time::Duration;

use clap::Args;

use crate::model::{Error, Result, event::Event};

#[derive(Args)]
#[command(next_help_heading = "Runbooks")]
pub struct RunbookOptions {}

pub struct Runbooks;

impl RunbookOptions {
    pub fn open(&self) -> Result<Runbooks> {
        Ok(Runbooks)
    }
}

impl Runbooks {
    pub fn record(&mut self, _at: Duration, _event: &Event) {}

    /// Writes or checks the pages, and returns what went wrong.
    pub fn finish(&mut self) -> Vec<Error> {
        vec![]
    }
}
