//! The rules that `tests/cli/staging/consequences.rs` does not reach, each with a similar case that is harmless.

use crate::change::fake::Cluster;
use crate::k8s::fixtures::object;
use serde_json::{Value, json};

use super::*;
use crate::k8s::kind::{CRON_JOB, DEPLOYMENT, PV, PVC, SERVICE};

impl Cluster {
    fn foresees(&self, ask: impl Fn(&Forecast) -> Result<Vec<Consequence>>) -> Vec<(String, Harm)> {
        let forecast = Forecast {
            cluster: self,
            is_ours: &|object| object.name() == "ours",
            as_found: &|_| None,
            workloads: vec![],
        };
        ask(&forecast).unwrap().into_iter().map(|consequence| (consequence.target.name, consequence.harm)).collect()
    }
}

fn pod_of(kind: &str, owner: &str, priority: i64) -> Object {
    let metadata = json!({ "ownerReferences": [{ "kind": kind, "name": owner, "uid": owner, "controller": true }] });
    let spec = json!({ "nodeName": "a", "priority": priority, "containers": [{ "resources": { "requests": { "cpu": "3" } } }] });
    object("Pod", "theirs", json!({ "metadata": metadata, "spec": spec, "status": { "phase": "Running" } }))
}

#[test]
fn a_jobs_pod_is_a_loss_only_on_its_last_try() {
    for (failed, harm) in [(0, Harm::Disturbed), (1, Harm::Destroyed)] {
        let job = object("Job", "import", json!({ "spec": { "backoffLimit": 1 }, "status": { "failed": failed } }));
        let pod = pod_of("Job", "import", 0);
        assert_eq!(Cluster(vec![job]).foresees(|forecast| forecast.of_removal(&POD, &pod)), [("theirs".into(), harm)]);
    }
}

#[test]
fn pods_preempt_only_where_there_is_no_room_and_they_are_allowed_to() {
    let status =
        json!({ "allocatable": { "cpu": "4", "pods": "10" }, "conditions": [{ "type": "Ready", "status": "True" }] });
    let node = object("Node", "a", json!({ "status": status }));
    for (replicas, policy, expected) in [(1, "", 0), (2, "", 1), (2, "Never", 0)] {
        let class = object("PriorityClass", "urgent", json!({ "value": 10, "preemptionPolicy": policy }));
        let cluster = Cluster(vec![node.clone(), class, pod_of("ReplicaSet", "api", 0)]);
        let pod =
            json!({ "priorityClassName": "urgent", "containers": [{ "resources": { "limits": { "cpu": "1" } } }] });
        let selector = json!({ "matchLabels": { "app": "ours" } });
        let spec = json!({ "replicas": replicas, "selector": selector, "template": { "spec": pod } });
        let ours = object("Deployment", "ours", json!({ "spec": spec }));
        assert_eq!(
            cluster.foresees(|forecast| forecast.of_write(&DEPLOYMENT, None, &ours)).len(),
            expected,
            "{replicas} {policy}"
        );
    }
}

#[test]
fn a_claim_endangers_only_a_free_volume_that_fits() {
    let claim = |size| {
        let spec = json!({ "storageClassName": "disk", "resources": { "requests": { "storage": size } } });
        object("PersistentVolumeClaim", "ours", json!({ "spec": spec }))
    };
    let spec = json!({ "storageClassName": "disk", "capacity": { "storage": "2Gi" } });
    let cluster = Cluster(vec![object(&PV.name, "free", json!({ "spec": spec, "status": { "phase": "Available" } }))]);
    assert_eq!(
        cluster.foresees(|forecast| forecast.of_write(&PVC, None, &claim("1Gi"))),
        [("free".into(), Harm::Altered)]
    );
    assert_eq!(cluster.foresees(|forecast| forecast.of_write(&PVC, None, &claim("3Gi"))), []);
}

#[test]
fn a_one_way_edit_counts_only_on_someone_elses_object() {
    for (name, from, expected) in
        [("theirs", "LoadBalancer", 1), ("ours", "LoadBalancer", 0), ("theirs", "NodePort", 0)]
    {
        let [before, after] = [from, "ClusterIP"]
            .map(|service_type| object("Service", name, json!({ "spec": { "type": service_type } })));
        assert_eq!(
            Cluster(vec![]).foresees(|forecast| forecast.of_write(&SERVICE, Some(&before), &after)).len(),
            expected
        );
    }
}

#[test]
fn a_pending_pod_is_lost_if_a_change_lets_it_in_and_the_rollback_pushes_it_out() {
    let status =
        json!({ "allocatable": { "cpu": "4", "pods": "10" }, "conditions": [{ "type": "Ready", "status": "True" }] });
    let node = |taints: Value| object("Node", "a", json!({ "spec": { "taints": taints }, "status": status }));
    let (open, tainted) = (node(json!([])), node(json!([{ "key": "broken", "effect": "NoExecute" }])));
    let mut running = pod_of("ReplicaSet", "api", 10).to_value();
    running["metadata"]["labels"] = json!({ "app": "api" });
    let [full, empty] = [1, 0].map(|replicas| {
        object(
            "Deployment",
            "api",
            json!({ "spec": { "replicas": replicas, "selector": { "matchLabels": { "app": "api" } } } }),
        )
    });
    for (cpu, lost) in [("2", vec![("waiting".to_owned(), Harm::Destroyed)]), ("5", vec![])] {
        let waiting = object(
            "Pod",
            "waiting",
            json!({ "spec": { "containers": [{ "resources": { "requests": { "cpu": cpu } } }] } }),
        );
        let cluster = Cluster(vec![tainted.clone(), waiting.clone()]);
        assert_eq!(cluster.foresees(|forecast| forecast.of_write(&NODE, Some(&tainted), &open)), lost);
        let cluster = Cluster(vec![open.clone(), waiting, Object::new(running.clone())]);
        assert_eq!(cluster.foresees(|forecast| forecast.of_write(&DEPLOYMENT, Some(&full), &empty)), lost);
    }
}

#[test]
fn a_pod_alters_only_a_claim_that_is_not_bound_yet() {
    let pod =
        object("Pod", "ours", json!({ "spec": { "volumes": [{ "persistentVolumeClaim": { "claimName": "data" } }] } }));
    for (phase, expected) in [("Pending", 1), ("Bound", 0)] {
        let cluster = Cluster(vec![object(&PVC.name, "data", json!({ "status": { "phase": phase } }))]);
        assert_eq!(cluster.foresees(|forecast| forecast.of_write(&POD, None, &pod)).len(), expected);
    }
}

#[test]
fn a_cron_job_may_be_suspended_but_not_resumed() {
    let [running, suspended] =
        [false, true].map(|suspend| object("CronJob", "report", json!({ "spec": { "suspend": suspend } })));
    assert_eq!(Cluster(vec![]).foresees(|forecast| forecast.of_write(&CRON_JOB, Some(&running), &suspended)), []);
    assert_eq!(Cluster(vec![]).foresees(|forecast| forecast.of_write(&CRON_JOB, Some(&suspended), &running)).len(), 1);
}
