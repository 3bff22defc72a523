//! Claims bind in the zone of their first pod, and their volumes go with them.

import "_objects" as make;

const ZONE = "topology.kubernetes.io/zone";

cluster(#{ pools: #{ worker: #{ count: 2, zones: ["a", "b"] } } });
let claim_spec = #{ accessModes: ["ReadWriteOnce"], resources: #{ requests: #{ storage: "1Gi" } } };
let new_claim = |name, spec| apply(#{ apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: #{ name: name }, spec: spec })[0];
let mounting = #{ volumes: [#{ name: "data", persistentVolumeClaim: #{ claimName: "data" } }] };

let claim = new_claim.call("data", claim_spec);
consistently("30s", || claim.get(".status.phase") == "Pending");
make::new_pod("first", mounting + make::on("worker-2")).wait_ready();
let volume = resource("pv", claim.get(".spec.volumeName"));
assert_eq(volume.get(".spec.nodeAffinity..matchExpressions[0]"), [#{ key: ZONE, operator: "In", values: ["b"] }]);

let second = make::new_pod("second", mounting + make::on("worker-1"));
eventually("10s", || second.unschedulable);
assert_contains(second.explain(), `worker-1: the volume of claim data needs ${ZONE}=b`);

pods().delete();
claim.delete();
eventually("1m", || !volume.exists);

// A class of any other provisioner is served too.
apply(#{ apiVersion: "storage.k8s.io/v1", kind: "StorageClass", metadata: #{ name: "cloud" }, provisioner: "disks.example.com" });
let immediate = new_claim.call("immediate", claim_spec + #{ storageClassName: "cloud" });
eventually("30s", || immediate.get(".status.phase") == "Bound");

let new_class = |name, provisioner| apply(#{
    apiVersion: "storage.k8s.io/v1", kind: "StorageClass", metadata: #{ name: name }, provisioner: provisioner, volumeBindingMode: "WaitForFirstConsumer",
});
let using = |claims| #{ volumes: claims.map(|name| #{ name: name, persistentVolumeClaim: #{ claimName: name } }) };

step("A shared volume is in every zone at once, and is not attached", || {
    new_class.call("files", "efs.csi.aws.com");
    new_claim.call("shared", claim_spec + #{ storageClassName: "files", accessModes: ["ReadWriteMany"] });
    [1, 2].map(|n| make::new_pod(`reader-${n}`, using.call(["shared"]) + make::on(`worker-${n}`))).wait_ready("30s");
    assert_eq(resources("VolumeAttachment"), []);
});

step("A node takes only as many disks as its CSINode says, and gets one back when it is detached", || {
    let driver = #{ name: "ebs.csi.aws.com", nodeID: "worker-1", allocatable: #{ count: 1 } };
    let known = resource("CSINode", "worker-1");
    known.patch(#{ spec: #{ drivers: known.object.spec.drivers + [driver] } });
    new_class.call("block", "ebs.csi.aws.com");
    let users = ["one", "two"].map(|name| {
        new_claim.call(name, claim_spec + #{ storageClassName: "block" });
        let user = make::new_pod(name, using.call([name]) + make::on("worker-1"));
        eventually("30s", || user.ready || user.unschedulable);
        user
    });
    assert_eq([users[0].ready, node("worker-1").get(".status.volumesInUse").len()], [true, 1]);
    assert_contains(users[1].get(".status.conditions[0].message"), "exceed max volume count");
    users[0].delete();
    users[1].wait_ready("6m");
    users[1].delete();
    eventually("30s", || resources("VolumeAttachment").is_empty() && node("worker-1").get(".status.volumesInUse") == ());
});

step("A class may name its driver's own label for the zone", || {
    let allowed = [#{ matchLabelExpressions: [#{ key: "topology.gke.io/zone", values: ["b"] }] }];
    let head = #{ apiVersion: "storage.k8s.io/v1", kind: "StorageClass", metadata: #{ name: "in-b" }, provisioner: "pd.csi.storage.gke.io" };
    apply(head + #{ volumeBindingMode: "WaitForFirstConsumer", allowedTopologies: allowed });
    new_claim.call("placed", claim_spec + #{ storageClassName: "in-b" });
    let placed = make::new_pod("placed", using.call(["placed"]));
    placed.wait_ready("1m");
    assert_eq(placed.node.zone, "b");
});
