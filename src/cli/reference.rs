//! `kubedrill reference`.

use super::console;
use crate::{model::Result, script::reference, suite::Exit};

pub fn execute() -> Result<Exit> {
    console::say(&reference::page()?);
    Ok(Exit::Passed)
}
