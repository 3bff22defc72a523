//! What a reader must know about a run even if it passed. Every report shows these.

use serde::Serialize;

use super::record::Run;
use crate::{base::Location, event::Event};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Sort {
    Warning,
    Assumption,
    Loss,
}

impl Sort {
    pub fn word(self) -> &'static str {
        match self {
            Self::Warning => "warning",
            Self::Assumption => "assumption",
            Self::Loss => "loss",
        }
    }
}

#[derive(Serialize)]
pub(super) struct Remark<'a> {
    #[serde(skip)]
    pub sort: Sort,
    #[serde(skip_serializing_if = "Option::is_none")]
    object: Option<&'a str>,
    message: &'a str,
    #[serde(flatten)]
    pub location: Option<&'a Location>,
}

impl<'a> Remark<'a> {
    pub fn of(event: &'a Event) -> Option<Self> {
        let (sort, object, message, location) = match event {
            Event::Warning { text } => (Sort::Warning, None, text, None),
            Event::Doubt { text, location } => (Sort::Warning, None, text, location.as_ref()),
            Event::Assumption { object, text } => (Sort::Assumption, Some(&**object), text, None),
            Event::Loss { object, text } => (Sort::Loss, Some(&**object), text, None),
            _ => return None,
        };
        Some(Self { sort, object, message, location })
    }

    /// With the place or the object in front.
    pub fn text(&self) -> String {
        let place = self.location.map(|at| format!("{}:{}", at.file, at.line));
        place.as_deref().or(self.object).map_or(self.message.into(), |lead| format!("{lead}: {}", self.message))
    }
}

impl Run {
    pub(super) fn remarks(&self) -> impl Iterator<Item = Remark<'_>> {
        self.events.iter().filter_map(|(_, event)| Remark::of(event))
    }
}
