//! Steps, invariants and the checks that take time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use parking_lot::Mutex;

use super::{
    Drill,
    activity::{Activity, Evidence},
    wait::Waited,
};
use crate::{
    base::{Error, ErrorKind, Location, Result, duration, error::Cause},
    event::{Event, procedure::Timing},
};

/// Holds by returning `Ok`. An [`ErrorKind::Assertion`] means "not now"; any other error ends the check.
pub trait Condition: Fn() -> Result<()> {}

impl<F: Fn() -> Result<()>> Condition for F {}

/// A condition that is evaluated repeatedly.
struct Repeated<C> {
    condition: C,
    place: Option<Location>,
    has_read_live: AtomicBool,
}

impl<C: Condition> Repeated<C> {
    fn new(condition: C, place: Option<Location>) -> Self {
        Self { condition, place, has_read_live: false.into() }
    }

    /// The reason why it does not hold, if it does not.
    fn objection(&self, drill: &Drill) -> Result<Option<Error>> {
        let reads = || drill.waiter().live_reads();
        let (before, result) = (reads(), (self.condition)());
        self.has_read_live.fetch_or(reads() != before, SeqCst);
        match result {
            Ok(()) => Ok(None),
            Err(error) if error.kind == ErrorKind::Assertion => Ok(Some(error)),
            Err(error) => Err(error),
        }
    }

    /// Warns if the condition never read live state. `check` names it in the message.
    fn doubt_if_constant(&self, drill: &Drill, check: &str) {
        if !self.has_read_live.load(SeqCst) {
            let text = format!("{check} reads nothing live, so its result cannot change; read from handles inside it");
            drill.doubts().raise(text, self.place.clone());
        }
    }
}

pub struct Invariant {
    pub name: String,
    check: Repeated<Box<dyn Condition + Send + Sync>>,
    /// Someone else judges it, so that it can break without ending the scenario.
    is_handed_over: AtomicBool,
}

impl Invariant {
    /// The reason why it does not hold, if it does not.
    pub fn objection(&self, drill: &Drill) -> Result<Option<Error>> {
        // A `throw` or a refused read is a violation too; otherwise an enclosing `assert_fails` would catch it.
        match drill.waiter().evaluate(|| self.check.objection(drill)) {
            Err(error) if error.kind.is_catchable() => Ok(Some(error)),
            result => result,
        }
    }
}

#[derive(Default)]
pub struct State {
    invariants: Vec<Arc<Invariant>>,
    count: usize,
    /// Failures that let the script go on.
    deferred: Vec<Error>,
    /// What was read by the most recent condition that held.
    evidence: Option<Box<dyn FnOnce() -> Evidence + Send>>,
    is_in_setup: bool,
}

/// A scenario's steps and checks.
pub struct Checks<'a> {
    pub(super) drill: &'a Drill,
    pub(super) state: &'a Mutex<State>,
}

impl Checks<'_> {
    /// Returns the deferred failures and the number of checks. Clears the state, which would keep the cluster alive.
    pub(super) fn end(&self) -> (Vec<Error>, usize) {
        let state = std::mem::take(&mut *self.state.lock());
        (state.deferred, state.count)
    }

    pub(super) fn has_invariants(&self) -> bool {
        !self.state.lock().invariants.is_empty()
    }

    /// Counts a check that has failed, and lets the script go on.
    pub(super) fn defer(&self, failure: Error) {
        let mut state = self.state.lock();
        state.deferred.push(failure);
        state.count += 1;
    }

    /// Called when a condition has just held. `evidence` is only called if that completes a check.
    pub fn offer_evidence(&self, evidence: impl FnOnce() -> Evidence + Send + 'static) {
        self.state.lock().evidence = Some(Box::new(evidence));
    }

    /// Announces a passed check, with the evidence of the most recent condition that held.
    fn announce(&self, timing: Timing) {
        let evidence = self.state.lock().evidence.take();
        self.drill
            .announce(Activity::Checked(timing, Box::new(|| evidence.map(|gather| gather()).unwrap_or_default())));
    }

    /// Runs `body`, marking its changes as set-up rather than as steps of the drill.
    pub fn setup(&self, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.drill.waiter().forbid_in_condition("contain a setup")?;
        let set = |is_in_setup| {
            self.drill.announce(Activity::Setup(is_in_setup));
            std::mem::replace(&mut self.state.lock().is_in_setup, is_in_setup)
        };
        let (outer, result) = (set(true), body());
        set(outer);
        result
    }

    /// Describes an active fault that Kubernetes has not noticed yet.
    fn unnoticed_fault(&self) -> Option<String> {
        let session = self.drill.started()?;
        session
            .breakage()
            .unnoticed(&session.view())
            .map(|fault| format!("the {} of {}", fault.kind.noun, fault.target))
    }

    /// Notes that the scenario checked something, and reports it if it held.
    pub fn checked(&self, description: impl FnOnce() -> String, result: Result<()>) -> Result<()> {
        // An assertion inside a condition is not counted as a separate check.
        if !self.drill.waiter().is_in_condition() {
            self.state.lock().count += 1;
            if result.is_ok() {
                self.drill.emit(Event::Check { description: description() });
            }
        }
        result
    }

    /// Returns how long it took.
    pub fn eventually(
        &self,
        timeout: Duration,
        condition: &dyn Condition,
        place: Option<Location>,
    ) -> Result<Duration> {
        self.drill.session()?;
        let (check, start, mut last) = (Repeated::new(condition, place), self.drill.now(), None);
        let waited = self.drill.waiter().within(timeout, &mut || {
            last = check.objection(self.drill)?;
            Ok(last.is_none())
        })?;
        check.doubt_if_constant(self.drill, "this eventually");
        let took = self.drill.now() - start;
        if let Waited::Late(words) = waited {
            last = Some(Error::assertion(words));
        }
        let result = last
            .map_or(Ok(()), |error| Err(error.context(format_args!("not true within {}", duration::format(timeout)))));
        self.checked(|| format!("true after {}", duration::format(took)), result)?;
        self.announce(Timing::Within(timeout));
        Ok(took.min(timeout))
    }

    pub fn consistently(&self, period: Duration, condition: &dyn Condition, place: Option<Location>) -> Result<()> {
        self.drill.session()?;
        let (check, start, mut broken) = (Repeated::new(condition, place), self.drill.now(), None);
        self.drill.waiter().missing_nothing(|| {
            self.drill.waiter().until(period, &mut || {
                broken = check.objection(self.drill)?;
                Ok(broken.is_some())
            })
        })?;
        check.doubt_if_constant(self.drill, "this consistently");
        let timing = Timing::Throughout(period);
        let (held, period) = (duration::format(self.drill.now() - start), duration::format(period));
        let result =
            broken.map_or(Ok(()), |error| Err(error.context(format_args!("held for only {held} of {period}"))));
        self.checked(|| format!("held for {period}"), result).map(|()| self.announce(timing))
    }

    /// `condition` must hold from now to the end of the enclosing step.
    pub fn invariant(
        &self,
        name: &str,
        condition: impl Condition + Send + Sync + 'static,
        place: Option<Location>,
    ) -> Result<()> {
        self.drill.waiter().forbid_in_condition("declare an invariant")?;
        self.drill.waiter().refresh()?;
        self.state.lock().count += 1;
        let check = Repeated::<Box<dyn Condition + Send + Sync>>::new(Box::new(condition), place);
        let invariant = Invariant { name: name.into(), check, is_handed_over: false.into() };
        self.state.lock().invariants.push(Arc::new(invariant));
        self.check_invariants().map(|()| self.announce(Timing::Always(name.into())))
    }

    /// The invariants that are in force. From now on only the caller judges them.
    pub fn hand_over_invariants(&self) -> Vec<Arc<Invariant>> {
        let invariants = self.state.lock().invariants.clone();
        invariants.iter().for_each(|invariant| invariant.is_handed_over.store(true, SeqCst));
        invariants
    }

    pub(super) fn check_invariants(&self) -> Result<()> {
        let invariants = self.state.lock().invariants.clone();
        for invariant in invariants.iter().filter(|invariant| !invariant.is_handed_over.load(SeqCst)) {
            let Some(error) = invariant.objection(self.drill)? else { continue };
            let context = format!("the invariant {:?} broke at {}", invariant.name, duration::format(self.drill.now()));
            return Err(error.context(context).into_kind(ErrorKind::Violation));
        }
        Ok(())
    }

    /// Runs `body`. Invariants that it declares end with it, after being checked against all pending events.
    pub fn scoped<T>(&self, body: impl FnOnce() -> Result<T>) -> Result<T> {
        let outer = self.state.lock().invariants.len();
        let result = body();
        self.end_invariants(outer, result.as_ref().err()).and(result)
    }

    /// Ends all but the `outer` first. `failure` is that of the code that they covered.
    fn end_invariants(&self, outer: usize, failure: Option<&Error>) -> Result<()> {
        let mut result = Ok(());
        // A failure that `assert_fails` will catch must not hide a broken invariant.
        if failure.is_none_or(|error| error.kind.is_catchable()) && self.state.lock().invariants.len() > outer {
            result = self.drill.waiter().synchronize().and_then(|()| self.check_invariants());
        }
        let ended: Vec<_> = self.state.lock().invariants.drain(outer..).collect();
        for invariant in ended.iter().filter(|_| failure.is_none() && result.is_ok()) {
            let called = format!("the invariant {:?}", invariant.name);
            invariant.check.doubt_if_constant(self.drill, &called);
            if let Some(fault) = self.unnoticed_fault() {
                let text = format!("{called} ends before Kubernetes has noticed {fault}; wait for that first");
                self.drill.doubts().raise(text, invariant.check.place.clone());
            }
            self.drill.emit(Event::Check { description: format!("{called} held") });
        }
        result
    }

    pub fn step(&self, title: &str, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.drill.waiter().forbid_in_condition("contain a step")?;
        let start = self.drill.now();
        self.drill.emit(Event::StepStarted { title: title.into() });
        let result = self.scoped(body);
        self.drill.emit(Event::StepFinished {
            title: title.into(),
            passed: result.is_ok(),
            seconds: self.drill.now() - start,
        });
        result
    }

    /// `body` must be refused or fail an assertion, with `expected` in the message, which is returned.
    pub fn assert_fails(&self, expected: &str, body: impl FnOnce() -> Result<()>) -> Result<String> {
        let start = self.drill.moment();
        let (result, message) = match body() {
            Ok(()) => (Err(Error::assertion("this was expected to fail, and it succeeded")), String::new()),
            Err(error) if !error.kind.is_catchable() => return Err(error),
            Err(error)
                if expected.is_empty()
                    && let Some(accident) = error.cause.as_deref().and_then(Cause::as_accident) =>
            {
                let advice = r#"if that is the failure you mean, give some of its text: assert_fails("text", || …)"#;
                let help = error.help.as_ref().map_or(advice.into(), |help| format!("{help} Or, {advice}"));
                let context = format!("this fails only because {accident}");
                return Err(error.context(context).help(help).into_kind(ErrorKind::Usage));
            }
            Err(error) if error.message.contains(expected) => (Ok(()), error.message),
            Err(error) => {
                let error = Error { help: None, ..error }.context(format_args!("it failed, but not with {expected:?}"));
                (Err(error.into_kind(ErrorKind::Assertion)), String::new())
            }
        };
        self.checked(|| format!("failed as expected: {message}"), result)?;
        self.drill.announce(Activity::FailedAsExpected { since: start, words: expected });
        Ok(message)
    }
}
