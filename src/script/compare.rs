//! Comparisons that refuse values of unlike types, where Rhai's would quietly answer false.

use std::cmp::Ordering;

use rhai::{Array, Dynamic, Map};

use super::{
    binder::Binder,
    values::{self, show, type_of},
};
use crate::{
    drill::Handle,
    model::{Error, Result, matching},
};

pub fn equal(a: &Dynamic, b: &Dynamic) -> Result<bool> {
    check_comparable(a, b)?;
    same(a, b)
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

/// Inside arrays and maps, unlike types are just unequal: one field may hold `1` or `"25%"`.
fn same(a: &Dynamic, b: &Dynamic) -> Result<bool> {
    fn all_same<'a>(mut pairs: impl Iterator<Item = (&'a Dynamic, &'a Dynamic)>) -> Result<bool> {
        pairs.try_fold(true, |so_far, (a, b)| Ok(so_far && same(a, b)?))
    }
    if let (Some(a), Some(b)) = (a.read_lock::<Handle>(), b.read_lock::<Handle>()) {
        return a.same_as(&b);
    }
    if let (Some(a), Some(b)) = (a.read_lock::<Array>(), b.read_lock::<Array>()) {
        return Ok(a.len() == b.len() && all_same(a.iter().zip(b.iter()))?);
    }
    if let (Some(a), Some(b)) = (values::as_map(a), values::as_map(b)) {
        return Ok(a.keys().eq(b.keys()) && all_same(a.values().zip(b.values()))?);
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
        native!(binder, operator, |_, a: Array, b: Array| Ok(same(&a.into(), &b.into())? == expected));
        native!(binder, operator, |_, a: Map, b: Map| Ok(same(&a.into(), &b.into())? == expected));
    }
    for operator in ["<", "<=", ">", ">="] {
        native!(binder, operator, |_, a: Dynamic, b: Dynamic| ordered(operator, &a, &b));
    }
}
