//! A graceful node shutdown leaves Failed pods behind.
//! The kubelet ends its pods in good order, so they are replaced at once and not after a toleration.
//! But it does not delete them, and they stay in every listing after the node is back.
//! tags: field, outage
//! source: https://github.com/kubernetes/kubernetes/issues/113278

import "_make" as make;

cluster(#{ workers: 2 });
let made = make::deployment("web", 2);
// Like many programs it exits with an error when it is told to stop. One that exits with 0 can end as Succeeded.
made.spec.template.spec.containers[0].command[2].replace("exit 0", "exit 143");
apply(made);

let web = deployment("web");
web.wait_ready();

let ended = web.pods()[0];
let host = ended.node.alias("host");

step("The node shuts down, and its pods are replaced at once", || {
    host.shut_down(#{ grace: "20s" });
    eventually("1m", || ended.phase == "Failed");
    assert_eq([ended.reason, ended.disruption], ["Terminated", "TerminationByKubelet"]);
    eventually("1m", || !host.ready && web.working_replicas == 2);
});

step("The node is back, and the Failed pod is still there", || {
    host.heal();
    host.wait_ready();
    consistently("30s", || ended.exists && ended.phase == "Failed" && web.ready_replicas == 2);
});
