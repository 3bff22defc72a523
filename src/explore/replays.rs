//! Replaying a failure, to shrink it and to count how often it comes back. The scheduler breaks ties at random, so one
//! replay proves little.

use std::collections::HashMap;

use super::{
    episode::{Episode, Failure, Symptom},
    step::Case,
};
use crate::{base::Result, event::exploration::Replays};

/// How often the shrunk case is replayed.
pub const REPLAYS: usize = 10;
/// The accepted chance of keeping a needless action because its removal happened to pass every time.
const RISK: f64 = 0.03;
const FEWEST_TRIES: usize = 2;
const MOST_TRIES: usize = 12;

/// How many tries are enough to see a failure that is as frequent as this one.
pub fn tries_for(replays: Replays) -> usize {
    let passes = 1.0 - replays.failed as f64 / replays.of.max(1) as f64;
    let tries = if passes < 1.0 { RISK.log(passes).ceil() as usize } else { MOST_TRIES };
    tries.clamp(FEWEST_TRIES, MOST_TRIES)
}

#[derive(Clone, Default)]
pub struct Record {
    pub replays: Replays,
    /// The last replay that failed.
    pub example: Option<(Failure, Episode)>,
}

pub struct Replayer<'a> {
    symptom: Symptom,
    /// Gives `None` once there is no time left.
    run_episode: &'a mut dyn FnMut(&Case) -> Result<Option<Episode>>,
    records: HashMap<Case, Record>,
    pub is_out_of_time: bool,
}

impl<'a> Replayer<'a> {
    pub fn new(symptom: Symptom, run_episode: &'a mut dyn FnMut(&Case) -> Result<Option<Episode>>) -> Self {
        Self { symptom, run_episode, records: HashMap::new(), is_out_of_time: false }
    }

    /// Replays the case for as long as `goes_on` says. Its earlier replays count.
    pub fn replay(&mut self, case: &Case, goes_on: impl Fn(Replays) -> bool) -> Result<&Record> {
        let record = self.records.entry(case.clone()).or_default();
        while !self.is_out_of_time && goes_on(record.replays) {
            let Some(episode) = (self.run_episode)(case)? else {
                self.is_out_of_time = true;
                break;
            };
            record.replays.of += 1;
            if let Some(failure) = episode.failures.iter().find(|failure| failure.symptom() == self.symptom) {
                record.replays.failed += 1;
                record.example = Some((failure.clone(), episode));
            }
        }
        Ok(record)
    }

    /// Replays the case until it fails, up to `tries` times.
    pub fn provoke(&mut self, case: &Case, tries: usize) -> Result<&Record> {
        self.replay(case, |replays| replays.failed == 0 && replays.of < tries)
    }
}
