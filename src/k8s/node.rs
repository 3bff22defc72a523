//! What a Node's conditions mean.

use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantNames};

use super::taint::Taint;
use crate::base::{Result, text};

/// What a node can run short of.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, Display, EnumString, VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Pressure {
    Memory,
    Disk,
    Pid,
}

impl Pressure {
    pub const ALL: [Self; 3] = [Self::Memory, Self::Disk, Self::Pid];

    pub fn parse(word: &str) -> Result<Self> {
        text::variant(word, || format!("there is no {word:?} pressure"))
    }

    pub fn taint(self) -> Taint {
        Taint::for_condition(&format!("{self}-pressure"))
    }

    pub fn condition(self) -> &'static str {
        match self {
            Self::Memory => "MemoryPressure",
            Self::Disk => "DiskPressure",
            Self::Pid => "PIDPressure",
        }
    }
}
