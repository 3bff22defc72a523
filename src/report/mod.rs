//! Reports: events in, text out. Nothing here prints.

mod diagnostic;

pub mod github;
pub mod html;
pub mod json;
pub mod junit;
mod plan;
mod record;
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
