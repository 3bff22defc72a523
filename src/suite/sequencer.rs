//! Merges parallel runs into one event stream: the earliest unfinished run is live, and later ones are buffered.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;

use crate::event::{Event, Sink};

pub struct Sequencer {
    sink: Sink,
    queue: Mutex<Queue>,
}

#[derive(Default)]
struct Queue {
    live: usize,
    waiting: HashMap<usize, Vec<(Duration, Event)>>,
}

impl Sequencer {
    pub fn new(sink: Sink) -> Self {
        Self { sink, queue: Mutex::default() }
    }

    /// Runs are numbered from 0 without gaps, and each ends with `Finished`.
    pub fn sink_for(self: &Arc<Self>, run: usize) -> Sink {
        let sequencer = self.clone();
        Arc::new(move |at, event| sequencer.take(run, at, event))
    }

    fn take(&self, run: usize, at: Duration, event: &Event) {
        let Queue { live, waiting } = &mut *self.queue.lock();
        if run != *live {
            let is_tick = matches!(event, Event::Progress { activity } if activity.is_empty());
            return waiting.entry(run).or_default().extend((!is_tick).then(|| (at, event.clone())));
        }
        let pass_on = |live: &mut usize, at, event: &Event| {
            (self.sink)(at, event);
            *live += usize::from(matches!(event, Event::Finished(_)));
        };
        pass_on(live, at, event);
        while let Some(events) = waiting.remove(live) {
            events.iter().for_each(|(at, event)| pass_on(live, *at, event));
        }
    }
}
