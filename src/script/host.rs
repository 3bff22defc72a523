//! What a running script shares with its native functions.
//!
//! Rhai swallows errors in a few places, so an error never travels through it: it is latched here,
//! and the script is ended with the one error that Rhai cannot catch.

use std::{
    collections::HashMap,
    path::Path,
    sync::{
        OnceLock, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use rhai::{AST, Dynamic, Engine, EvalAltResult, FnPtr, NativeCallContext, Position};

use super::{
    Parameters,
    captures::Captures,
    catalogue::Catalogue,
    discarded, errors,
    evidence::{self, Reads, Seen},
    last_statement, values,
};
use crate::{
    base::{Error, ErrorKind, Location, Result},
    drill::{Activity, Drill, Handle, Mention},
    event::{Event, procedure::Timing},
    k8s::Kind,
};

const READS_SHOWN: usize = 8;

pub type Raw<T> = std::result::Result<T, Box<EvalAltResult>>;

/// A value that the script read from the cluster.
struct Read {
    what: String,
    /// The same with its kind and namespace, since a Service and a Deployment often have one name.
    in_full: String,
    value: Dynamic,
    line: usize,
}

pub struct Host {
    pub drill: Drill,
    pub parameters: Parameters,
    pub engine: OnceLock<Weak<Engine>>,
    pub catalogue: Mutex<Catalogue>,
    pub captures: Mutex<Captures>,
    sources: Mutex<HashMap<String, String>>,
    latch: Mutex<Option<Error>>,
    reads: Mutex<Vec<Read>>,
    evidence_reads: Mutex<Reads>,
    assertions: AtomicUsize,
    has_explored: AtomicBool,
}

impl Host {
    pub fn new(drill: Drill, parameters: Parameters) -> Self {
        Self {
            drill,
            parameters,
            engine: OnceLock::new(),
            catalogue: Mutex::default(),
            captures: Mutex::default(),
            sources: Mutex::default(),
            latch: Mutex::default(),
            reads: Mutex::default(),
            evidence_reads: Mutex::default(),
            assertions: AtomicUsize::new(0),
            has_explored: false.into(),
        }
    }

    pub fn compile(&self, engine: &Engine, path: &Path, text: &str) -> Result<AST> {
        let name = path.display().to_string();
        self.sources.lock().insert(name.clone(), text.into());
        self.drill.redactor().learn_from_script(text);
        self.drill.emit(Event::Script { path: name.clone(), text: text.into() });
        let mut ast =
            engine.compile(text).map_err(|error| self.place(errors::from_syntax(&error), &name, error.position()))?;
        if let Some((error, position)) = discarded::find(&ast).into_iter().chain(last_statement::find(&ast)).next() {
            return Err(self.place(error, &name, position));
        }
        ast.set_source(name);
        self.captures.lock().scan(&ast);
        Ok(ast)
    }

    /// Gives the error this place, unless it has one in a script already.
    pub fn place(&self, error: Error, source: &str, position: Position) -> Error {
        let sources = self.sources.lock();
        match (sources.get(source), position.line()) {
            (Some(text), Some(line)) if !error.locations.iter().any(|known| sources.contains_key(&known.file)) => {
                error.at(Location::new(source, text, line, position.position().unwrap_or(1)))
            }
            _ => error,
        }
    }

    /// Keeps the first error, and returns what ends the script.
    pub fn raise(&self, error: Error) -> Box<EvalAltResult> {
        self.latch.lock().get_or_insert(error);
        EvalAltResult::ErrorTerminated(Dynamic::UNIT, Position::NONE).into()
    }

    /// From now on the script may call nothing.
    pub fn note_exploration(&self) {
        self.has_explored.store(true, Relaxed);
    }

    pub fn has_failed(&self) -> bool {
        self.latch.lock().is_some()
    }

    /// Converts the result of running script code from `source`, and clears the latched error.
    pub fn outcome<T>(&self, result: Raw<T>, source: &str) -> Result<T> {
        let latched = self.latch.lock().take();
        let raw = match result {
            Ok(value) => return latched.map_or(Ok(value), Err),
            Err(raw) => raw,
        };
        let (cause, source, position) = errors::innermost(&raw, source);
        if let (None, EvalAltResult::ErrorDataRace(..)) = (&latched, cause) {
            let (error, place) = self.captures.lock().data_race();
            let (source, position) = place.unwrap_or((source.into(), position));
            return Err(self.place(error, &source, position));
        }
        let error = latched.unwrap_or_else(|| errors::from_runtime(cause, &self.catalogue.lock()));
        Err(self.place(error, source, position))
    }

    fn criterion(&self, source: &str, position: Position) -> String {
        self.sources.lock().get(source).map(|script| evidence::criterion(script, position)).unwrap_or_default()
    }

    fn last_reads(&self, from_line: usize) -> Vec<String> {
        let reads = self.reads.lock();
        let show = |read: &Read| {
            let is_ambiguous = reads.iter().filter(|other| other.what == read.what).count() > 1;
            format!("{} was {}", if is_ambiguous { &read.in_full } else { &read.what }, values::show(&read.value))
        };
        reads.iter().filter(|read| read.line >= from_line).map(show).collect()
    }
}

/// One call of a native function.
pub struct Call<'a> {
    pub host: &'a std::sync::Arc<Host>,
    pub context: &'a NativeCallContext<'a>,
}

impl Call<'_> {
    pub fn drill(&self) -> &Drill {
        &self.host.drill
    }

    fn source(&self) -> &str {
        self.context.call_source().unwrap_or_default()
    }

    fn line(&self) -> usize {
        self.context.call_position().line().unwrap_or_default()
    }

    /// Where the script makes this call.
    pub fn location(&self) -> Option<Location> {
        self.host.place(Error::usage(""), self.source(), self.context.call_position()).locations.pop()
    }

    /// Records a name or selector that the script used, to warn if nothing matches it during the run.
    pub fn mention(&self, mention: Mention, has_matched: bool) {
        self.drill().doubts().mention(mention, has_matched, || self.location());
    }

    pub fn finish<T: values::IntoScript>(&self, body: impl FnOnce(&Self) -> Result<T>) -> Raw<Dynamic> {
        let is_late = self.host.has_explored.load(Relaxed) && !self.drill().waiter().is_in_condition();
        self.latched(if is_late { Err(last_statement::error()) } else { body(self).map(T::into_script) })
    }

    fn latched(&self, result: Result<Dynamic>) -> Raw<Dynamic> {
        result.map_err(|error| self.host.raise(self.place(error)))
    }

    fn place(&self, error: Error) -> Error {
        let position = self.context.call_position();
        // A broken invariant points at its declaration; what the script was doing then matters too.
        let during =
            error.kind == ErrorKind::Violation && error.locations.len() == 1 && error.locations[0].line != self.line();
        if during && !["step", "setup"].contains(&self.context.fn_name()) {
            return self.location().into_iter().fold(error, Error::at);
        }
        self.host.place(error, self.source(), position)
    }

    pub fn note_read(&self, what: String, in_full: String, value: &Dynamic) {
        let mut reads = self.host.reads.lock();
        reads.retain(|read| read.in_full != in_full);
        if reads.len() == READS_SHOWN {
            reads.remove(0);
        }
        reads.push(Read { what, in_full, value: value.clone(), line: self.line() });
    }

    /// Reads a member of a handle, and keeps the value for the check that it may be part of.
    pub fn witness<T: values::IntoScript>(
        &self,
        handle: &Handle,
        member: &str,
        read: impl FnOnce() -> Result<T>,
    ) -> Result<Dynamic> {
        if ["name", "evict()"].contains(&member) {
            handle.note_use();
        }
        let value = read()?.into_script();
        if !["name", "kind", "namespace", "evict()"].contains(&member) {
            self.host.evidence_reads.lock().add(Seen::Member(handle.clone(), member.into()), &value, self.line());
        }
        Ok(value)
    }

    pub fn note_list(&self, kind: &Kind, selector: &str, handles: &Dynamic) {
        self.host.evidence_reads.lock().add(Seen::List(kind.clone(), selector.into()), handles, self.line());
    }

    /// What was read before a change is no evidence for a check after it.
    pub fn forget_reads(&self) {
        *self.host.evidence_reads.lock() = Reads::default();
    }

    /// Counts an assertion. `objection` is why it does not hold.
    pub fn assertion(&self, objection: Option<Error>) -> Result<()> {
        self.note_assertion();
        let result =
            objection.map_or(Ok(()), |error| Err(error.detail("last read", self.host.last_reads(self.line()))));
        self.host.reads.lock().clear();
        // An assertion inside a condition is not announced as a separate check.
        if result.is_ok() && !self.drill().waiter().is_in_condition() {
            let reads = std::mem::take(&mut *self.host.evidence_reads.lock());
            let evidence =
                || reads.into_evidence(self.line(), self.host.criterion(self.source(), self.context.call_position()));
            self.drill().announce(Activity::Checked(Timing::Now, Box::new(evidence)));
        }
        self.drill().checks().checked(|| format!("{} on line {}", self.context.fn_name(), self.line()), result)
    }

    pub fn note_assertion(&self) {
        self.host.assertions.fetch_add(1, Relaxed);
    }

    pub fn invoke(&self, closure: &FnPtr, arguments: impl AsMut<[Dynamic]>) -> Result<Dynamic> {
        self.host.outcome(closure.call_raw(self.context, None, arguments), self.source())
    }

    /// Evaluates a condition, which holds by returning true or by asserting.
    pub fn judge(&self, condition: &FnPtr) -> Result<()> {
        // An invariant can run in the middle of another check's reads.
        let outer_reads = std::mem::take(&mut *self.host.reads.lock());
        let outer_evidence = std::mem::take(&mut *self.host.evidence_reads.lock());
        let outer_assertions = self.host.assertions.swap(0, Relaxed);
        let result = self.invoke(condition, []);
        let asserted = self.host.assertions.swap(outer_assertions, Relaxed) > 0;
        let result = result.and_then(|value| match value.as_bool() {
            Ok(true) => Ok(()),
            Ok(false) => Err(Error::assertion("the condition is false").detail("last read", self.host.last_reads(0))),
            Err(_) if asserted => Ok(()),
            Err(_) => Err(Error::usage(format!("the condition gave {}, and asserted nothing", values::show(&value)))
                .help("a condition must end in a comparison that gives true or false, or call an assertion")),
        });
        *self.host.reads.lock() = outer_reads;
        let evidence_reads = std::mem::replace(&mut *self.host.evidence_reads.lock(), outer_evidence);
        if result.is_ok() {
            let (host, source, position) = (self.host.clone(), self.source().to_owned(), self.context.call_position());
            self.drill()
                .checks()
                .offer_evidence(move || evidence_reads.into_evidence(0, host.criterion(&source, position)));
        }
        result.map_err(|error| self.host.place(error, self.source(), self.context.call_position()))
    }
}
