//! A DaemonSet skips the control plane until it tolerates its taint.
//! No pod is Pending and the rollout is complete: the node is simply left out of the desired count.
//! tags: taint, toleration, daemonset

cluster(#{ workers: 3 });
apply("../rollouts/manifests/agent.yaml");

let agent = daemonset("agent");
let role = "node-role.kubernetes.io/control-plane";
let control_plane = nodes(role)[0];

step("The agent looks complete on three nodes of four", || {
    agent.wait_ready();
    assert(control_plane.has_taint(`${role}:NoSchedule`));
    assert_eq(agent.replicas, 3);
    assert_eq(agent.nodes(), workers());
    snapshot("workers-only");
});

step("With a toleration it covers all four", || {
    let toleration = #{ key: role, operator: "Exists", effect: "NoSchedule" };
    agent.patch(#{ spec: #{ template: #{ spec: #{ tolerations: [toleration] } } } });
    agent.wait_ready();
    assert_eq(agent.replicas, 4);
    assert_eq(agent.nodes(), nodes());
    snapshot("every-node");
});
