//! Taking our change out of a value that someone else has changed since, and keeping theirs.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Json;

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reverted {
    Wholly,
    /// Someone has replaced our value, or a part of it, and theirs stays.
    Overwritten,
    /// Someone has edited our value further, and part of our change remains in the result.
    Entangled,
}

/// The fields that tell the items of Kubernetes' lists apart. A container can mount one volume twice, so paths come
/// before names.
const MERGE_KEYS: [&[&str]; 10] = [
    &["mountPath"],
    &["devicePath"],
    &["containerPort", "protocol"],
    &["uid"],
    &["name"],
    &["port", "protocol"],
    &["topologyKey", "whenUnsatisfiable"],
    &["ip"],
    &["conditionType"],
    &["type"],
];

/// We changed `field` from `before` to `after`. This makes `now` what it would be without that. Null means absent.
pub fn revert(field: &str, now: &mut Value, before: &Value, after: &Value) -> Reverted {
    if before == after || now == before {
        return Reverted::Wholly;
    }
    if now == after {
        now.clone_from(before);
        return Reverted::Wholly;
    }
    let all_are =
        |is_so: fn(&Value) -> bool| is_so(now) && [before, after].iter().all(|value| is_so(value) || value.is_null());
    let outcome = if all_are(Value::is_object) {
        revert_map(now, before, after)
    } else if all_are(Value::is_array) {
        revert_list(field, now, before, after)
    } else if all_are(Value::is_string) && after.text().contains('\n') {
        let lines =
            |text: &Value| text.text().lines().filter(|line| !line.trim().is_empty()).map(Value::from).collect();
        let [now, before, after]: [Vec<Value>; 3] = [now, before, after].map(lines);
        return what_stays(&now, &before, &after);
    } else {
        return Reverted::Overwritten;
    };
    if before.is_null() && now.items().is_empty() && now.entries().next().is_none() {
        *now = Value::Null;
    }
    outcome
}

fn revert_map(now: &mut Value, before: &Value, after: &Value) -> Reverted {
    let keys: BTreeSet<&String> = before.entries().chain(after.entries()).map(|(key, _)| key).collect();
    let revert_key = |key: &String| {
        let mut value = now.remove_key(key).unwrap_or_default();
        let outcome = revert(key, &mut value, &before[key], &after[key]);
        if !value.is_null() {
            now[key] = value;
        }
        outcome
    };
    keys.into_iter().map(revert_key).max().unwrap_or(Reverted::Wholly)
}

/// For a sequence that cannot be reverted item by item: reports whether any item that we added remains.
fn what_stays(now: &[Value], before: &[Value], after: &[Value]) -> Reverted {
    let stays = after.iter().any(|item| !before.contains(item) && now.contains(item));
    if stays { Reverted::Entangled } else { Reverted::Overwritten }
}

fn revert_list(field: &str, now: &mut Value, before: &Value, after: &Value) -> Reverted {
    let (mut items, before, after) = (now.items().to_vec(), before.items(), after.items());
    let lists = [&items[..], before, after];
    if field != "finalizers" && !lists.iter().copied().flatten().all(Value::is_object) {
        return what_stays(&items, before, after);
    }
    let key_by = |fields: &[&str], item: &Value| Value::from_iter(fields.iter().map(|field| item[field].clone()));
    let tells_apart = |fields: &[&str], list: &[Value]| {
        let keys: BTreeSet<String> = list.iter().map(|item| key_by(fields, item).to_string()).collect();
        keys.len() == list.len() && list.iter().all(|item| !item[fields[0]].is_null())
    };
    let merge_key = MERGE_KEYS.into_iter().find(|fields| lists.iter().all(|list| tells_apart(fields, list)));
    // Without a merge key, as for tolerations, an item is identified by its whole value.
    let key = |item: &Value| merge_key.map_or_else(|| item.clone(), |fields| key_by(fields, item));
    let place = |list: &[Value], item: &Value| list.iter().position(|other| key(other) == key(item));
    let mut outcome = Reverted::Wholly;
    items.retain_mut(|item| match (place(before, item), place(after, item)) {
        (None, Some(_)) => false,
        (Some(old), Some(new)) => {
            outcome = outcome.max(revert("", item, &before[old], &after[new]));
            true
        }
        (_, None) => true,
    });
    for (index, removed) in before.iter().enumerate().filter(|(_, item)| place(after, item).is_none()) {
        if place(&items, removed).is_none() {
            let predecessor = before[..index].iter().rev().find_map(|earlier| place(&items, earlier));
            items.insert(predecessor.map_or(0, |at| at + 1), removed.clone());
        }
    }
    *now = items.into();
    outcome
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn reverted(field: &str, [before, after, mut now]: [Value; 3]) -> (Value, Reverted) {
        let outcome = revert(field, &mut now, &before, &after);
        (now, outcome)
    }

    #[test]
    fn a_list_with_a_merge_key_is_undone_item_by_item() {
        let list = |items: &str| {
            let item = |pair: &str| json!({ "name": pair[..1], "image": pair[1..] });
            Value::from_iter(items.split_whitespace().map(item))
        };
        for (states, expected) in [
            (["a1", "x1 a1", "x2 a2"], "a2"),
            (["a1 b1 c1", "a1 c1", "t1 a1 c1"], "t1 a1 b1 c1"),
            (["a1 b1", "a9 x1", "a9 x1 t1"], "a1 b1 t1"),
        ] {
            assert_eq!(reverted("containers", states.map(list)), (list(expected), Reverted::Wholly), "{states:?}");
        }
        assert_eq!(reverted("containers", ["a1", "a9 x1", "a2 x1"].map(list)), (list("a2"), Reverted::Overwritten));
    }

    #[test]
    fn sets_and_new_maps_keep_only_what_others_added() {
        let (ours, theirs) = (json!({ "key": "a" }), json!({ "key": "b" }));
        assert_eq!(reverted("tolerations", [json!(null), json!([ours]), json!([ours, theirs])]).0, json!([theirs]));
        assert_eq!(reverted("finalizers", [json!(null), json!(["a"]), json!(["a", "b"])]).0, json!(["b"]));
        let maps = [json!(null), json!({ "a": "1" }), json!({ "a": "1", "b": "1" })];
        assert_eq!(reverted("nodeSelector", maps), (json!({ "b": "1" }), Reverted::Wholly));
    }

    #[test]
    fn what_cannot_be_taken_apart_is_left_and_said_to_be() {
        let arguments = [json!(["-a"]), json!(["-a", "-x"]), json!(["-a", "-x", "-b"])];
        assert_eq!(reverted("args", arguments.clone()), (arguments[2].clone(), Reverted::Entangled));
        assert_eq!(reverted("args", [json!(["-a"]), json!(["-x"]), json!(["-b"])]).1, Reverted::Overwritten);
        assert_eq!(reverted("file", ["a\nb", "a\nx", "c\nx"].map(Value::from)).1, Reverted::Entangled);
    }
}
