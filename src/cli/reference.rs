//! `kubedrill reference`.

use super::console;
use crate::{base::Result, script::reference, suite::Exit};

pub fn execute() -> Result<Exit> {
    console::say(&reference::page()?);
    Ok(Exit::Passed)
}
