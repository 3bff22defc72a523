//! Taints, labels, annotations and cordons: the same object, or the same refusal, as with kubectl.

cluster(#{ workers: 2 });
let ours = node("worker-1");
let theirs = node("worker-2");

let state = |node| {
    let own = |key, value| !key.ends_with("/hostname") && !key.starts_with("node.alpha");
    // Not sorted: a new taint goes to the front.
    let taints = (node.object.spec.taints ?? []).filter(|taint| !taint.key.ends_with("/unschedulable"));
    [taints, node.labels.filter(own), node.annotations.filter(own), node.cordoned]
};

// The verb, the spec, whether to overwrite, and the words that both refusals must have.
for row in [
    ["taint", "a=1:NoSchedule", false, ()],
    ["taint", "a=1:NoSchedule", false, "already has a"],
    ["taint", "a:PreferNoSchedule", false, ()],
    ["taint", "example.com/b=x:NoExecute", false, ()],
    ["taint", "a=2:NoSchedule", true, ()],
    ["taint", "a:NoExecute-", false, `taint "a:NoExecute" not found`],
    ["taint", "missing-", false, `taint "missing" not found`],
    ["taint", "example.com/b=other:NoExecute-", false, ()],
    ["taint", "a-", false, ()],
    ["label", "tier=a", false, ()],
    ["label", "tier=a", false, ()],
    ["label", "tier=b", false, "'tier' already has a value (a)"],
    ["label", "tier=", true, ()],
    ["label", "absent-", false, ()],
    ["label", "tier-", false, ()],
    ["annotate", "note=a=b, c-", false, ()],
    ["annotate", "note=a=b, c-", false, ()],
    ["annotate", "note=other", false, "'note' already has a value (a=b, c-)"],
    ["annotate", "Example.com/note={\"x\": \"é\"}", true, ()],
    ["annotate", "kubernetes.io/change-cause=first", false, ()],
    ["annotate", "kubernetes.io/change-cause=second", false, ()],
    ["annotate", "note-", false, ()],
] {
    let options = #{ overwrite: row[2] };
    let by_us = || switch row[0] {
        "taint" => ours.taint(row[1], options),
        "label" => ours.label(row[1], options),
        "annotate" => ours.annotate(row[1], options),
    };
    let by_kubectl = || exec(["kubectl", row[0], "node", theirs.name, row[1], `--overwrite=${row[2]}`]);
    for operation in [by_us, by_kubectl] {
        if row[3] == () { operation.call(); } else { assert_fails(row[3], operation); }
    }
    assert_eq([row, state.call(ours)], [row, state.call(theirs)]);
}

for verb in ["cordon", "cordon", "uncordon", "uncordon"] {
    if verb == "cordon" { ours.cordon(); } else { ours.uncordon(); }
    exec(["kubectl", verb, theirs.name]);
    assert_eq(state.call(ours), state.call(theirs));
    assert_eq(ours.cordoned, verb == "cordon");
}

// We refuse these as script errors, which no script can catch; unit tests hold that side.
for spec in ["a", "a=b", "a:noschedule", ":NoSchedule", "a=b=c:NoSchedule", "a b:NoExecute", "a:", "a=b-"] {
    assert_fails(|| exec(["kubectl", "taint", "node", theirs.name, spec]));
}
for spec in ["a=x=y", "a=x-", "a", "=x", "A.com/b=c", "a/b/c=d"] {
    assert_fails(|| exec(["kubectl", "label", "node", theirs.name, spec]));
}
