//! Trying a write again through conflicts, throttling and lost answers.

use std::time::Duration;

use backon::{BlockingRetryable, ExponentialBuilder};

use super::ApiError;
use crate::base::{Error, Result, Stopwatch};

const MOST_ATTEMPTS: usize = 50;
/// Real time, after which no further attempt starts.
const TIMEOUT: Duration = Duration::from_secs(10);
/// Matches client-go's limit on `Retry-After` retries of one request.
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
    Transient(ApiError),
    Final(Error),
}

impl From<ApiError> for Setback {
    fn from(error: ApiError) -> Self {
        if error.is_transient() { Self::Transient(error) } else { Self::Final(error.into()) }
    }
}

impl From<Error> for Setback {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

/// Pauses that double from `first`, between at most `attempts` attempts.
pub fn backoff(first: Duration, attempts: usize) -> ExponentialBuilder {
    ExponentialBuilder::new().with_min_delay(first).with_max_times(attempts - 1)
}

/// Each attempt must begin by looking whether the one before took effect after all.
pub fn retry<T>(mut attempt: impl FnMut() -> Result<T, Setback>) -> Result<T> {
    retry_dyn(&mut attempt)
}

/// Compiled once for each result type, not for each caller.
fn retry_dyn<T>(attempt: &mut dyn FnMut() -> Result<T, Setback>) -> Result<T> {
    let (mut deadline, mut attempts) = (Deadline::after(TIMEOUT), 1);
    let result = attempt
        .retry(backoff(Duration::from_millis(2), MOST_ATTEMPTS).with_max_delay(Duration::from_millis(256)))
        .when(|setback| matches!(setback, Setback::Transient(error) if !deadline.is_over_after(error)))
        .notify(|_, _| attempts += 1)
        .call();
    result.map_err(|setback| match setback {
        Setback::Final(error) => error,
        Setback::Transient(error) => Error::cluster(format!("{error} (tried {attempts} times)")),
    })
}
