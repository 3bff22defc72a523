//! The clock takes long steps while the cluster rests. Timers must fire on time all the same.

import "_objects" as make;

// So many nodes renew their leases less often.
cluster(#{ workers: 21 });
let near = |seconds, expected, slack| assert(abs(seconds - expected) <= slack, `it took ${seconds} s, not ${expected}`);
let healthy = workers();
let lost = healthy.pop();
invariant("a healthy node is never doubted", || healthy[0].ready && healthy[1].ready);

step("A toleration, for a pod that came before the taint and one that came after", || {
    let tolerant = |seconds| #{ nodeName: "worker-1", tolerations: [#{ key: "closed", operator: "Exists", effect: "NoExecute", tolerationSeconds: seconds }] };
    let early = make::new_pod("early", tolerant.call(407));
    early.wait_ready();
    node("worker-1").taint("closed:NoExecute");
    sleep(100);
    let late = make::new_pod("late", tolerant.call(600));
    near.call(eventually("1h", || early.terminating), 307, 1);
    near.call(eventually("1h", || late.terminating), 293, 1.5);
    node("worker-1").untaint("closed");
});

step("minReadySeconds and a progress deadline", || {
    let slow = make::new_workload("Deployment", "slow", #{ replicas: 1, minReadySeconds: 207, progressDeadlineSeconds: 250 }, #{});
    eventually("1m", || slow.ready_replicas == 1);
    // The controllers count from time stamps in whole seconds, and add one to be safe.
    near.call(eventually("1h", || slow.rollout_state == "complete"), 207, 2);
    simulate(#{ image: "stuck:*", state: "never-ready" });
    slow.set_image("stuck:1");
    near.call(eventually("1h", || slow.rollout_state == "stalled"), 250, 2);
});

step("A condition on the time", || {
    let due = now() + 203;
    near.call(eventually("1h", || now() > due), 203, 1);
});

step("A lost node is noticed a grace period after a real kubelet's last heartbeat", || {
    sleep("7m");
    lost.partition();
    near.call(eventually("2m", || !lost.ready), 50, 11);
});

sleep("20m");
assert(healthy.all(|node| node.taints.is_empty() && !node.events().some(|event| event.reason == "NodeNotReady")));
