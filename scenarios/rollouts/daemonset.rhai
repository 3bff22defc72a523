//! A DaemonSet is rolled out and undone.
//! By default the old pod goes before the new one starts, so one node at a time is without its agent.
//! tags: rollout, rollback, daemonset

import "_images" as images;

cluster(#{ workers: 3 });
apply("manifests/agent.yaml");

let agent = daemonset("agent");
agent.wait_ready();
invariant("at most one node is without its agent", || agent.ready_replicas >= 2);

step("Roll out a new image", || {
    agent.set_image("busybox:1.37");
    eventually("30s", || agent.ready_replicas == 2);
    agent.wait_ready();
    eventually("1m", || images::of(agent) == ["busybox:1.37", "busybox:1.37", "busybox:1.37"]);
    assert_eq(agent.revision, 2);
});

step("Undo, which is another rollout", || {
    agent.rollout_undo();
    agent.wait_ready();
    eventually("1m", || images::of(agent) == ["busybox:1.36", "busybox:1.36", "busybox:1.36"]);
    assert_eq(agent.revision, 3);
    assert_eq(agent.nodes(), workers());
});
