//! A label change is tried on one node before all of them.
//! The canary shows that a DaemonSet depends on the old value, at the cost of one pod instead of every one.
//! tags: label, daemonset, rollback

/// A patch that confines a workload to the nodes of these teams.
fn run_on(teams) {
    let term = #{ matchExpressions: [#{ key: "team", operator: "In", values: teams }] };
    let rule = #{ requiredDuringSchedulingIgnoredDuringExecution: #{ nodeSelectorTerms: [term] } };
    #{ spec: #{ template: #{ spec: #{ affinity: #{ nodeAffinity: rule } } } } }
}

cluster(#{ workers: 3 });
workers().label("team=shop");
apply("../rollouts/manifests/agent.yaml");

let agent = daemonset("agent");
agent.patch(run_on(["shop"]));
agent.wait_ready();
invariant("at most one node is without its agent", || agent.ready_replicas >= 2);

let canary = workers()[0].alias("canary");

step("Rename the team on the canary, which loses its agent", || {
    let before = checkpoint();
    canary.label("team=retail", #{ overwrite: true });
    eventually("1m", || canary.pods().is_empty());
    note("Unlike a Deployment, a DaemonSet removes its pod from a node that stops matching.");
    snapshot("canary-failed");
    rollback(before);
    eventually("1m", || agent.ready_replicas == 3);
});

step("Let the agent accept both names", || {
    agent.patch(run_on(["shop", "retail"]));
    agent.wait_ready();
});

invariant("every node keeps its agent", || agent.ready_replicas == 3);

step("Try the canary again", || {
    canary.label("team=retail", #{ overwrite: true });
    sleep("20s");
});

step("Rename the rest", || {
    nodes("team=shop").label("team=retail", #{ overwrite: true });
    assert_eq(nodes("team=retail"), workers());
    snapshot("renamed");
});
