//! Comparisons that refuse values of unlike types, where Rhai's would quietly answer false.

use std::cmp::Ordering;

use rhai::{Array, Dynamic, Map};

use super::{
    binder::Binder,
    choices,
    fields::Fields,
    types::Type,
    values::{self, noun_of, show, type_of},
};
use crate::{
    base::{Error, Result, matching},
    drill::Handle,
};

pub fn equal(a: &Dynamic, b: &Dynamic) -> Result<bool> {
    same(a, b, true)
}

/// What to do instead, if values of these types cannot be compared.
pub fn objection(types: [Type; 2]) -> Option<&'static str> {
    Some(match types.map(Type::family) {
        [one, other] if one == other || one == Type::Unit || other == Type::Unit => return None,
        [Type::Bool, Type::String] | [Type::String, Type::Bool] => {
            r#"`ready` and the like are true or false; only condition() gives "True" or "False""#
        }
        [Type::Handle(_), _] | [_, Type::Handle(_)] => "compare its `.name`, or compare it with another handle",
        [Type::Array, _] | [_, Type::Array] => "use its `.len()`, or `.contains(…)`",
        [Type::Int, Type::String] | [Type::String, Type::Int] => {
            "labels and annotations are strings: quote the number, or use parse_int()"
        }
        _ => "they could never be equal",
    })
}

fn check_comparable(a: &Dynamic, b: &Dynamic) -> Result<()> {
    choices::check(a, b).and_then(|()| choices::check(b, a))?;
    let Some(help) = objection([type_of(a), type_of(b)]) else { return Ok(()) };
    Err(Error::usage(format!("cannot compare {} ({}) with {} ({})", noun_of(a), show(a), noun_of(b), show(b)))
        .help(help))
}

fn order(a: &Dynamic, b: &Dynamic) -> Option<Ordering> {
    let number = |value: &Dynamic| value.as_float().or_else(|_| value.as_int().map(|whole| whole as f64)).ok();
    match (type_of(a).family(), type_of(b).family()) {
        (Type::Int, Type::Int) if a.is_int() && b.is_int() => a.as_int().ok().partial_cmp(&b.as_int().ok()),
        (Type::Int, Type::Int) => number(a).partial_cmp(&number(b)),
        (Type::String, Type::String) | (Type::Bool, Type::Bool) => Some(a.to_string().cmp(&b.to_string())),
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
    match type_of(a).family() {
        family if family != type_of(b).family() => Ok(false),
        Type::Unit => Ok(true),
        Type::Int | Type::String | Type::Bool => Ok(order(a, b) == Some(Ordering::Equal)),
        _ => Err(Error::usage(format!("cannot compare {} with another", noun_of(a)))),
    }
}

fn ordered(operator: &str, a: &Dynamic, b: &Dynamic) -> Result<bool> {
    check_comparable(a, b)?;
    let order = order(a, b);
    if order.is_none() && ![type_of(a), type_of(b)].iter().any(|side| [Type::Unit, Type::Int].contains(&side.family()))
    {
        return Err(Error::usage(format!("`{operator}` does not work on {}", noun_of(a))));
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
