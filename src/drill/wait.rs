//! Waiting: the one place where the view moves, invariants are judged and virtual time is stepped.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use super::{Drill, live::Live};
use crate::{
    base::{Error, Result, Stopwatch, duration},
    change::Trace,
    cluster::{Request, View, watch::Update},
    event::Event,
    k8s::Kind,
};

/// Asked after every event and as time passes. True ends the wait.
pub(super) type Done<'a> = &'a mut dyn FnMut() -> Result<bool>;

/// Real time between two looks at a cluster that gives no sign.
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Real time for the other watches to deliver what belongs with an event.
const LINGER: Duration = Duration::from_millis(10);
/// Steps start this short after activity, so that quick retries stay quick, and then double.
const FIRST_STEP: Duration = Duration::from_millis(40);
/// Real time for a watch to deliver what is known to have happened.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(60);

/// How a wait with a deadline ended.
pub(super) enum Waited {
    /// Either in time or never.
    Plainly,
    /// What was waited for showed only after the deadline, as these words say.
    Late(String),
}

impl Drill {
    /// Lets cluster time pass until `done` says so, or `timeout` is over; returns which.
    pub(super) fn wait_until(&self, timeout: Duration, done: Done) -> Result<bool> {
        self.wait(timeout, |remaining| remaining, done)
    }

    /// The same for a check, to which it matters on which side of the deadline a state began.
    pub(super) fn wait_within(&self, timeout: Duration, done: Done) -> Result<Waited> {
        let live = self.live()?;
        let (start, mut seen_at) = (live.api.clock.now(), Duration::ZERO);
        // A step that ended at the deadline would make a timer within it fire just too late.
        let approach = |remaining: Duration| if remaining > FIRST_STEP { remaining / 2 } else { remaining };
        let mut timed = || {
            let polls = self.state().polls;
            let is_done = done()?;
            seen_at = if self.state().polls == polls { live.feed.latest_arrival() } else { live.api.clock.now() };
            Ok(is_done)
        };
        if !self.missing_nothing(|| self.wait(timeout, approach, &mut timed))? || seen_at <= start + timeout {
            return Ok(Waited::Plainly);
        }
        let late = duration::format(seen_at - start - timeout);
        Ok(Waited::Late(format!(
            "that was first seen {late} after the deadline, and cannot be shown to have come earlier"
        )))
    }

    /// While `check` runs, a gap in a watch is an error.
    pub(super) fn missing_nothing<T>(&self, check: impl FnOnce() -> T) -> T {
        self.state().holding += 1;
        let result = check();
        self.state().holding -= 1;
        result
    }

    /// `longest_step` is given the time that remains.
    fn wait(&self, timeout: Duration, longest_step: fn(Duration) -> Duration, done: Done) -> Result<bool> {
        self.forbid_in_condition("wait")?;
        let live = self.live()?;
        let clock = &live.api.clock;
        let deadline = clock.now() + timeout;
        let (mut step, mut quiet) = (FIRST_STEP, false);
        let mut reported = Instant::now();
        loop {
            if self.judge(done)? {
                return Ok(true);
            }
            self.check_alive()?;
            self.state().turns += 1;
            let Some(remaining) = deadline.checked_sub(clock.now()) else {
                return Ok(self.catch_up(done)? || self.judge(done)?);
            };
            // A cluster that is never quiet is never forced on: its time passes at the real rate.
            if quiet && live.feed.gather() == 0 {
                step = step.min(live.longest_step());
                clock.advance(step.min(longest_step(remaining)));
                step *= 2;
            }
            if clock.is_virtual() {
                quiet = clock.wait_until_quiet(POLL_INTERVAL);
            } else if live.feed.await_any(POLL_INTERVAL.min(remaining)) {
                std::thread::sleep(LINGER);
            }
            if live.feed.gather() > 0 {
                step = FIRST_STEP;
            }
            if self.absorb(live, done)? {
                return Ok(true);
            }
            if reported.elapsed() > POLL_INTERVAL {
                reported = Instant::now();
                self.emit(Event::Progress { activity: String::new() });
            }
        }
    }

    pub fn sleep(&self, duration: Duration) -> Result<()> {
        self.note_pause(duration);
        self.wait_until(duration, &mut || Ok(false)).map(drop)
    }

    /// Brings the view up to what has arrived, unless a condition is looking at it.
    pub(super) fn refresh(&self) -> Result<&Live> {
        let live = self.live()?;
        self.state().view_reads += 1;
        if !self.state().evaluating {
            self.absorb(live, &mut || Ok(false))?;
        }
        Ok(live)
    }

    pub(super) fn check_alive(&self) -> Result<()> {
        self.check_stop()?;
        self.0.live.get().map_or(Ok(()), |live| live.backend.check())
    }

    pub(super) fn forbid_in_condition(&self, action: &str) -> Result<()> {
        if !self.state().evaluating {
            return Ok(());
        }
        Err(Error::usage(format!("a condition may not {action}"))
            .help("conditions run many times and only look; move this call before or after the check"))
    }

    /// Runs `look` with the view standing still.
    pub(super) fn evaluate<T>(&self, look: impl FnOnce() -> T) -> T {
        let outer = std::mem::replace(&mut self.state().evaluating, true);
        let result = look();
        self.state().evaluating = outer;
        result
    }

    fn judge(&self, done: Done) -> Result<bool> {
        self.check_invariants()?;
        self.evaluate(done)
    }

    /// Applies what has arrived one event at a time, judging after each.
    fn absorb(&self, live: &Live, done: Done) -> Result<bool> {
        for _ in 0..live.feed.gather() {
            let Some((kind, update)) = live.feed.next() else { break };
            self.apply_update(live, &kind, update)?;
            if self.judge(done)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn apply_update(&self, live: &Live, kind: &Kind, update: Update) -> Result<()> {
        self.state().turns += 1;
        match update {
            Update::Changed(object) => {
                let before = live.view().put(kind, object.clone());
                self.observe(live, kind, before.as_ref(), Some(&object))?;
            }
            Update::Deleted(object) => {
                live.view().remove(kind, object.clone());
                self.observe(live, kind, Some(&object), None)?;
            }
            Update::Relisted(listing) => {
                live.view().reset(kind, listing);
                self.stir();
                self.forbid_gap(kind)?;
            }
            Update::KindRemoved => {
                // Its objects are deleted first, so any that the view still has were missed.
                let has_gap = !live.view().all(kind).is_empty();
                live.view().forget(kind);
                live.discovery.forget();
                if has_gap {
                    self.forbid_gap(kind)?;
                }
            }
            Update::Lost(cause) => return Err(Error::cluster(format!("lost the watch on {}: {cause}", kind.plural))),
        }
        Ok(())
    }

    fn forbid_gap(&self, kind: &Kind) -> Result<()> {
        let state = self.state();
        if state.holding == 0 && state.invariants.is_empty() {
            return Ok(());
        }
        Err(Error::cluster(format!("the watch on {} broke off, so the check may have missed a state", kind.plural)))
    }

    /// Absorbs events, without skipping time, until the view has `reached` or `done` ends the wait.
    fn follow(&self, live: &Live, reached: impl Fn(&View) -> bool, done: Done) -> Result<bool> {
        let (start, mut ended) = (Stopwatch::start(), false);
        while !ended && !reached(&live.view()) {
            self.check_alive()?;
            if start.elapsed() > DELIVERY_TIMEOUT {
                return Err(Error::cluster("the API server's watches have fallen a minute behind"));
            }
            live.feed.await_any(POLL_INTERVAL);
            self.absorb(live, &mut || {
                ended = done()?;
                Ok(ended || reached(&live.view()))
            })?;
        }
        Ok(ended)
    }

    /// Returns once the view shows our own write. Later events stay queued for the next check to see.
    pub(super) fn read_back(&self, live: &Live, trace: &Trace) -> Result<()> {
        if live.check_sight(&trace.target.kind, &trace.target.namespace).is_err() {
            return Ok(());
        }
        let shown = |view: &View| {
            let lingers = |uid: &String| view.get(&trace.target).is_some_and(|object| object.uid() == uid);
            view.version(&trace.target.kind).is_none_or(|seen| seen >= trace.version)
                && !trace.removed.as_ref().is_some_and(lingers)
        };
        self.follow(live, shown, &mut || Ok(false)).map(drop)
    }

    /// Absorbs everything that has happened so far, even what is still on its way.
    pub(super) fn catch_up(&self, done: Done) -> Result<bool> {
        let live = self.live()?;
        if live.api.clock.wait_until_quiet(4 * POLL_INTERVAL) {
            return self.absorb(live, done);
        }
        let kinds = live.view().kinds();
        for kind in kinds {
            let listing = match live
                .api
                .runtime
                .block_on(live.api.listing(&kind, Request::list(&kind, live.watched_in(&kind)).metadata_only()))
            {
                Err(error) if error.code() == Some(404) => continue,
                listing => listing?,
            };
            let newest = listing.objects.iter().map(|object| object.version()).max().unwrap_or_default();
            let listed: HashSet<&str> = listing.objects.iter().map(|object| object.uid()).collect();
            // A list shows nothing of what came and went while the watch was cut off.
            let reached = |view: &View| {
                (!view.has(&kind) || live.feed.is_connected(&kind))
                    && view.version(&kind).is_none_or(|seen| seen >= newest)
                    && view
                        .all(&kind)
                        .iter()
                        .all(|object| object.version() > listing.version || listed.contains(object.uid()))
            };
            if self.follow(live, reached, done)? {
                return Ok(true);
            }
        }
        self.absorb(live, done)
    }

    pub(super) fn synchronize(&self) -> Result<()> {
        self.catch_up(&mut || Ok(false)).map(drop)
    }
}
