//! Exit statuses.

use crate::{
    base::{Error, ErrorKind},
    event::{Outcome, Status},
};

/// In rising order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Passed,
    Failed,
    Usage,
    Cluster,
    Interrupted,
    IncompleteRollback,
}

impl Exit {
    pub fn code(self) -> u8 {
        match self {
            Self::Passed => 0,
            Self::Failed => 1,
            Self::Usage => 2,
            Self::Cluster => 3,
            Self::IncompleteRollback => 4,
            Self::Interrupted => 130,
        }
    }

    pub fn for_error(error: &Error) -> Self {
        match error.kind {
            ErrorKind::Skipped => Self::Passed,
            ErrorKind::Assertion | ErrorKind::Refused | ErrorKind::Violation => Self::Failed,
            ErrorKind::Usage | ErrorKind::Rejected => Self::Usage,
            ErrorKind::Cluster => Self::Cluster,
            ErrorKind::Interrupted => Self::Interrupted,
            ErrorKind::IncompleteRollback => Self::IncompleteRollback,
        }
    }

    /// A run in which everything was skipped has not passed.
    pub fn for_run(outcomes: &[Outcome], interrupted: bool) -> Self {
        let nothing_ran = outcomes.iter().all(|outcome| outcome.status == Status::Skipped);
        let errors = outcomes.iter().flat_map(|outcome| &outcome.errors).map(Self::for_error);
        errors
            .chain(nothing_ran.then_some(Self::Usage))
            .chain(interrupted.then_some(Self::Interrupted))
            .max()
            .unwrap_or(Self::Passed)
    }
}
