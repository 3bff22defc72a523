//! Partial matching of a value against a pattern.

use std::cmp::Ordering;

use serde_json::Value;

use super::text::show;

/// Whether `operator` holds for two values that compare as `order`; `None` means that they are not comparable.
pub fn satisfies(order: Option<Ordering>, operator: &str) -> bool {
    match operator {
        "==" => order.is_some_and(Ordering::is_eq),
        "!=" => !order.is_some_and(Ordering::is_eq),
        "<" => order.is_some_and(Ordering::is_lt),
        "<=" => order.is_some_and(Ordering::is_le),
        ">" => order.is_some_and(Ordering::is_gt),
        _ => order.is_some_and(Ordering::is_ge),
    }
}

/// Every place where `actual` falls short of `pattern`.
pub fn mismatches(actual: &Value, pattern: &Value) -> Vec<String> {
    let mut found = vec![];
    collect("", actual, pattern, &mut found);
    found
}

fn collect(path: &str, actual: &Value, pattern: &Value, found: &mut Vec<String>) {
    let place = if path.is_empty() { "the value" } else { path };
    match (actual, pattern) {
        (Value::Object(_), Value::Object(wanted)) => {
            for (key, pattern) in wanted {
                collect(&format!("{path}.{key}"), &actual[key], pattern, found);
            }
        }
        // An empty pattern would match any list, which nobody means by it.
        (Value::Array(items), Value::Array(wanted)) if !wanted.is_empty() => {
            for pattern in unmatched(items, wanted) {
                found.push(format!("{place} has no item like {}; it is {}", show(pattern), show(actual)));
            }
        }
        // The API leaves empty lists out.
        (Value::Null, Value::Array(wanted)) if wanted.is_empty() => {}
        (Value::Number(a), Value::Number(b)) if a.as_f64() == b.as_f64() => {}
        _ if actual == pattern => {}
        _ => found.push(format!("{place} is {}, expected {}", show(actual), show(pattern))),
    }
}

/// The patterns left unmatched by a maximum matching, in which each item satisfies at most one pattern.
fn unmatched<'a>(items: &[Value], patterns: &'a [Value]) -> Vec<&'a Value> {
    fn assign(pattern: usize, fits: &[Vec<usize>], holder: &mut [Option<usize>], tried: &mut [bool]) -> bool {
        fits[pattern].iter().any(|&item| {
            let free = !std::mem::replace(&mut tried[item], true)
                && holder[item].is_none_or(|other| assign(other, fits, holder, tried));
            if free {
                holder[item] = Some(pattern);
            }
            free
        })
    }
    let fitting = |pattern| (0..items.len()).filter(|&item| mismatches(&items[item], pattern).is_empty()).collect();
    let fits: Vec<Vec<usize>> = patterns.iter().map(fitting).collect();
    let mut holder = vec![None; items.len()];
    (0..patterns.len())
        .filter(|&pattern| !assign(pattern, &fits, &mut holder, &mut vec![false; items.len()]))
        .map(|pattern| &patterns[pattern])
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn reports_every_mismatch() {
        let found =
            mismatches(&json!({ "a": { "b": 1, "c": "x" }, "d": 2 }), &json!({ "a": { "b": 2, "e": true }, "d": 2.0 }));
        assert_eq!(found, [".a.b is 1, expected 2", ".a.e is (), expected true"]);
    }

    #[test]
    fn each_list_pattern_needs_an_item_of_its_own() {
        let items = json!([{ "k": 1, "v": 1 }, { "k": 1, "v": 2 }]);
        assert!(mismatches(&items, &json!([{ "k": 1 }, { "v": 1 }])).is_empty());
        assert_eq!(mismatches(&items, &json!([{ "v": 1 }, { "v": 1 }])).len(), 1);
        assert_eq!(mismatches(&items, &json!([])).len(), 1);
    }
}
