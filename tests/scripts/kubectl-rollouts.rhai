//! Images, restarts, undos and rollout status: the same objects and verdicts as with kubectl.

import "_objects" as make;

cluster(#{ workers: 2 });
simulate(#{ image: "broken:*", state: "never-ready" });

let spec = #{ containers: [#{ name: "main", image: "app:1" }, #{ name: "side", image: "side:1" }] };
let state = |workload| {
    let annotations = workload.annotations;
    [workload.object.spec.template.spec, workload.object.spec.template.metadata.annotations?.keys(), annotations, workload.replicas, workload.revision]
};
let status_of = |workload| exec(["kubectl", "rollout", "status", `${workload.kind}/${workload}`, "--watch=false"], #{ check: false });

// kubectl's verdict, in the words of `rollout_state`.
let verdict = |workload| {
    let answer = status_of.call(workload);
    if answer.code != 0 { "stalled" } else if answer.stdout.contains("Waiting") { "progressing" } else { "complete" }
};

for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
    let own = switch kind {
        "Deployment" => #{ replicas: 2, progressDeadlineSeconds: 30 },
        "StatefulSet" => #{ replicas: 2, serviceName: "none" },
        _ => #{},
    };
    let ours = make::new_workload(kind, `ours-${kind.to_lower()}`, own, spec);
    let theirs = make::new_workload(kind, `theirs-${kind.to_lower()}`, own, spec);
    let twin = `${kind}/${theirs}`;
    let agree = |expected| {
        sleep("8s");
        assert_eq(state.call(ours), state.call(theirs));
        assert_eq([ours.rollout_state, verdict.call(theirs)], [expected, expected]);
    };

    step(kind, || {
        agree.call("complete");
        assert_fails("no ", || ours.rollout_undo());
        assert_fails("no ", || exec(["kubectl", "rollout", "undo", twin]));

        // The second revision has a field and an annotation that an undo must not leave behind.
        let addition = #{ metadata: #{ annotations: #{ release: "2" } }, spec: #{ template: #{ spec: #{ hostname: "two" } } } };
        ours.patch(addition);
        exec(["kubectl", "patch", twin, "-p", addition.to_json()]);
        agree.call("complete");
        ours.set_image("side", "side:2");
        exec(["kubectl", "set", "image", twin, "side=side:2"]);
        agree.call("complete");
        assert_fails(`unable to find container named "none"`, || ours.set_image("none", "a"));
        assert_fails(`unable to find container named "none"`, || exec(["kubectl", "set", "image", twin, "none=a"]));

        for revision in [0, 1, 5] {
            ours.rollout_undo(revision);
            exec(["kubectl", "rollout", "undo", twin, `--to-revision=${revision}`]);
            agree.call("complete");
        }
        assert_eq([ours.revision, ours.object.spec.template.spec.hostname], [5, ()]);
        assert_fails("unable to find specified revision 9", || ours.rollout_undo(9));
        assert_fails("unable to find specified revision 9", || exec(["kubectl", "rollout", "undo", twin, "--to-revision=9"]));

        ours.restart();
        exec(["kubectl", "rollout", "restart", twin]);
        ours.wait_ready();
        assert_eq(verdict.call(ours), "complete");
        theirs.wait_ready();
        assert_eq([ours.revision, theirs.revision], [6, 6]);
        assert_eq(ours.object.spec.template.metadata.annotations.keys(), theirs.object.spec.template.metadata.annotations.keys());

        ours.set_image("main", "broken:1");
        exec(["kubectl", "set", "image", twin, "main=broken:1"]);
        agree.call("progressing");
        sleep("30s");
        agree.call(if kind == "Deployment" { "stalled" } else { "progressing" });
        assert_fails(if kind == "Deployment" { "progress deadline" } else { "not ready within" }, || ours.wait_ready("5s"));
    });
}

step("An undo is not blamed for the stall that it ends", || {
    let stalled = deployment("ours-deployment");
    stalled.rollout_undo();
    stalled.wait_ready();
    assert_eq(verdict.call(stalled), "complete");
    stalled.scale(3);
    exec(["kubectl", "scale", "deployment/theirs-deployment", "--replicas=3"]);
    assert_eq(stalled.replicas, deployment("theirs-deployment").replicas);
});

step("Paused and OnDelete workloads are refused by both", || {
    let paused = deployment("ours-deployment");
    paused.patch(#{ spec: #{ paused: true } }, #{ type: "merge" });
    assert_fails("cannot rollback a paused", || paused.rollout_undo());
    assert_fails("cannot rollback a paused", || exec(["kubectl", "rollout", "undo", "deployment/ours-deployment"]));
    assert_fails("can't restart paused", || paused.restart());
    assert_fails("can't restart paused", || exec(["kubectl", "rollout", "restart", "deployment/ours-deployment"]));
    let manual = make::new_workload("DaemonSet", "manual", #{ updateStrategy: #{ type: "OnDelete" } }, #{});
    assert_fails("only available for RollingUpdate", || daemonset("manual").wait_ready());
    assert_contains(status_of.call(manual).stderr, "only available for RollingUpdate");
});
