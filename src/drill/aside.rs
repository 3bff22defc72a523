//! Work whose events the reports do not get, such as the hundreds of episodes of `explore()`.

use std::time::Duration;

use parking_lot::Mutex;

use super::{Drill, timeline};
use crate::{
    base::Result,
    event::{Event, Recording},
};

#[derive(Default)]
pub struct State {
    is_muted: bool,
    /// When the recording under way began, and its events.
    recording: Option<(Duration, Vec<(Duration, Event)>)>,
}

pub struct Aside<'a> {
    pub(super) drill: &'a Drill,
    pub(super) state: &'a Mutex<State>,
}

impl Aside<'_> {
    /// Meanwhile the reports get only progress and assumptions. `length` is added to the scenario's timeout.
    pub fn muted<T>(&self, length: Duration, work: impl FnOnce() -> T) -> T {
        self.drill.0.limits.extend(length);
        let was_muted = std::mem::replace(&mut self.state.lock().is_muted, true);
        let result = work();
        self.state.lock().is_muted = was_muted;
        result
    }

    /// Keeps the events of `work`, after those that describe the cluster at its start.
    pub fn recorded<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(T, Recording)> {
        let events = timeline::present_state(self.drill.waiter().refresh()?);
        let start = self.drill.now();
        self.state.lock().recording = Some((start, events.into_iter().map(|event| (Duration::ZERO, event)).collect()));
        let result = work();
        let (_, events) = self.state.lock().recording.take().unwrap_or_default();
        Ok((result?, Recording { events, length: self.drill.now() - start }))
    }

    pub(super) fn is_muted(&self) -> bool {
        self.state.lock().is_muted
    }

    /// Returns whether the reports get the event.
    pub(super) fn passes(&self, at: Duration, event: &Event) -> bool {
        if matches!(event, Event::Progress { .. } | Event::Assumption { .. }) {
            return true;
        }
        let mut state = self.state.lock();
        if let Some((start, events)) = &mut state.recording {
            events.push((at - *start, event.clone()));
        }
        !state.is_muted
    }
}
