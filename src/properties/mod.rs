//! What must hold for each of our parsers whatever its input. The property tests and the fuzzer share these.

#[cfg(test)]
mod tests;

use std::{path::Path, sync::LazyLock};

use serde_json::{Value, json};

use crate::{
    base::duration,
    change::{Journal, Undo, store::StoredJournal},
    k8s::{
        Json, Object, jsonpath, quantity,
        selector::Selector,
        taint::{Taint, TaintPattern},
    },
    snapshot::file,
    spec::{ClusterSpec, capture::Capture},
};

/// A property of one parser. Panics if it is violated, and returns whether the text was accepted.
type Law = fn(&str) -> bool;

const ALL: [Law; 8] = [taints, selectors, durations, quantities, paths, snapshots, journals, captures];

static NODE: LazyLock<Value> = LazyLock::new(|| {
    json!({
        "kind": "Node",
        "metadata": { "name": "worker-1", "labels": { "app": "web", "a.b/c": "7" } },
        "spec": { "replicas": 2, "taints": [{ "key": "drill", "effect": "NoSchedule" }] },
        "items": [{ "name": "a", "n": 1, "items": [[1, 2], [3]] }, { "name": "b", "n": 2.5, "on": true }, null],
    })
});

/// Checks every property against `text`.
pub fn check(text: &str) {
    for law in ALL {
        law(text);
    }
}

fn taints(text: &str) -> bool {
    if let Ok(pattern) = TaintPattern::parse(text) {
        assert_eq!(pattern.to_string(), text);
    }
    let removal = TaintPattern::parse_removal(text);
    let Ok(taint) = Taint::parse(text) else { return false };
    assert_eq!(Taint::parse(&taint.to_string()).unwrap(), taint);
    assert_eq!(Taint::from_json(&taint.to_json()), taint);
    assert!(removal.unwrap().matches(&taint));
    assert!(taint.is_tolerated_by(&Object::new(json!({ "spec": { "tolerations": [taint.to_json()] } }))));
    true
}

fn selectors(text: &str) -> bool {
    let Ok(selector) = Selector::parse(text) else { return false };
    assert_eq!(Selector::parse(&selector.to_string()).unwrap(), selector);
    let labels = &NODE["metadata"]["labels"];
    if !text.trim().is_empty() {
        assert_eq!(Selector::parse(&format!("app=web,{text}")).unwrap().matches(labels), selector.matches(labels));
    }
    true
}

fn durations(text: &str) -> bool {
    let Ok(duration) = duration::parse(text) else { return false };
    let shown = duration::parse(&duration::format(duration)).unwrap();
    // It is written to a tenth of a second, to a second from a minute on, and to a minute from an hour on.
    let precision = [(59, 0.051), (3599, 0.551)].iter().find(|(below, _)| duration.as_secs() < *below);
    assert!(shown.abs_diff(duration).as_secs_f64() <= precision.map_or(60.0, |(_, precision)| *precision));
    true
}

fn quantities(text: &str) -> bool {
    let Some(amount) = quantity::parse(text) else { return false };
    for resource in ["cpu", "memory"] {
        assert_eq!(quantity::parse(&quantity::format(resource, amount)), Some(amount));
    }
    true
}

fn paths(text: &str) -> bool {
    fn holds(whole: &Value, part: &Value) -> bool {
        let mut children = whole.items().iter().chain(whole.entries().map(|(_, child)| child));
        whole == part || children.any(|child| holds(child, part))
    }
    let Ok(found) = jsonpath::query(&NODE, text) else { return false };
    assert!(holds(&NODE, &found) || found.as_array().unwrap().iter().all(|each| holds(&NODE, each)));
    // `check` judges a path without an object.
    assert!(jsonpath::query(&Value::Null, text).is_ok());
    true
}

/// `text` is tried as a file, and as a snapshot's name and contents.
fn snapshots(text: &str) -> bool {
    let path = Path::new("a.snap");
    let survives = |body: &str| {
        let stored = crate::base::text::decode(file::compose(text, text, body).unwrap().as_bytes()).unwrap();
        assert_eq!(file::parse(path, &stored).unwrap(), body);
    };
    survives(&file::normalized(text));
    file::parse(path, text).map(|body| survives(&body)).is_ok()
}

fn journals(text: &str) -> bool {
    let open = |entries: &[Value]| Journal::from_stored(entries, |kind| Ok(Some(kind.clone())));
    let Ok(journal) = StoredJournal::parse(text).and_then(|stored| open(&stored.entries)) else { return false };
    let stored = journal.to_store();
    assert_eq!(open(&stored).unwrap().to_store(), stored);
    for reversal in journal.reversals(0) {
        reversal.undo.commands("");
        let Undo::Restore { edits, .. } = &reversal.undo else { continue };
        for edit in edits {
            let mut node = NODE.clone();
            edit.reverse(&mut node);
            let is_whole = edit.value_in(&NODE).is_object() || edit.value_in(&NODE).is_array();
            let is_ours = is_whole || *edit.value_in(&NODE) == edit.after;
            assert!(is_ours || node == *NODE, "a field that is not ours to put back was touched");
        }
    }
    true
}

fn captures(text: &str) -> bool {
    let Ok(capture) = Capture::parse("capture.json", text) else { return false };
    assert_eq!(Capture::parse("capture.json", &capture.to_text()).unwrap(), capture);
    let twin = ClusterSpec::twin_of(capture.into());
    assert!(twin.nodes().iter().all(|node| !node.name.is_empty()));
    true
}
