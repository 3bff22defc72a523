//! What simulated kubelets write about containers, told and untold.

import "_objects" as make;

for state in ["never-ready", "crash-loop", "image-pull-error", "complete", "fail", "running"] {
    simulate(#{ image: `${state}:*`, state: state });
}
simulate(#{ image: "slow:*", state: "ready", after: "40s" });

step("A pod that waits on its probe is Running, and not ready", || {
    let probe = #{ tcpSocket: #{ port: 80 }, initialDelaySeconds: 20 };
    let probed = make::new_pod("probed", #{ containers: [#{ name: "main", image: "app:1", readinessProbe: probe }] });
    let slow = make::new_pod("slow", make::running("slow:1"));
    eventually("5s", || probed.phase == "Running");
    consistently("18s", || !probed.ready);
    probed.wait_ready("5s");
    consistently("15s", || !slow.ready);
    slow.wait_ready("10s");
    assert_eq(probed.get(".status.conditions[*].type"), ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]);
    assert_matches(probed, #{ status: #{ hostIP: probed.node.get(".status.addresses[0].address"), containerStatuses: [#{ ready: true, started: true, restartCount: 0 }] } });
    assert_ne(probed.object.status.podIP, slow.object.status.podIP);
    let version = probed.object.metadata.resourceVersion;
    consistently("1m", || probed.object.metadata.resourceVersion == version);
});

step("Init containers run first, and sidecars stay", || {
    let init = [#{ name: "side", image: "app:1", restartPolicy: "Always" }, #{ name: "prepare", image: "complete:1" }];
    let staged = make::new_pod("staged", #{ initContainers: init });
    eventually("5s", || staged.get(".status.initContainerStatuses[1].state.running") != ());
    assert_eq([staged.phase, staged.condition("Initialized"), staged.reason], ["Pending", "False", "PodInitializing"]);
    staged.wait_ready("15s");
    assert_matches(staged, #{ status: #{ initContainerStatuses: [#{ name: "side", started: true }, #{ state: #{ terminated: #{ reason: "Completed" } } }] } });
});

step("A readiness gate holds the pod back until it is True", || {
    let gated = make::new_pod("gated", #{ readinessGates: [#{ conditionType: "example.com/gate" }] });
    eventually("5s", || gated.condition("ContainersReady") == "True");
    assert_eq(gated.get(`.status.conditions[?(@.type=="Ready")].reason`), "ReadinessGatesNotReady");
    for status in ["True", "False"] {
        let patch = #{ status: #{ conditions: [#{ type: "example.com/gate", status: status }] } };
        exec(["kubectl", "patch", "pod", "gated", "--subresource=status", "-p", patch.to_json()]);
        eventually("2s", || gated.condition("Ready") == status && gated.condition("example.com/gate") == status);
    }
});

step("Broken containers", || {
    let broken = ["never-ready", "crash-loop", "image-pull-error"].map(|state| make::new_pod(state, make::running(`${state}:1`)));
    consistently("1m", || broken.all(|pod| !pod.ready));
    assert_eq(broken.map(|pod| [pod.phase, pod.reason]), [["Running", ()], ["Running", "CrashLoopBackOff"], ["Pending", "ImagePullBackOff"]]);
    assert_eq(make::restarts(broken[1]), 3);
    assert_contains(broken[1].events().map(|event| event.reason), "BackOff");
    broken[2].patch(#{ spec: make::running("app:1") });
    broken[2].wait_ready("5s");
});

step("Jobs", || {
    let jobs = ["app", "fail", "running"].map(|image| make::new_job(image, make::running(`${image}:1`)));
    consistently("5s", || job("app").rollout_state == "progressing");
    jobs[0].wait_ready("10s");
    assert_fails("will not become ready", || jobs[1].wait_ready());
    consistently("1m", || jobs[2].rollout_state == "progressing");
    assert_eq(jobs.map(|job| [job.pods()[0].phase, job.pods()[0].ready]), [["Succeeded", false], ["Failed", false], ["Running", true]]);
});

step("simulate() reaches running containers, and is rolled back", || {
    let mark = checkpoint();
    simulate(#{ image: "app:*", state: "never-ready", after: "10s" });
    consistently("9s", || pod("probed").ready);
    eventually("2s", || !pod("probed").ready);
    rollback(mark);
    pod("probed").wait_ready("2s");
});

step("Deletion publishes a last phase, and a finalizer still holds the pod", || {
    let held = pod("slow");
    held.patch(#{ metadata: #{ finalizers: ["example.com/hold"] } });
    held.delete();
    eventually("2s", || held.phase == "Succeeded" && !held.ready);
    consistently("10s", || held.exists);
    held.patch([#{ op: "remove", path: "/metadata/finalizers" }], #{ type: "json" });
    eventually("2s", || !held.exists);
});
