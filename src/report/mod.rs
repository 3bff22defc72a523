//! Reports: events in, text out. Nothing here prints.

pub mod audit;
mod diagnostic;
pub mod github;
mod html;
mod json;
mod junit;
mod plan;
mod record;
mod remarks;
pub mod runbook;
mod sketch;
pub mod style;
mod terminal;
#[cfg(test)]
mod tests;
mod timeline;

pub use diagnostic::{detail, render as diagnostic};

pub use plan::Plan;
pub use record::Record;
pub use style::printable;
pub use terminal::Terminal;

use crate::base::Result;

/// What the report options can write out.
pub trait Reportable: Default {
    fn html(&self) -> Result<String>;
    fn junit(&self) -> Result<String>;
    fn json(&self) -> Result<String>;
    /// GitHub's workflow commands.
    fn annotations(&self, locate: github::Locate) -> Vec<String>;
    /// GitHub's step summary.
    fn summary(&self) -> String;
}

impl Reportable for Record {
    fn html(&self) -> Result<String> {
        html::render(self)
    }

    fn junit(&self) -> Result<String> {
        junit::render(self)
    }

    fn json(&self) -> Result<String> {
        Ok(json::render(self))
    }

    fn annotations(&self, locate: github::Locate) -> Vec<String> {
        github::annotations(self, locate)
    }

    fn summary(&self) -> String {
        github::summary(self)
    }
}
