//! The kubelet's own checks on pods that bypass the scheduler.

import "_objects" as make;

cluster(#{ pools: #{ open: #{ cpu: 2 }, repelling: #{ taints: ["a:NoSchedule"] }, tiny: #{ max_pods: 1 } }, control_plane: false });
node("repelling-1").cordon();

let port = #{ containers: [#{ name: "main", image: "app:1", ports: [#{ containerPort: 80, hostPort: 80 }] }] };
for row in [
    ["open-1", make::requesting(#{ cpu: "1500m" }), ()],
    ["open-1", make::requesting(#{ cpu: "1" }), "OutOfcpu"],
    ["open-1", make::requesting(#{ memory: "1Ti" }), "OutOfmemory"],
    ["open-1", make::requesting(#{ cpu: "500m" }), ()],
    ["open-1", make::on("elsewhere"), "NodeAffinity"],
    ["open-1", port, ()],
    ["open-1", port, "NodePorts"],
    ["open-1", #{ os: #{ name: "windows" } }, "PodOSNotSupported"],
    ["tiny-1", #{}, ()],
    ["tiny-1", #{}, "OutOfpods"],
    ["repelling-1", #{}, ()],
] {
    let bound = make::new_pod(`case-${pods().len()}`, row[1] + #{ nodeName: row[0] });
    eventually("5s", || bound.phase != "Pending");
    assert_eq([bound.reason, bound.phase], [row[2], if row[2] == () { "Running" } else { "Failed" }]);
}

let refused = pod("case-1");
assert_eq(refused.get(".status.message"), "Pod was rejected: Node didn't have enough resource: cpu, requested: 1000, used: 1500, capacity: 2000");
eventually("5s", || assert_matches(refused.events(), [#{ type: "Warning", reason: "OutOfcpu" }]));
assert_eq(pod("case-0").condition("PodScheduled"), "True");
