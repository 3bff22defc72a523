//! A DaemonSet looks complete while one of its nodes is dead.
//! Daemon pods tolerate the unreachable taint's NoExecute but not its NoSchedule. The pod stays, and
//! the node is no longer counted among those that should have one.
//! tags: field, outage, daemonset

import "_make" as make;

cluster(#{ workers: 3, timings: #{ node_grace: "20s", default_toleration: "30s" } });
apply(make::daemonset("agent"));

let agent = daemonset("agent");
agent.wait_ready();
assert_eq(agent.replicas, 3);

let stranded = agent.pods()[0];
let victim = stranded.node.alias("victim");
invariant("the daemon pod is never evicted", || stranded.exists && !stranded.terminating);

// From 1.33 a NoSchedule taint does not make the controller recount. The pod turning unready does, but that can
// come a moment before the taint. See also https://github.com/kubernetes/kubernetes/issues/132459
let recount = |cause| if server_version().minor >= 33 {
    agent.annotate(`example.com/recount=${cause}`, #{ overwrite: true });
};

step("The desired count falls with the node", || {
    victim.partition();
    eventually("1m", || victim.has_taint("node.kubernetes.io/unreachable:NoExecute"));
    recount.call("lost");
    eventually("30s", || assert_matches(agent, #{
        status: #{ desiredNumberScheduled: 2, numberReady: 2, numberMisscheduled: 1 },
    }));
    note("An alert on ready < desired stays quiet here. Watch numberMisscheduled as well.");
    consistently("40s", || agent.rollout_state == "complete");
    snapshot("two-of-two");
});

step("It rises again when the node returns", || {
    victim.heal();
    victim.wait_ready();
    recount.call("back");
    eventually("1m", || agent.replicas == 3 && agent.ready_replicas == 3);
});
