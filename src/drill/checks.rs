//! Steps, invariants and the checks that take time.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    time::Duration,
};

use super::{Drill, wait::Waited};
use crate::{
    base::{Error, ErrorKind, Location, Result, duration},
    event::{Event, procedure::Timing},
    k8s::kind::NODE,
};

/// Holds by returning `Ok`. An [`ErrorKind::Assertion`] means "not now"; any other error ends the check.
pub trait Condition: Fn() -> Result<()> {}

impl<F: Fn() -> Result<()>> Condition for F {}

/// A condition that is judged again and again.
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
        let reads = || {
            let state = drill.state();
            state.view_reads + state.polls
        };
        let (before, result) = (reads(), (self.condition)());
        self.has_read_live.fetch_or(reads() != before, SeqCst);
        match result {
            Ok(()) => Ok(None),
            Err(error) if error.kind == ErrorKind::Assertion => Ok(Some(error)),
            Err(error) => Err(error),
        }
    }

    /// `check` is what to call it.
    fn doubt_if_constant(&self, drill: &Drill, check: &str) {
        if !self.has_read_live.load(SeqCst) {
            let text = format!("{check} reads nothing live, so its result cannot change; read from handles inside it");
            drill.doubt(text, self.place.clone());
        }
    }
}

pub(super) struct Invariant {
    name: String,
    check: Repeated<Box<dyn Condition + Send + Sync>>,
}

impl Drill {
    /// Notes that the scenario checked something, and reports it if it held.
    pub fn checked(&self, description: impl FnOnce() -> String, result: Result<()>) -> Result<()> {
        // Inside a condition it is the condition that counts.
        if !self.state().evaluating {
            self.state().checks += 1;
            if result.is_ok() {
                self.emit(Event::Check { description: description() });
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
        self.live()?;
        let (check, start, mut last) = (Repeated::new(condition, place), self.now(), None);
        let waited = self.wait_within(timeout, &mut || {
            last = check.objection(self)?;
            Ok(last.is_none())
        })?;
        check.doubt_if_constant(self, "this eventually");
        let took = self.now() - start;
        if let Waited::Late(words) = waited {
            last = Some(Error::assertion(words));
        }
        let result = last
            .map_or(Ok(()), |error| Err(error.context(format_args!("not true within {}", duration::format(timeout)))));
        self.checked(|| format!("true after {}", duration::format(took)), result)?;
        self.note_verified(Timing::Within(timeout));
        Ok(took.min(timeout))
    }

    pub fn consistently(&self, period: Duration, condition: &dyn Condition, place: Option<Location>) -> Result<()> {
        self.live()?;
        let (check, start, mut broken) = (Repeated::new(condition, place), self.now(), None);
        self.missing_nothing(|| {
            self.wait_until(period, &mut || {
                broken = check.objection(self)?;
                Ok(broken.is_some())
            })
        })?;
        check.doubt_if_constant(self, "this consistently");
        let timing = Timing::Throughout(period);
        let (held, period) = (duration::format(self.now() - start), duration::format(period));
        let result =
            broken.map_or(Ok(()), |error| Err(error.context(format_args!("held for only {held} of {period}"))));
        self.checked(|| format!("held for {period}"), result).map(|()| self.note_verified(timing))
    }

    /// `condition` must hold from now to the end of the enclosing step.
    pub fn invariant(
        &self,
        name: &str,
        condition: impl Condition + Send + Sync + 'static,
        place: Option<Location>,
    ) -> Result<()> {
        self.forbid_in_condition("declare an invariant")?;
        self.refresh()?;
        self.state().checks += 1;
        let invariant = Invariant { name: name.into(), check: Repeated::new(Box::new(condition), place) };
        self.state().invariants.push(Arc::new(invariant));
        self.check_invariants().map(|()| self.note_verified(Timing::Always(name.into())))
    }

    pub(super) fn check_invariants(&self) -> Result<()> {
        let invariants = self.state().invariants.clone();
        for invariant in invariants {
            // A `throw` or a refused read breaks it too, or `assert_fails` around the call in progress would catch that.
            let error = match self.evaluate(|| invariant.check.objection(self)) {
                Ok(None) => continue,
                Err(error) if !error.kind.is_catchable() => return Err(error),
                Ok(Some(error)) | Err(error) => error,
            };
            let context = format!("the invariant {:?} broke at {}", invariant.name, duration::format(self.now()));
            return Err(error.context(context).into_kind(ErrorKind::Violation));
        }
        Ok(())
    }

    /// A fault in force of which its Node shows nothing yet, in words.
    fn unnoticed_fault(&self) -> Option<String> {
        let live = self.0.live.get()?;
        let faults = live.journal.lock().faults.clone();
        let view = live.view();
        let (node, fault) = faults
            .iter()
            .find(|(name, fault)| view.get(&NODE.named("", name)).is_some_and(|node| !fault.shows_in(&node)))?;
        Some(format!("the {fault} of node/{node}"))
    }

    /// Runs `body`. Invariants that it declares end with it, once nothing is left unseen.
    pub(super) fn scoped(&self, body: impl FnOnce() -> Result<()>) -> Result<()> {
        let outer = self.state().invariants.len();
        let mut result = body();
        // A failure that `assert_fails` will catch must not hide a broken invariant.
        if result.as_ref().err().is_none_or(|error| error.kind.is_catchable()) && self.state().invariants.len() > outer
        {
            result = self.synchronize().and_then(|()| self.check_invariants()).and(result);
        }
        let ended: Vec<_> = self.state().invariants.drain(outer..).collect();
        for invariant in ended.iter().filter(|_| result.is_ok()) {
            let called = format!("the invariant {:?}", invariant.name);
            invariant.check.doubt_if_constant(self, &called);
            if let Some(fault) = self.unnoticed_fault() {
                let text = format!("{called} ends before Kubernetes has noticed {fault}; wait for that first");
                self.doubt(text, invariant.check.place.clone());
            }
            self.emit(Event::Check { description: format!("{called} held") });
        }
        result
    }

    pub fn step(&self, title: &str, body: impl FnOnce() -> Result<()>) -> Result<()> {
        self.forbid_in_condition("contain a step")?;
        let start = self.now();
        self.emit(Event::StepStarted { title: title.into() });
        let result = self.scoped(body);
        self.emit(Event::StepFinished { title: title.into(), passed: result.is_ok(), seconds: self.now() - start });
        result
    }

    /// `body` must be refused or fail an assertion, with `expected` in the message, which is returned.
    pub fn assert_fails(&self, expected: &str, body: impl FnOnce() -> Result<()>) -> Result<String> {
        let start = self.next_entry();
        let (result, message) = match body() {
            Ok(()) => (Err(Error::assertion("this was expected to fail, and it succeeded")), String::new()),
            Err(error) if !error.kind.is_catchable() => return Err(error),
            Err(error @ Error { accident: Some(accident), .. }) if expected.is_empty() => {
                let advice = r#"if that is the failure you mean, give some of its text: assert_fails("text", || …)"#;
                let help = error.help.as_ref().map_or(advice.into(), |help| format!("{help} Or, {advice}"));
                let context = format!("this fails only because {}", accident.words());
                return Err(error.context(context).help(help).into_kind(ErrorKind::Usage));
            }
            Err(error) if error.message.contains(expected) => (Ok(()), error.message),
            Err(error) => {
                let error = Error { help: None, ..error }.context(format_args!("it failed, but not with {expected:?}"));
                (Err(error.into_kind(ErrorKind::Assertion)), String::new())
            }
        };
        self.checked(|| format!("failed as expected: {message}"), result)?;
        self.note_expected_failure(start, expected);
        Ok(message)
    }
}
