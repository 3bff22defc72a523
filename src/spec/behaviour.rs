//! What `simulate()` tells simulated kubelets about an image.

use std::time::Duration;

use strum::{Display, EnumString, VariantNames};
use wildmatch::WildMatch;

use crate::base::{Result, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Display, EnumString, VariantNames)]
#[strum(serialize_all = "kebab-case")]
pub enum ContainerFate {
    Ready,
    NeverReady,
    CrashLoop,
    ImagePullError,
    Complete,
    Fail,
    Running,
}

impl ContainerFate {
    pub fn parse(word: &str) -> Result<Self> {
        text::variant(word, || format!("{word:?} is not a container state"))
    }
}

#[derive(Clone, Debug)]
pub struct Behaviour {
    pub image: WildMatch,
    pub fate: ContainerFate,
    /// Counted from the container's start, or from the call for one already running.
    pub after: Option<Duration>,
}
