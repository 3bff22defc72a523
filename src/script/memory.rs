//! Stopping a script before it uses up the memory. Rhai checks the size of a value only in some places, and only
//! after it has made it.

use std::time::{Duration, Instant};

use rhai::{Engine, EvalAltResult, ImmutableString, Position};

use super::{engine::LONGEST_STRING, host::Raw};
use crate::base::{Error, Result};

const MOST_GROWTH_MIB: usize = 1024;
const PERIOD: Duration = Duration::from_millis(10);

/// A large cluster takes memory too, so only growth while the script neither waits nor applies events is counted.
#[derive(Default)]
pub struct Gauge {
    looked: Option<Instant>,
    /// The value of `Waiter::turns`, and the memory in use when that value was first seen.
    baseline: Option<(u64, usize)>,
}

impl Gauge {
    pub fn check(&mut self, turn: impl FnOnce() -> u64) -> Result<()> {
        if self.looked.is_some_and(|looked| looked.elapsed() < PERIOD) {
            return Ok(());
        }
        self.looked = Some(Instant::now());
        let (turn, used) = (turn(), memory_stats::memory_stats().map_or(0, |stats| stats.physical_mem));
        let (_, before) =
            *self.baseline.insert(self.baseline.filter(|(measured, _)| *measured == turn).unwrap_or((turn, used)));
        if used <= before + (MOST_GROWTH_MIB << 20) {
            return Ok(());
        }
        Err(Error::usage(format!("the script's values have grown by more than the limit of {MOST_GROWTH_MIB} MiB"))
            .help("look for a loop that keeps adding to an array, a map or a string"))
    }
}

fn replace(text: &mut ImmutableString, old: &str, new: &str) -> Raw<()> {
    let growth = text.matches(old).count().saturating_mul(new.len().saturating_sub(old.len()));
    if text.len().saturating_add(growth) > LONGEST_STRING {
        return Err(EvalAltResult::ErrorDataTooLarge("Length of string".into(), Position::NONE).into());
    }
    if !text.is_empty() {
        *text = text.replace(old, new).into();
    }
    Ok(())
}

/// Rhai's own `replace` can square the length of a string in one step.
pub fn register(engine: &mut Engine) {
    engine.register_fn("replace", replace);
    engine.register_fn("replace", |text: &mut ImmutableString, old: char, new: &str| {
        replace(text, &old.to_string(), new)
    });
}
