//! Drains: the same pods go and stay as with kubectl, and the same ones block.

import "_objects" as make;

cluster(#{ workers: 2, timings: #{ node_grace: "10m" } });
let ours = node("worker-1");
let theirs = node("worker-2");

// The original pods of a node that are still there, by role.
let remaining = |pods| pods.filter(|pod| pod.exists).map(|pod| `${pod.name.split("-")[0]} ${pod.terminating} ${pod.disruption}`);

// `populate` fills one node. `refusal` is () or the words of each side's error.
let compare = |title, populate, options, flags, refusal, expected| step(title, || {
    let mark = checkpoint();
    for node in [ours, theirs] {
        populate.call(node);
    }
    sleep("15s");
    let before = [ours.pods(), theirs.pods()];
    let by_us = || ours.drain(options);
    let by_kubectl = || exec(["kubectl", "drain", theirs.name] + flags);
    if refusal == () {
        by_us.call();
        by_kubectl.call();
    } else {
        assert_fails(refusal[0], by_us);
        assert_fails(refusal[1], by_kubectl);
    }
    assert_eq(remaining.call(before[0]), remaining.call(before[1]));
    assert_eq(remaining.call(before[0]), expected);
    assert(ours.cordoned && theirs.cordoned);
    rollback(mark);
    exec(["kubectl", "uncordon", theirs.name]);
    eventually("1m", || pods().is_empty());
});

let plain = |node| make::new_workload("Deployment", `plain-${node}`, #{}, make::on(node.name));
let mixed = |node| {
    plain.call(node);
    make::new_workload("StatefulSet", `store-${node}`, #{ serviceName: "none" }, make::on(node.name));
    make::new_workload("DaemonSet", `daemon-${node}`, #{}, make::on(node.name));
    make::new_job(`finished-${node}`, make::on(node.name) + #{ volumes: [#{ name: "scratch", emptyDir: #{} }] });
};
let awkward = |node| {
    plain.call(node);
    make::new_pod(`bare-${node}`, make::on(node.name));
    make::new_workload("Deployment", `cache-${node}`, #{}, make::on(node.name) + #{ volumes: [#{ name: "scratch", emptyDir: #{} }] });
};
let guarded = |node| {
    plain.call(node);
    make::new_budget(`one-${node}`, `plain-${node}`, #{ minAvailable: 1 });
};
let overlapping = |node| {
    plain.call(node);
    for name in ["one", "two"] { make::new_budget(`${name}-${node}`, `plain-${node}`, #{ maxUnavailable: 1 }); }
};
let dead = |node| {
    plain.call(node).wait_ready();
    node.partition();
};
let untouched = ["bare false ", "cache false ", "plain false "];

// First, because kubectl waits until its real clock has passed the virtual time of the deletion.
compare.call("The wait for a dead node can be skipped", dead, #{ grace_period: 1, skip_wait_for_delete_timeout: 1 }, ["--grace-period=1", "--skip-wait-for-delete-timeout=1"], (),
    ["plain true EvictionByEvictionAPI"]);
compare.call("Daemon pods stay", mixed, #{}, ["--ignore-daemonsets"], (), ["daemon false "]);
compare.call("Daemon pods block unless ignored", mixed, #{ ignore_daemonsets: false }, [], ["DaemonSet", "DaemonSet"],
    ["daemon false ", "finished false ", "plain false ", "store false "]);
compare.call("An emptyDir blocks everything", awkward, #{ force: true }, ["--force"], ["local storage", "local storage"], untouched);
compare.call("A bare pod blocks everything", awkward, #{ delete_emptydir_data: true }, ["--delete-emptydir-data"], ["no controller", "no controller"], untouched);
compare.call("Both can be overridden", awkward, #{ force: true, delete_emptydir_data: true }, ["--force", "--delete-emptydir-data"], (), []);
compare.call("A selector narrows it", awkward, #{ pod_selector: "app=plain-worker-1" }, ["--pod-selector=app=plain-worker-2"], (), ["bare false ", "cache false "]);
compare.call("A budget holds, even against force", guarded, #{ timeout: "2s", force: true }, ["--timeout=2s", "--force"],
    ["needs 1 healthy pods", "disruption budget"], ["plain false "]);
compare.call("Deleting bypasses a budget", guarded, #{ disable_eviction: true }, ["--disable-eviction"], (), []);
compare.call("Two budgets fail at once", overlapping, #{ timeout: 0 }, [], ["more than one PodDisruptionBudget", "more than one PodDisruptionBudget"], ["plain false "]);
compare.call("A dead node never finishes", dead, #{ timeout: "2s" }, ["--timeout=2s"], ["still Terminating", "terminate"], ["plain true EvictionByEvictionAPI"]);
