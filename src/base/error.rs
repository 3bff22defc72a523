//! The one error type. Its kind decides what may catch it and how a run ends.

use serde::Serialize;

/// A result whose error is kubedrill's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms of who has to act.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// A check does not hold. The only kind that `eventually` retries.
    Assertion,
    /// The cluster or a command refused an operation.
    Refused,
    /// The API server rejected a manifest or patch as invalid.
    Rejected,
    /// The scenario failed and nothing may catch it: a broken invariant, a timeout.
    Violation,
    /// A mistake in a script, a manifest or the command line.
    Usage,
    /// The cluster could not be started or reached.
    Cluster,
    /// The backend cannot do what the scenario needs.
    Skipped,
    /// A signal ended the run.
    Interrupted,
    /// Something that the scenario changed is still there.
    IncompleteRollback,
}

impl ErrorKind {
    /// Whether `assert_fails` accepts this as the failure it expects.
    pub(crate) fn is_catchable(self) -> bool {
        matches!(self, Self::Assertion | Self::Refused | Self::Rejected)
    }
}

/// A place in a script or manifest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Location {
    /// The path, as the user gave it.
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// The line itself, so that reports need not read the file.
    pub text: String,
}

impl Location {
    pub(crate) fn new(file: &str, source: &str, line: usize, column: usize) -> Self {
        let text = source.lines().nth(line.saturating_sub(1)).unwrap_or_default();
        Self { file: file.into(), line: line.max(1), column: column.max(1), text: super::text::shorten(text, 1000) }
    }
}

/// Evidence that goes with an error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Detail {
    /// What the lines are, such as `last read`.
    pub title: String,
    /// One fact a line.
    pub lines: Vec<String>,
}

impl Detail {
    /// The title of a detail whose lines are a unified diff.
    pub(crate) const DIFF: &str = "diff";
}

/// Why a scenario, or one operation in it, did not succeed.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct Error {
    /// The class of failure.
    pub kind: ErrorKind,
    /// The cause.
    pub message: String,
    /// What to do about it.
    pub help: Option<String>,
    /// Innermost first: a manifest's line comes before the script line that applied it.
    pub locations: Vec<Location>,
    /// What was seen.
    pub details: Vec<Detail>,
    #[serde(skip)]
    pub(crate) cause: Option<Box<Cause>>,
}

/// Why an error arose, for the code that treats some causes specially.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    MissingObject,
    UnknownField,
    MissingPermission,
    MissingFile(std::path::PathBuf),
    UnknownOption(String),
    MissingOption,
    NoVirtualClock,
    /// The registry does not have the image, or not for this user.
    NoSuchImage,
    UnreachableRegistry,
    /// `explore()` saw it, and the cluster has changed since.
    EarlierEpisode,
}

impl Cause {
    /// Describes the cause if it may be an accident (a typo, a wrong account) and not the failure under test.
    pub(crate) fn as_accident(&self) -> Option<&'static str> {
        match self {
            Self::MissingObject => Some("an object does not exist"),
            Self::UnknownField => Some("the server does not know a field or a kind"),
            Self::MissingPermission => Some("the account lacks a permission"),
            _ => None,
        }
    }
}

/// The innermost cause, which is the one that says what happened.
pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), help: None, locations: vec![], details: vec![], cause: None }
    }

    pub(crate) fn assertion(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Assertion, message)
    }

    pub(crate) fn refused(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Refused, message)
    }

    pub(crate) fn violation(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Violation, message)
    }

    pub(crate) fn usage(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Usage, message)
    }

    pub(crate) fn cluster(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Cluster, message)
    }

    pub(crate) fn skipped(reason: impl Into<String>) -> Self {
        Self::new(ErrorKind::Skipped, reason)
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }

    /// Sets the help to the closest match in `known`, or else lists `known` if it is short.
    pub(crate) fn suggest<'a>(self, typed: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        self.suggest_from(typed, &known.into_iter().collect::<Vec<_>>())
    }

    fn suggest_from(self, typed: &str, known: &[&str]) -> Self {
        match super::text::closest(typed, known) {
            Some(name) => self.help(format!("did you mean `{name}`?")),
            None if (1..=24).contains(&known.len()) => self.help(format!("choose from: {}", known.join(", "))),
            None => self,
        }
    }

    pub(crate) fn because(mut self, cause: Cause) -> Self {
        self.cause = Some(cause.into());
        self
    }

    pub(crate) fn at(mut self, location: Location) -> Self {
        self.locations.push(location);
        self
    }

    /// Adds evidence, unless there is none.
    pub(crate) fn detail(mut self, title: impl Into<String>, lines: Vec<String>) -> Self {
        if !lines.is_empty() {
            self.details.push(Detail { title: title.into(), lines });
        }
        self
    }

    pub(crate) fn context(mut self, context: impl std::fmt::Display) -> Self {
        self.message = format!("{context}: {}", self.message);
        self
    }

    /// For a command that has nothing to skip.
    pub(crate) fn unskipped(self) -> Self {
        if self.kind == ErrorKind::Skipped { self.into_kind(ErrorKind::Cluster) } else { self }
    }

    pub(crate) fn into_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }
}
