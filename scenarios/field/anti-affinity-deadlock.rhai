//! Required anti-affinity deadlocks a rolling update when every node has a replica.
//! With three replicas, the default strategy adds a new pod before it removes an old one, and the
//! new pod has no node until an old one is removed.
//! tags: field, rollout, affinity
//! source: https://github.com/kubernetes/kubernetes/issues/116891

import "_make" as make;

cluster(#{ workers: 3 });
apply(make::deployment("web", 3, #{ affinity: make::one_per_node("web") }));

let web = deployment("web");
web.wait_ready();
web.patch(#{ spec: #{ progressDeadlineSeconds: 30 } });
invariant("two replicas stay ready", || web.ready_replicas >= 2);

let originals = web.pods();

step("The update stalls with one pod Pending", || {
    web.set_image("busybox:1.37");
    eventually("1m", || web.rollout_state == "stalled");
    assert(originals.all(|p| p.ready && !p.terminating));

    let surge = web.pods().find(|p| p.unschedulable);
    for worker in workers() {
        assert_contains(surge.explain(), `${worker.name}: anti-affinity`);
    }
    snapshot("deadlocked");
});

step("maxUnavailable: 1 lets an old pod make room", || {
    web.patch(#{ spec: #{ strategy: #{ rollingUpdate: #{ maxUnavailable: 1 } } } });
    eventually("3m", || web.rollout_state == "complete" && originals.all(|p| !p.exists));
    assert_eq(web.updated_replicas, 3);
    snapshot("updated");
});
