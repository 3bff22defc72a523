//! Comparisons that refuse values of unlike types, where Rhai's would quietly answer false.

use std::cmp::Ordering;

use rhai::{Array, Dynamic, Map};

use super::{
    binder::Binder,
    choices,
    fields::Fields,
    values::{self, show, type_of},
};
use crate::{
    base::{Error, Result, matching},
    drill::Handle,
};

pub fn equal(a: &Dynamic, b: &Dynamic) -> Result<bool> {
    same(a, b, true)
}

/// What to do instead, if values of these types cannot be compared.
pub fn objection(nouns: [&str; 2]) -> Option<&'static str> {
    Some(match nouns {
        [one, other] if one == other || one == "()" || other == "()" => return None,
        ["a bool", "a string"] | ["a string", "a bool"] => {
            r#"`ready` and the like are true or false; only condition() gives "True" or "False""#
        }
        ["a handle", _] | [_, "a handle"] => "compare its `.name`, or compare it with another handle",
        ["an array", _] | [_, "an array"] => "use its `.len()`, or `.contains(…)`",
        ["a number", "a string"] | ["a string", "a number"] => {
            "labels and annotations are strings: quote the number, or use parse_int()"
        }
        _ => "they could never be equal",
    })
}

fn check_comparable(a: &Dynamic, b: &Dynamic) -> Result<()> {
    choices::check(a, b).and_then(|()| choices::check(b, a))?;
    let Some(help) = objection([type_of(a), type_of(b)]) else { return Ok(()) };
    Err(Error::usage(format!("cannot compare {} ({}) with {} ({})", type_of(a), show(a), type_of(b), show(b)))
        .help(help))
}

fn order(a: &Dynamic, b: &Dynamic) -> Option<Ordering> {
    let number = |value: &Dynamic| value.as_float().or_else(|_| value.as_int().map(|whole| whole as f64)).ok();
    match (type_of(a), type_of(b)) {
        ("a number", "a number") if a.is_int() && b.is_int() => a.as_int().ok().partial_cmp(&b.as_int().ok()),
        ("a number", "a number") => number(a).partial_cmp(&number(b)),
        ("a string", "a string") | ("a bool", "a bool") => Some(a.to_string().cmp(&b.to_string())),
        _ => None,
    }
}

/// Unlike types are an error where `is_strict`.
fn same(a: &Dynamic, b: &Dynamic, is_strict: bool) -> Result<bool> {
    // Every pair is compared, so that a difference does not hide a mistake further on.
    fn all_same<'a>(mut pairs: impl Iterator<Item = (&'a Dynamic, &'a Dynamic)>, is_strict: bool) -> Result<bool> {
        pairs.try_fold(true, |so_far, (a, b)| Ok(same(a, b, is_strict)? && so_far))
    }
    if is_strict {
        check_comparable(a, b)?;
    }
    if let (Some(a), Some(b)) = (a.read_lock::<Handle>(), b.read_lock::<Handle>()) {
        return a.same_as(&b);
    }
    if let (Some(a), Some(b)) = (a.read_lock::<Array>(), b.read_lock::<Array>()) {
        return Ok(all_same(a.iter().zip(b.iter()), is_strict)? && a.len() == b.len());
    }
    // Between two objects of the cluster, one field may well hold `1` here and `"25%"` there.
    let is_strict = is_strict && !(a.is::<Fields>() && b.is::<Fields>());
    if let (Some(a), Some(b)) = (values::as_map(a), values::as_map(b)) {
        let pairs = a.iter().filter_map(|(key, value)| Some((value, b.get(key)?)));
        return Ok(all_same(pairs, is_strict)? && a.keys().eq(b.keys()));
    }
    match type_of(a) {
        own if own != type_of(b) => Ok(false),
        "()" => Ok(true),
        "a number" | "a string" | "a bool" => Ok(order(a, b) == Some(Ordering::Equal)),
        own => Err(Error::usage(format!("cannot compare {own} with another"))),
    }
}

fn ordered(operator: &str, a: &Dynamic, b: &Dynamic) -> Result<bool> {
    check_comparable(a, b)?;
    let order = order(a, b);
    if order.is_none() && ![type_of(a), type_of(b)].iter().any(|own| ["()", "a number"].contains(own)) {
        return Err(Error::usage(format!("`{operator}` does not work on {}", type_of(a))));
    }
    Ok(matching::satisfies(order, operator))
}

pub fn bind(binder: &mut Binder) {
    for (operator, expected) in [("==", true), ("!=", false)] {
        native!(binder, operator, |_, a: Dynamic, b: Dynamic| Ok(equal(&a, &b)? == expected));
        native!(binder, operator, |_, a: Array, b: Array| Ok(equal(&a.into(), &b.into())? == expected));
        native!(binder, operator, |_, a: Map, b: Map| Ok(equal(&a.into(), &b.into())? == expected));
    }
    for operator in ["<", "<=", ">", ">="] {
        native!(binder, operator, |_, a: Dynamic, b: Dynamic| ordered(operator, &a, &b));
    }
}
