//! Removing a cluster's containers while Docker may still be creating them.

use std::time::{Duration, Instant};

use crate::base::Result;

const TIMEOUT: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(250);

/// Removes what `list` finds until it finds nothing, and says whether it came to that.
/// Docker lists a container that it is still creating, yet cannot find it when asked to remove it.
pub fn until_gone(list: impl Fn() -> Result<Vec<String>>, remove: impl Fn(&str) -> Result<()>) -> Result<bool> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        let containers = list()?;
        if containers.is_empty() {
            return Ok(true);
        }
        let outcomes: Vec<Result<()>> = containers.iter().map(|container| remove(container)).collect();
        if Instant::now() > deadline {
            return outcomes.into_iter().collect::<Result<()>>().and_then(|()| Ok(list()?.is_empty()));
        }
        std::thread::sleep(PAUSE);
    }
}
