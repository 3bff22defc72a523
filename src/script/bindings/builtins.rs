//! Replacements for those of Rhai's functions that could let a scenario pass by accident.

use std::sync::Arc;

use rhai::{Array, Dynamic, Engine, FnPtr, Map, NativeCallContext};

use crate::{
    base::{Error, Result},
    script::{
        binder::Binder,
        host::{Call, Host},
        values,
    },
};

pub fn disabled_exit() -> Error {
    Error::usage("exit() is disabled: it would skip the checks after it").help("to skip a scenario, use requires()")
}

/// Stable, and safe with a comparer that contradicts itself.
fn sort(call: &Call, items: &mut Array, comparer: &FnPtr) -> Result<()> {
    let goes_first = |a: &Dynamic, b: &Dynamic| {
        let answer = call.invoke(comparer, [a.clone(), b.clone()])?;
        answer
            .as_int()
            .map(|order| order < 0)
            .or_else(|_| answer.as_bool())
            .map_err(|_| values::wrong_type("a number or a bool from the comparer", &answer))
    };
    for next in 1..items.len() {
        let (mut low, mut high) = (0, next);
        while low < high {
            let middle = low.midpoint(high);
            if goes_first(&items[next], &items[middle])? { high = middle } else { low = middle + 1 }
        }
        items[low..=next].rotate_right(1);
    }
    Ok(())
}

fn dedup(call: &Call, items: &mut Array, comparer: &FnPtr) -> Result<()> {
    for item in std::mem::take(items) {
        let repeats =
            items.last().map(|last| values::flag(&call.invoke(comparer, [last.clone(), item.clone()])?)).transpose()?;
        items.extend((repeats != Some(true)).then_some(item));
    }
    Ok(())
}

pub fn bind(binder: &mut Binder) {
    native!(binder, "exit", |_| Err::<(), _>(disabled_exit()));
    native!(binder, "exit", |_, _value: Dynamic| Err::<(), _>(disabled_exit()));
    // Rhai's own would not see into nested labels or objects.
    native!(binder, "to_json", |_, map: Map| Ok(values::to_json(&map.into())?.to_string()));
    native!(binder, "to_json", |_, value: Dynamic| Ok(values::to_json(&value)?.to_string()));
}

/// The functions that rearrange an array in place. Rhai's own ignore any error in the comparer.
pub fn register_comparers(engine: &mut Engine, host: &Arc<Host>) {
    type Rearrange = fn(&Call, &mut Array, &FnPtr) -> Result<()>;
    for (name, rearrange) in [("sort", sort as Rearrange), ("sort_by", sort), ("dedup", dedup)] {
        let host = host.clone();
        engine.register_fn(name, move |context: NativeCallContext, items: &mut Array, comparer: FnPtr| {
            Call { host: &host, context: &context }.finish(|call| rearrange(call, items, &comparer))
        });
    }
}
