//! What `simulate()` tells simulated kubelets about an image.

use std::time::Duration;

use wildmatch::WildMatch;

use super::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerFate {
    Ready,
    NeverReady,
    CrashLoop,
    ImagePullError,
    Complete,
    Fail,
    Running,
}

const FATES: [(&str, ContainerFate); 7] = [
    ("ready", ContainerFate::Ready),
    ("never-ready", ContainerFate::NeverReady),
    ("crash-loop", ContainerFate::CrashLoop),
    ("image-pull-error", ContainerFate::ImagePullError),
    ("complete", ContainerFate::Complete),
    ("fail", ContainerFate::Fail),
    ("running", ContainerFate::Running),
];

impl ContainerFate {
    pub fn parse(word: &str) -> Result<Self> {
        FATES.iter().find(|(name, _)| *name == word).map(|(_, fate)| *fate).ok_or_else(|| {
            Error::usage(format!("{word:?} is not a container state")).suggest(word, FATES.map(|(name, _)| name))
        })
    }

    pub fn word(self) -> &'static str {
        FATES.iter().find(|(_, fate)| *fate == self).map_or("", |(name, _)| name)
    }
}

#[derive(Clone, Debug)]
pub struct Behaviour {
    pub image: WildMatch,
    pub fate: ContainerFate,
    /// Counted from the container's start, or from the call for one already running.
    pub after: Option<Duration>,
}
