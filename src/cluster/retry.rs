//! Trying a write again through conflicts, throttling and lost answers.

use std::time::Duration;

use super::ApiError;
use crate::{
    clock::Stopwatch,
    model::{Error, Result},
};

const MOST_ATTEMPTS: u32 = 50;
/// Real time, after which no further attempt starts.
const PATIENCE: Duration = Duration::from_secs(10);
/// As often as client-go waits for one request.
const MOST_EXTENSIONS: u32 = 10;

/// When to stop trying. Time for which the server asked us to wait does not count.
pub(super) struct Deadline {
    started: Stopwatch,
    length: Duration,
    extensions: u32,
}

impl Deadline {
    pub fn after(length: Duration) -> Self {
        Self { started: Stopwatch::start(), length, extensions: 0 }
    }

    pub fn is_over_after(&mut self, error: &ApiError) -> bool {
        if !error.retry_after().is_zero() && self.extensions < MOST_EXTENSIONS {
            (self.length, self.extensions) = (self.length + error.retry_after(), self.extensions + 1);
        }
        self.started.elapsed() > self.length
    }
}

/// Why an attempt did not succeed.
pub enum Setback {
    Passing(ApiError),
    Final(Error),
}

impl From<ApiError> for Setback {
    fn from(error: ApiError) -> Self {
        if error.is_transient() { Self::Passing(error) } else { Self::Final(error.into()) }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// Each attempt must begin by looking whether the one before took effect after all.
pub fn persevere<T>(mut attempt: impl FnMut() -> Result<T, Setback>) -> Result<T> {
    let (mut deadline, mut attempts) = (Deadline::after(PATIENCE), 0);
    loop {
        attempts += 1;
        match attempt() {
            Ok(value) => return Ok(value),
            Err(Setback::Final(error)) => return Err(error),
            Err(Setback::Passing(error)) => {
                if attempts == MOST_ATTEMPTS || deadline.is_over_after(&error) {
                    return Err(Error::cluster(format!("{error} (tried {attempts} times)")));
                }
                std::thread::sleep(Duration::from_millis(1 << attempts.min(8)));
            }
        }
    }
}
