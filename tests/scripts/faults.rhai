//! How each way of losing a node looks, and how each ends.

import "_objects" as make;

cluster(#{ workers: 1, timings: #{ node_grace: "20s" } });
let worker = node("worker-1");
let lease = resource("Lease", "kube-node-lease/worker-1");
worker.label("disk=ssd");
let plain = make::new_pod("plain", #{});
let choosy = make::new_pod("choosy", #{ nodeSelector: #{ disk: "ssd" } });
[plain, choosy].wait_ready();
worker.label("disk-");

step("A healthy node renews its lease and nothing else happens", || {
    let renewed = lease.get(".spec.renewTime");
    consistently("2m", || worker.ready && worker.taints.is_empty());
    assert(lease.get(".spec.renewTime") > renewed && lease.get(".spec.leaseDurationSeconds") == 40);
});

step("A partitioned node does nothing until it is healed, then catches up", || {
    let doomed = make::new_pod("doomed", #{});
    doomed.wait_ready();
    worker.partition();
    let late = make::new_pod("late", #{ nodeName: "worker-1" });
    doomed.delete();
    eventually("35s", || worker.condition("Ready") == "Unknown" && !plain.ready);
    consistently("1m", || doomed.exists && late.phase == "Pending" && plain.condition("ContainersReady") == "True");
    worker.heal();
    [worker, plain, choosy, late].wait_ready("20s");
    eventually("5s", || !doomed.exists);
    assert_eq(make::restarts(plain), 0);
});

step("A restarted kubelet admits its pods afresh", || {
    worker.stop_kubelet();
    eventually("35s", || !plain.ready);
    worker.heal();
    [worker, plain].wait_ready("20s");
    assert_eq([make::restarts(plain), choosy.phase, choosy.reason], [0, "Failed", "NodeAffinity"]);
});

step("After a power cut containers restart, and pods that were leaving end Failed", || {
    let leaving = pod("late");
    worker.power_off();
    leaving.delete();
    eventually("35s", || !worker.ready);
    worker.heal();
    [worker, plain].wait_ready("20s");
    assert_eq([make::restarts(plain), leaving.exists, leaving.phase], [1, false, "Failed"]);
});

step("A reboot ends by itself, unless the machine has been switched off for good", || {
    worker.reboot(#{ down: "40s" });
    assert(!plain.working);
    eventually("35s", || !worker.ready);
    eventually("30s", || worker.ready && plain.working && plain.restarts == 2);
    // The back-off does not grow from one boot to the next.
    for restarts in 3..7 {
        worker.reboot(#{ down: "1s" });
        eventually("5s", || plain.working && plain.restarts == restarts);
    }
    worker.reboot(#{ down: "10s" });
    worker.power_off();
    eventually("35s", || !worker.ready);
    consistently("1m", || !worker.ready);
    worker.heal();
    [worker, plain].wait_ready("1m");
});

step("A shutdown ends the pods within its grace period, and they stay", || {
    let slow = make::new_pod("slow", #{ containers: [#{ name: "main", image: "app:1", lifecycle: #{ preStop: #{ sleep: #{ seconds: 25 } } } }] });
    slow.wait_ready();
    worker.shut_down(#{ grace: "10s" });
    eventually("15s", || [slow, plain].all(|ended| ended.phase == "Failed" && ended.reason == "Terminated"));
    eventually("45s", || worker.condition("Ready") == "Unknown");
    worker.heal();
    worker.wait_ready("20s");
    consistently("30s", || slow.phase == "Failed");
    plain.delete();
    eventually("5s", || !plain.exists);
    make::new_pod("plain", #{}).wait_ready();
});

step("A grace period replaces the pod's own, and a leaving pod serves until it ends", || {
    let stop = #{ preStop: #{ sleep: #{ seconds: 25 } } };
    let app = make::new_workload("Deployment", "app", #{}, #{ containers: [#{ name: "main", image: "app:1", lifecycle: stop }] });
    let front = apply(#{ apiVersion: "v1", kind: "Service", metadata: #{ name: "app" }, spec: #{ selector: #{ app: "app" }, ports: [#{ port: 80 }] } })[0];
    app.wait_ready();
    let leaving = app.pods()[0];
    leaving.delete(#{ grace_period: "10s" });
    eventually("5s", || front.ready_endpoints == 1 && front.serving_endpoints == 2);
    eventually("12s", || !leaving.exists && front.serving_endpoints == 1);
});

step("A node that reports not ready keeps its pods, and starts no more", || {
    worker.report_not_ready();
    eventually("15s", || worker.condition("Ready") == "False" && worker.has_taint("node.kubernetes.io/not-ready:NoExecute"));
    let stuck = make::new_pod("stuck", #{ nodeName: "worker-1" });
    consistently("1m", || worker.condition("Ready") == "False" && plain.phase == "Running" && stuck.phase == "Pending");
    worker.heal();
    [worker, plain, stuck].wait_ready("20s");
});

step("A deleted Node comes back only when its kubelet restarts", || {
    worker.delete();
    consistently("30s", || !worker.exists);
    worker.stop_kubelet();
    worker.heal();
    worker.wait_ready("20s");
    consistently("1m", || worker.ready);
});
