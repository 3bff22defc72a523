//! Trying a write again through conflicts, throttling and lost answers.

use std::time::{Duration, Instant};

use super::ApiError;
use crate::model::{Error, Result};

const MOST_ATTEMPTS: u32 = 50;
/// Real time, after which no further attempt starts.
const PATIENCE: Duration = Duration::from_secs(10);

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
    let (start, mut attempts) = (Instant::now(), 0);
    loop {
        attempts += 1;
        match attempt() {
            Ok(value) => return Ok(value),
            Err(Setback::Final(error)) => return Err(error),
            Err(Setback::Passing(error)) if attempts == MOST_ATTEMPTS || start.elapsed() > PATIENCE => {
                return Err(Error::cluster(format!("{error} (tried {attempts} times)")));
            }
            Err(Setback::Passing(_)) => std::thread::sleep(Duration::from_millis(1 << attempts.min(8))),
        }
    }
}
