//! Steps, invariants and the checks that take time.

use std::{sync::Arc, time::Duration};

use super::Drill;
use crate::model::{Error, ErrorKind, Result, duration, event::Event, procedure::Timing};

/// Holds by returning `Ok`. An [`ErrorKind::Assertion`] means "not now"; any other error ends the check.
pub trait Condition: Fn() -> Result<()> {}

impl<F: Fn() -> Result<()>> Condition for F {}

pub(super) struct Invariant {
    name: String,
    condition: Box<dyn Condition + Send + Sync>,
}

/// The reason why `condition` does not hold, if it does not.
fn objection(condition: &dyn Condition) -> Result<Option<Error>> {
    match condition() {
        Ok(()) => Ok(None),
        Err(error) if error.kind == ErrorKind::Assertion => Ok(Some(error)),
        Err(error) => Err(error),
    }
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
    pub fn eventually(&self, timeout: Duration, condition: &dyn Condition) -> Result<Duration> {
        self.live()?;
        let (start, mut last) = (self.now(), None);
        self.wait_until(timeout, &mut || {
            last = objection(condition)?;
            Ok(last.is_none())
        })?;
        let took = self.now() - start;
        let result = last
            .map_or(Ok(()), |error| Err(error.context(format_args!("not true within {}", duration::format(timeout)))));
        self.checked(|| format!("true after {}", duration::format(took)), result)?;
        self.note_verified(Timing::Within(timeout));
        Ok(took)
    }

    pub fn consistently(&self, period: Duration, condition: &dyn Condition) -> Result<()> {
        self.live()?;
        let (start, mut broken) = (self.now(), None);
        self.state().holding += 1;
        let waited = self.wait_until(period, &mut || {
            broken = objection(condition)?;
            Ok(broken.is_some())
        });
        self.state().holding -= 1;
        waited?;
        let timing = Timing::Throughout(period);
        let (held, period) = (duration::format(self.now() - start), duration::format(period));
        let result =
            broken.map_or(Ok(()), |error| Err(error.context(format_args!("held for only {held} of {period}"))));
        self.checked(|| format!("held for {period}"), result).map(|()| self.note_verified(timing))
    }

    /// `condition` must hold from now to the end of the enclosing step.
    pub fn invariant(&self, name: &str, condition: impl Condition + Send + Sync + 'static) -> Result<()> {
        self.forbid_in_condition("declare an invariant")?;
        self.refresh()?;
        self.state().checks += 1;
        self.state().invariants.push(Arc::new(Invariant { name: name.into(), condition: Box::new(condition) }));
        self.check_invariants().map(|()| self.note_verified(Timing::Always(name.into())))
    }

    pub(super) fn check_invariants(&self) -> Result<()> {
        let invariants = self.state().invariants.clone();
        for invariant in invariants {
            if let Some(error) = self.evaluate(|| objection(&*invariant.condition))? {
                let context = format!("the invariant {:?} broke at {}", invariant.name, duration::format(self.now()));
                return Err(error.context(context).into_kind(ErrorKind::Violation));
            }
        }
        Ok(())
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
            self.emit(Event::Check { description: format!("the invariant {:?} held", invariant.name) });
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
