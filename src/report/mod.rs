//! Reports: events in, text out. Nothing here prints.

mod diagnostic;
mod json;
pub mod runbook;
mod style;
mod terminal;

pub use diagnostic::render as diagnostic;
pub use json::JsonReport;
pub use style::printable;
pub use terminal::Terminal;
