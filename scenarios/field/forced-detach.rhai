//! Force-deleting a pod on a dead node does not free its disk for another six minutes.
//! The node never says that it has unmounted the disk, so the new pod waits with a Multi-Attach error until the
//! controller gives up on it. The out-of-service taint ends that wait at once.
//! tags: field, outage, statefulset, volume
//! source: https://github.com/kubernetes/kubernetes/issues/129805

import "_make" as make;

// No driver for this class runs on kind.
requires("simulated");
cluster(#{ pools: #{ worker: #{ count: 4, zones: ["a"] } } });
apply(#{
    apiVersion: "storage.k8s.io/v1",
    kind: "StorageClass",
    metadata: #{ name: "block" },
    provisioner: "ebs.csi.aws.com",
    volumeBindingMode: "WaitForFirstConsumer",
});
let made = make::statefulset("db", 1);
let claim = #{ storageClassName: "block", accessModes: ["ReadWriteOnce"], resources: #{ requests: #{ storage: "1Gi" } } };
made.spec.volumeClaimTemplates = [#{ metadata: #{ name: "data" }, spec: claim }];
made.spec.template.spec.containers[0].volumeMounts = [#{ name: "data", mountPath: "/data" }];
apply(made);

let db = statefulset("db");
let member = pod("db-0");
db.wait_ready();

step("The node dies, and its pod is deleted by force", || {
    let first = member.node.alias("first");
    first.power_off();
    eventually("2m", || !first.ready);
    member.delete(#{ force: true });
    eventually("30s", || member.exists && member.node != () && member.node != first);
});

step("The new pod waits six minutes for the disk", || {
    eventually("30s", || member.events().some(|e| e.message.contains("Multi-Attach")));
    consistently("5m30s", || member.phase == "Pending");
    db.wait_ready("1m");
});

step("The next node dies, and is declared out of service", || {
    let second = member.node.alias("second");
    second.power_off();
    eventually("2m", || !second.ready);
    second.taint("node.kubernetes.io/out-of-service=nodeshutdown:NoExecute");
    eventually("1m", || member.exists && member.ready && member.node != second);
});
