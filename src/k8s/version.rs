//! Kubernetes versions.

use std::{fmt, str::FromStr};

use crate::base::{Error, Result, matching};

/// The patch release that stands for each minor version, oldest first.
const TESTED: [(u32, u32); 6] = [(29, 4), (30, 3), (31, 4), (32, 3), (33, 4), (34, 3)];

/// A Kubernetes release. Parses from `1.34`, `1.34.3` or `v1.34.3`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version {
    pub(crate) major: u32,
    pub(crate) minor: u32,
    pub(crate) patch: u32,
}

impl Default for Version {
    fn default() -> Self {
        let (minor, patch) = TESTED[TESTED.len() - 1];
        Self { major: 1, minor, patch }
    }
}

fn numbers(text: &str) -> Option<Vec<u32>> {
    let parts: Vec<u32> =
        text.trim().trim_start_matches('v').split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    (2..=3).contains(&parts.len()).then_some(parts)
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let oldest = TESTED[0].0;
        match numbers(text).as_deref() {
            Some(&[1, minor, ..]) if minor < oldest => {
                Err(Error::usage(format!("Kubernetes {text} is too old: the oldest supported is 1.{oldest}")))
            }
            Some(&[1, minor, patch]) => Ok(Self { major: 1, minor, patch }),
            Some(&[1, minor]) => match TESTED.iter().find(|(known, _)| *known == minor) {
                Some(&(_, patch)) => Ok(Self { major: 1, minor, patch }),
                None => Err(Error::usage(format!("no patch release of {text} is known: give one, like {text}.0"))),
            },
            _ => Err(Error::usage(format!("{text:?} is not a Kubernetes version like 1.34 or 1.34.3"))),
        }
    }
}

impl Version {
    /// Reads a server's `gitVersion`, such as `v1.31.4-eks-2d5f260`.
    pub(crate) fn of_server(git_version: &str) -> Option<Self> {
        match numbers(git_version.split(['-', '+']).next()?)?[..] {
            [major, minor, patch] => Some(Self { major, minor, patch }),
            _ => None,
        }
    }

    /// The tested release that is most like this one.
    pub(crate) fn nearest_tested(self) -> Self {
        let nearest = TESTED.iter().min_by_key(|(minor, _)| minor.abs_diff(self.minor));
        nearest.map_or(self, |&(minor, patch)| Self { major: 1, minor, patch })
    }

    /// Checks a bound such as `>=1.31`; `None` if it is malformed. `1.31` here ignores the patch number.
    pub(crate) fn satisfies(self, bound: &str) -> Option<bool> {
        let operator = [">=", "<=", "==", "!=", ">", "<"].into_iter().find(|operator| bound.starts_with(operator))?;
        let wanted = numbers(&bound[operator.len()..])?;
        let parts = [self.major, self.minor, self.patch];
        Some(matching::satisfies(Some(parts[..wanted.len()].cmp(&wanted)), operator))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounds_compare_at_their_own_precision() {
        let version: Version = "1.33".parse().unwrap();
        assert_eq!(version.to_string(), "1.33.4");
        for (bound, expected) in
            [(">=1.31", true), ("<1.34", true), ("<=1.33", true), (">1.33", false), (">1.33.3", true)]
        {
            assert_eq!(version.satisfies(bound), Some(expected), "{bound}");
        }
        assert_eq!(version.satisfies("1.33"), None);
    }
}
