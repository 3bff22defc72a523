//! `explain()` held against the real scheduler, on random taints, tolerations, labels and selectors.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::project::Project;

const NODES: usize = 6;
const CASES: usize = 40;
const KEYS: [&str; 3] = ["a", "b", "example.com/c"];
const VALUES: [&str; 3] = ["1", "2", "x"];
const EFFECTS: [&str; 3] = ["NoSchedule", "PreferNoSchedule", "NoExecute"];

fn one<T: Copy>(random: &mut Rng, from: &[T]) -> T {
    from[random.usize(..from.len())]
}

fn some(random: &mut Rng, most: usize, make: fn(&mut Rng) -> Value) -> Vec<Value> {
    (0..random.usize(..=most)).map(|_| make(random)).collect()
}

fn pool(random: &mut Rng) -> Value {
    let (mut labels, mut taints) = (json!({}), vec![]);
    for key in KEYS {
        if random.u8(..3) > 0 {
            labels[key] = json!(one(random, &VALUES));
        }
        if random.u8(..3) == 0 {
            taints.push(format!("{key}{}:{}", one(random, &["", "=1", "=2"]), one(random, &EFFECTS)));
        }
    }
    json!({ "labels": labels, "taints": taints })
}

fn toleration(random: &mut Rng) -> Value {
    let effect = one(random, &["", "", EFFECTS[0], EFFECTS[1], EFFECTS[2]]);
    match random.u8(..8) {
        0 => json!({ "operator": "Exists", "effect": effect }),
        1..4 => json!({ "key": one(random, &KEYS), "operator": "Exists", "effect": effect }),
        _ => json!({ "key": one(random, &KEYS), "value": one(random, &["", "1", "2"]), "effect": effect }),
    }
}

fn expression(random: &mut Rng) -> Value {
    let operator = one(random, &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]);
    let values = match operator {
        "In" | "NotIn" => json!([one(random, &VALUES), one(random, &VALUES)]),
        "Gt" | "Lt" => json!([one(random, &["1", "2"])]),
        _ => json!([]),
    };
    json!({ "key": one(random, &KEYS), "operator": operator, "values": values })
}

/// More replicas than nodes and a host port of its own: the scheduler puts one on every node that
/// it finds feasible, and at least one stays Pending to be explained.
fn workload(random: &mut Rng, case: usize) -> Value {
    let port = 10_000 + case;
    let mut spec = json!({
        "containers": [{ "name": "a", "image": "busybox", "ports": [{ "containerPort": port, "hostPort": port }] }],
        "tolerations": some(random, 4, toleration),
    });
    if random.u8(..4) == 0 {
        spec["nodeSelector"] = json!({ one(random, &KEYS): one(random, &VALUES) });
    }
    let terms = some(random, 2, |random| json!({ "matchExpressions": some(random, 2, expression) }));
    if !terms.is_empty() {
        spec["affinity"] = json!({ "nodeAffinity": { "requiredDuringSchedulingIgnoredDuringExecution": { "nodeSelectorTerms": terms } } });
    }
    let labels = json!({ "case": case.to_string() });
    json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": { "name": format!("case-{case}") },
        "spec": { "replicas": NODES + 1, "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": spec } },
    })
}

/// `KUBEDRILL_TEST_SEED` tries other cases.
#[test]
fn verdicts_agree_with_the_scheduler() {
    let seed = std::env::var("KUBEDRILL_TEST_SEED").map_or(1, |seed| seed.parse().unwrap());
    let random = &mut Rng::with_seed(seed);
    let pools: serde_json::Map<_, _> = (0..NODES).map(|index| (format!("n{index}"), pool(random))).collect();
    let project = Project::with(
        r#"cluster(parse_json(param("spec")));
        let sets = apply("cases.json");
        sleep("1m");
        for set in sets {
            assert_eq(set.pods().len(), set.replicas);
            assert(set.pods().all(|pod| pod.ready || pod.unschedulable));
            save(set.name, #{ placed: set.nodes().map(|node| node.name), text: set.pods().find(|pod| pod.unschedulable).explain() });
        }"#,
    );
    let cases: Vec<Value> = (0..CASES).map(|case| workload(random, case)).collect();
    project.write("cases.json", json!({ "kind": "List", "items": cases }).to_string());
    let spec = format!("spec={}", json!({ "pools": pools, "control_plane": false }));
    project.run(&["--set", &spec, "--json", "report.json"]).exits(0);

    let report = project.json("report.json");
    let (mut feasible, mut tainted, mut unselected) = (0, 0, 0);
    for (case, seen) in report["scenarios"][0]["saved"].as_object().unwrap() {
        for (node, verdict) in
            seen["text"].as_str().unwrap().lines().take(NODES).map(|line| line.split_once(": ").unwrap())
        {
            let placed = seen["placed"].as_array().unwrap().contains(&json!(node));
            let (taint, selector) = (verdict.contains("untolerated taint"), verdict.contains(" needs "));
            assert_eq!(placed, !taint && !selector, "seed {seed}, {case} on {node}: {verdict}");
            assert_eq!(placed, verdict.contains("host port"), "seed {seed}, {case} on {node}: {verdict}");
            (feasible, tainted, unselected) =
                (feasible + usize::from(placed), tainted + usize::from(taint), unselected + usize::from(selector));
        }
    }
    assert!(feasible.min(tainted).min(unselected) >= 20, "too few of a kind: {feasible}, {tainted}, {unselected}");
}
