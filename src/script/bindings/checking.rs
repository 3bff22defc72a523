//! Assertions, waits, invariants, snapshots and steps.

use std::time::Duration;

use rhai::{Array, Dynamic, FnPtr, Map};
use serde_json::Value;

use super::{NODE, POD, WORKLOAD};
use crate::{
    action::arguments,
    base::{Error, Result, error::Detail, matching},
    drill::{Handle, wait_ready},
    event::{Event, secrets::without_secrets},
    explore::{self, Options},
    k8s::{Kind, schema::Step},
    script::{
        binder::Binder,
        compare::equal,
        fields::Fields,
        host::Call,
        values::{self, show},
    },
    snapshot,
};

const READY_TIMEOUT: Duration = Duration::from_secs(300);

pub fn bind(binder: &mut Binder) {
    assertions(binder);
    function!(binder, "eventually", |call, timeout: Duration, condition: FnPtr| {
        call.drill().checks().eventually(timeout, &|| call.judge(&condition), call.location())
    });
    function!(binder, "consistently", |call, duration: Duration, condition: FnPtr| {
        call.drill().checks().consistently(duration, &|| call.judge(&condition), call.location())
    });
    function!(binder, "invariant", |call, name: String, condition: FnPtr| invariant(call, &name, condition));
    function!(binder, "explore", |call| explore(call, Options::default()));
    function!(binder, "explore", |call, options: Options| explore(call, options));
    let becomes_ready = |kind: &Kind| WORKLOAD(kind) || POD(kind) || NODE(kind);
    let wait = |handles: &[Handle], timeout| handles.iter().try_for_each(|handle| wait_ready(handle, timeout));
    bind!(binder.for_handles(becomes_ready, "wait_ready"), |(_, handles)| wait(handles, READY_TIMEOUT));
    bind!(binder.for_handles(becomes_ready, "wait_ready"), |(_, handles), timeout: Duration| wait(handles, timeout));
    function!(binder, "snapshot", |call, name: String| call.drill().snapshots().of_placement(&name));
    function!(binder, "snapshot", |call, name: String, value: Dynamic| {
        let value = values::to_json_with(&value, &|handle| Ok(handle.stable_name().into()))?;
        call.drill().snapshots().of_value(&name, &without_secrets(value))
    });
    function!(binder, "step", |call, title: String, body: FnPtr| call
        .drill()
        .checks()
        .step(&title, || run_block(call, &body)));
    function!(binder, "setup", |call, body: FnPtr| call.drill().checks().setup(|| run_block(call, &body)));
    function!(binder, "note", |call, text: String| {
        call.drill().emit(Event::Note { text });
        Ok(())
    });
    function!(binder, "now", |call| {
        // A condition on the time can change with no event.
        if let Some(session) = call.drill().started() {
            session.expect_activity();
        }
        call.drill().waiter().note_poll();
        Ok(call.drill().now())
    });
    // Rhai's own two `sleep` overloads would block in real time.
    native!(binder, "sleep", |call, duration: i64| call.drill().waiter().sleep(arguments::duration(&duration.into())?));
    native!(binder, "sleep", |call, duration: f64| call.drill().waiter().sleep(arguments::duration(&duration.into())?));
    function!(binder, "sleep", |call, duration: Duration| call.drill().waiter().sleep(duration));
}

fn explore(call: &Call, options: Options) -> Result<()> {
    explore::from_script(call.drill(), options, call.location()).map(|()| call.host.note_exploration())
}

fn run_block(call: &Call, body: &FnPtr) -> Result<()> {
    match call.invoke(body, [])?.as_bool() {
        Ok(false) => Err(Error::assertion("the closure gave false").help("to see what was read, put it in assert(…)")),
        _ => Ok(()),
    }
}

/// The paths of the fields that `pattern` requires to be absent, which a typo would always satisfy. With `all`, the
/// paths of every field.
fn absent_fields(pattern: &Value, all: bool) -> Vec<Vec<Step>> {
    let below =
        |step: Step, inner| absent_fields(inner, all).into_iter().map(move |way| [vec![step.clone()], way].concat());
    match pattern {
        Value::Object(map) => map.iter().flat_map(|(key, inner)| below(Step::Field(key.clone()), inner)).collect(),
        Value::Array(items) if !items.is_empty() => items.iter().flat_map(|inner| below(Step::Any, inner)).collect(),
        Value::Array(_) | Value::Null => vec![vec![]],
        _ if all => vec![vec![]],
        _ => vec![],
    }
}

fn check(call: &Call, holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    call.assertion((!holds).then(|| Error::assertion(message())))
}

fn assertions(binder: &mut Binder) {
    function!(binder, "assert", |call, condition: bool| check(call, condition, || { "the assertion is false".into() }));
    function!(binder, "assert", |call, condition: bool, message: String| check(call, condition, || message));
    function!(binder, "assert_eq", |call, a: Dynamic, b: Dynamic| {
        call.assertion((!equal(&a, &b)?).then(|| inequality(&a, &b)))
    });
    function!(binder, "assert_ne", |call, a: Dynamic, b: Dynamic| check(call, !equal(&a, &b)?, || format!(
        "both are {}",
        show(&a)
    )));
    function!(binder, "assert_contains", |call, text_or_array: Dynamic, item: Dynamic| {
        let error = (!contains(&text_or_array, &item)?).then(|| match text_or_array.clone().into_string() {
            Ok(text) if text.contains('\n') => Error::assertion(format!("the text does not contain {}", show(&item)))
                .detail("the text", text.lines().take(40).map(Into::into).collect()),
            _ => Error::assertion(format!("{} does not contain {}", show(&text_or_array), show(&item))),
        });
        call.assertion(error)
    });
    function!(binder, "assert_matches", |call, value: Dynamic, pattern: Dynamic| {
        let wanted = values::to_json(&pattern)?;
        if wanted == serde_json::json!({}) {
            return Err(
                Error::usage("an empty pattern matches anything").help("for an empty map, use assert_eq(value, #{})")
            );
        }
        let mismatches = matching::mismatches(&values::to_json(&value)?, &wanted);
        for way in absent_fields(&wanted, !mismatches.is_empty()) {
            value.read_lock::<Handle>().map_or(Ok(()), |handle| handle.check_field(&way, || call.location()))?;
            value.read_lock::<Fields>().map_or(Ok(()), |fields| fields.check(call, &way))?;
        }
        let subject = if value.is::<Handle>() { show(&value) } else { "the value".into() };
        check(call, mismatches.is_empty(), || format!("{subject} does not match:\n  {}", mismatches.join("\n  ")))
    });
    function!(binder, "assert_fails", |call, body: FnPtr| assert_fails(call, "", &body));
    function!(binder, "assert_fails", |call, text: String, body: FnPtr| assert_fails(call, &text, &body));
}

/// Values too long to compare by eye get a diff.
fn inequality(a: &Dynamic, b: &Dynamic) -> Error {
    const EASILY_READ: usize = 120;
    let message = format!("{} is not equal to {}", show(a), show(b));
    let text = |value| snapshot::render(&values::to_json_with(value, &|handle| Ok(handle.to_string().into()))?);
    match (text(a), text(b)) {
        (Ok(a), Ok(b)) if message.len() > EASILY_READ && a != b => {
            Error::assertion("the first value (-) is not equal to the second (+)")
                .detail(Detail::DIFF, snapshot::diff(&a, &b))
        }
        _ => Error::assertion(message),
    }
}

fn assert_fails(call: &Call, text: &str, body: &FnPtr) -> Result<String> {
    call.note_assertion();
    call.drill().checks().assert_fails(text, || call.invoke(body, []).map(drop))
}

fn contains(whole: &Dynamic, item: &Dynamic) -> Result<bool> {
    if whole.is_string() {
        return Ok(whole.to_string().contains(&values::string(item)?));
    }
    let answers = values::list(whole, |element| Ok(equal(element, item)))
        .map_err(|_| values::wrong_type("text or an array", whole))?;
    // In a mixed array, it is an error only if the item is comparable with none of the elements.
    match answers.first() {
        Some(Err(error)) if answers.iter().all(Result::is_err) => Err(error.clone()),
        _ => Ok(answers.iter().any(|answer| matches!(answer, Ok(true)))),
    }
}

/// A copy that shares no variable with the script, even through closures inside it.
fn detached(value: &Dynamic, depth: usize) -> Result<Dynamic> {
    let depth = depth
        .checked_sub(1)
        .ok_or_else(|| Error::usage("the invariant captures a value that nests too deeply, or contains itself"))?;
    let mut copy = value.flatten_clone();
    let detach = |inner: &mut Dynamic| detached(inner, depth).map(|copy| *inner = copy);
    if copy.is_shared() {
        return Err(Error::usage("the invariant captures a variable that a method is running on")
            .help("bind a copy first, and use that"));
    }
    if let Some(mut closure) = copy.write_lock::<FnPtr>() {
        closure.iter_curry_mut().try_for_each(detach)?;
    }
    if let Some(mut items) = copy.write_lock::<Array>() {
        items.iter_mut().try_for_each(detach)?;
    }
    if let Some(mut map) = copy.write_lock::<Map>() {
        map.values_mut().try_for_each(detach)?;
    }
    Ok(copy)
}

/// The condition runs inside later calls, which may hold the locks of the variables that it captured.
#[allow(deprecated, reason = "Rhai marks its volatile API so")]
fn invariant(call: &Call, name: &str, condition: FnPtr) -> Result<()> {
    let condition = detached(&condition.into(), 100)?.cast::<FnPtr>();
    let (host, declaration) = (call.host.clone(), call.context.store_data());
    let engine =
        host.engine.get().and_then(std::sync::Weak::upgrade).ok_or_else(|| Error::usage("the script has ended"))?;
    let judge = move || Call { host: &host, context: &declaration.create_context(&engine) }.judge(&condition);
    call.drill().checks().invariant(name, judge, call.location())
}
