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
