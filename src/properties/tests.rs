//! Seeded property tests. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` try more, or others.

use std::time::Duration;

use proptest::{
    collection::{btree_map, vec},
    option,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};

use super::*;
use crate::k8s::fields;

const KEY: &str = r"([a-z]{1,4}\.io/)?[a-zA-Z0-9]([a-z0-9._-]{0,6}[a-z0-9])?";
const VALUE: &str = "([a-zA-Z0-9]([a-z0-9._-]{0,6}[a-z0-9])?)?";
const EFFECT: &str = "NoSchedule|PreferNoSchedule|NoExecute";

/// Valid input for each of [`ALL`].
const SAMPLES: [&str; ALL.len()] = [
    "example.com/gpu=a.1:NoExecute",
    "app=web,tier notin (a, b),!old,a.b/c>3",
    "1h 30m0.5s",
    "+12.5e3",
    r#"{..items[?(@.n >= 2)]['name',"n"].items[-2:9:2][*].a\.b}"#,
    include_str!("../../tests/formats/snapshots/outage__lost.snap"),
    include_str!("../../tests/formats/journal-1.json"),
    include_str!("../../tests/formats/capture-1.json"),
];

fn seeded() -> ProptestConfig {
    let given = ProptestConfig::default();
    let rng_seed = if given.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { given.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..given }
}

/// `sample` with a few stretches replaced by other parts of it, or by anything.
fn mangled(sample: &'static str) -> impl Strategy<Value = String> {
    let filler = option::of(r#"[-0-9a-z.,:=!"'\\(){}\[\] \n\r]{0,2}|\PC|null|-1|9{40}"#);
    vec((any::<[Index; 2]>(), 0..4usize, filler), 1..4).prop_map(move |edits| {
        let mut text: Vec<char> = sample.chars().collect();
        for ([at, from], length, filler) in edits {
            let copied = || sample.chars().skip(from.index(sample.len())).take(length).collect();
            let at = at.index(text.len() + 1);
            text.splice(at..text.len().min(at + length), filler.unwrap_or_else(copied).chars());
        }
        text.into_iter().collect()
    })
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf =
        prop_oneof![any::<bool>().prop_map(Value::from), (0..3).prop_map(Value::from), "[ab]".prop_map(Value::from)];
    leaf.prop_recursive(3, 16, 3, |inner| {
        let named = |items: std::collections::BTreeMap<String, Value>| {
            items.into_iter().map(|(name, value)| json!({ "name": name, "value": value })).collect()
        };
        prop_oneof![
            btree_map("[ab]", inner.clone(), 0..3).prop_map(Value::from_iter),
            btree_map("[ab]", inner.clone(), 1..3).prop_map(named),
            vec(inner, 0..3).prop_map(Value::from),
        ]
    })
}

/// Few keys and values, so that successive states often change the same fields.
fn any_node() -> impl Strategy<Value = Value> {
    let taints = btree_map(("[ab]", EFFECT), "[xy]?", 0..4).prop_map(|taints| -> Vec<Value> {
        taints.into_iter().map(|((key, effect), value)| Taint { key, value, effect }.to_json()).collect()
    });
    (btree_map("[abc]", "[xy]?", 0..3), taints, any_json()).prop_map(|(labels, taints, rest)| {
        json!({ "kind": "Node", "metadata": { "labels": labels }, "spec": { "taints": taints, "rest": rest } })
    })
}

#[test]
fn each_law_accepts_its_sample() {
    for (law, sample) in ALL.iter().zip(SAMPLES) {
        assert!(law(sample), "{sample}");
    }
}

#[test]
fn inputs_that_once_broke_a_law_keep_them_all() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fuzz/found");
    let inputs: Vec<_> = crate::base::files::walk(folder.as_ref()).collect();
    assert!(!inputs.is_empty());
    inputs.iter().for_each(|input| check(&std::fs::read_to_string(input).unwrap()));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn damaged_input_is_refused_or_read_lawfully(texts in SAMPLES.map(mangled)) {
        for (law, text) in ALL.iter().zip(texts) {
            law(&text);
        }
    }

    #[test]
    fn any_text_is_refused_or_read_lawfully(text in r"(\PC|[-\n\r\t\x00\u{85}\u{FEFF} ]){0,12}") {
        check(&text);
    }

    #[test]
    fn a_taint_has_its_parts(key in KEY, value in VALUE, effect in EFFECT) {
        assert_eq!(Taint::parse(&format!("{key}={value}:{effect}")).unwrap(), Taint { key, value, effect });
    }

    #[test]
    fn a_selector_means_what_it_says(key in KEY, values in vec("[ab]?", 1..3), label in option::of("[abc]?")) {
        let labels = json!({ &key: label });
        let (is_listed, is_first) = (label.as_ref().is_some_and(|value| values.contains(value)), label.as_ref() == values.first());
        let (list, first) = (values.join(" , "), &values[0]);
        for (text, expected) in [
            (format!("{key} in ({list})"), is_listed),
            (format!(" {key}  notin({list})"), !is_listed),
            (format!("{key}={first}"), is_first),
            (format!("{key} == {first}"), is_first),
            (format!("{key}!={first},{key}"), !is_first && label.is_some()),
            (format!("!{key}"), label.is_none()),
        ] {
            assert!(selectors(&text));
            assert_eq!(Selector::parse(&text).unwrap().matches(&labels), expected, "{text}");
        }
    }

    #[test]
    fn a_duration_is_the_sum_of_its_parts(days in 0..300u64, [hours, minutes, seconds, millis] in [0..999u64, 0..999, 0..999, 0..999]) {
        let text = format!("{days}d{hours}h{minutes}m{seconds}s{millis}ms");
        let expected = Duration::from_millis((((days * 24 + hours) * 60 + minutes) * 60 + seconds) * 1000 + millis);
        assert!(durations(&text) && duration::parse(&text).unwrap().abs_diff(expected) < Duration::from_micros(1));
    }

    #[test]
    fn a_quantity_is_scaled_and_rounded_up(
        hundredths in 0..1_000_000u128,
        (suffix, times, per) in select(vec![("u", 1, 1000), ("m", 1, 1), ("", 1000, 1), ("e2", 100_000, 1), ("k", 1_000_000, 1), ("Gi", 1000 << 30, 1)]),
    ) {
        let text = format!("{}.{:02}{suffix}", hundredths / 100, hundredths % 100);
        assert!(quantities(&text));
        assert_eq!(quantity::parse(&text), Some((hundredths * times).div_ceil(100 * per) as i128));
    }

    #[test]
    fn a_path_leads_to_its_place(root in any_json(), turns in vec(any::<(Index, bool)>(), 0..4)) {
        let (mut path, mut place) = ("$".to_owned(), &root);
        for (turn, is_other_form) in turns {
            let (items, entries) = (place.items(), place.entries().collect::<Vec<_>>());
            if !items.is_empty() {
                let at = turn.index(items.len());
                path += &format!("[{}]", at as i64 - if is_other_form { items.len() as i64 } else { 0 });
                place = &items[at];
            } else if !entries.is_empty() {
                let (key, child) = turn.get(&entries);
                path += &if is_other_form { format!("['{key}']") } else { format!(".{key}") };
                place = child;
            }
        }
        assert_eq!(&jsonpath::query(&root, &format!("{{{path}}}")).unwrap(), place, "{path}");
    }

    #[test]
    fn any_edits_reversed_together_give_the_start(states in vec(any_node(), 2..6)) {
        let edits = states.windows(2).rev().flat_map(|pair| fields::diff(&pair[0], &pair[1]));
        // As they come back from a stored journal.
        let edits: Vec<fields::FieldEdit> = serde_json::from_value(json!(fields::compose(edits))).unwrap();
        let mut node = states[states.len() - 1].clone();
        assert!(edits.iter().all(|edit| edit.reverse(&mut node) == crate::k8s::revert::Reverted::Wholly));
        let identity = |taint: &Value| Taint::from_json(taint).identity();
        node["spec"]["taints"].as_array_mut().unwrap().sort_by_key(identity);
        assert_eq!(node, states[0]);
    }
}
