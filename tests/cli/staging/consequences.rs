//! Changes that are harmless as writes, and harmful in what Kubernetes then does.

use super::{Staging, census::Census};

const NODES: &str = "--allow-nodes drill=yes";
const SHOP: &str = "--allow-nodes drill=yes --allow-namespace shop";
const PREEMPTOR: &str = r#"apply(#{ apiVersion: "v1", kind: "Pod", metadata: #{ name: "mine" }, spec: #{
    priorityClassName: "urgent", nodeSelector: #{ "kubernetes.io/hostname": "worker-1" },
    containers: [#{ name: "c", image: "c", resources: #{ requests: #{ cpu: "6" } } }] } })"#;

/// A change, the options that are not enough for it, and what the refusal says.
const REFUSED: [(&str, &str, &[&str]); 14] = [
    (PREEMPTOR, "", &["shop/notebook: a pod of a higher priority can preempt it", "--allow-namespace shop"]),
    (PREEMPTOR, SHOP, &["shop/notebook", "no controller replaces it", "--allow-loss"]),
    (PREEMPTOR, "--allow-loss", &["outside the allowed namespaces"]),
    (
        r#"node("worker-1").taint("a:NoExecute")"#,
        SHOP,
        &["shop/notebook: the taint a:NoExecute evicts it", "--allow-loss"],
    ),
    (r#"node("worker-1").power_off()"#, SHOP, &["shop/notebook", "--allow-loss"]),
    (r#"node("worker-1").drain(#{ force: true })"#, SHOP, &["shop/notebook", "--allow-loss"]),
    (
        r#"node("worker-1").label("drill-")"#,
        NODES,
        &["its DaemonSet no longer selects the node", "--allow-namespace shop"],
    ),
    (r#"statefulset("shop/db").scale(1)"#, SHOP, &["shop/persistentvolumeclaim/data-db-1", "--allow-loss"]),
    (r#"resource("cm", "shop/flags").patch(#{ immutable: true })"#, SHOP, &["an immutable object stays so"]),
    (
        r#"resource("job", "shop/import").patch(#{ spec: #{ ttlSecondsAfterFinished: 0 } })"#,
        SHOP,
        &["ttlSecondsAfterFinished"],
    ),
    (r#"deployment("shop/api").patch(#{ spec: #{ revisionHistoryLimit: 0 } })"#, SHOP, &["shop/replicaset/api-"]),
    (
        r#"resource("cm", "shop/flags").patch(#{ metadata: #{ ownerReferences: [#{ apiVersion: "v1", kind: "Pod", name: "a", uid: "1" }] } })"#,
        SHOP,
        &["the garbage collector deletes it"],
    ),
    (
        r#"apply(#{ apiVersion: "apps/v1", kind: "ReplicaSet", metadata: #{ name: "a", namespace: "shop" }, spec: #{ selector: #{ matchLabels: #{ role: "notebook" } },
            template: #{ metadata: #{ labels: #{ role: "notebook" } }, spec: #{ containers: [#{ name: "c", image: "c" }] } } } })"#,
        SHOP,
        &["shop/notebook: replicaset/a adopts it"],
    ),
    (r#"node("worker-2").label("a=b")"#, "--allow-nodes kubernetes.io/hostname", &["control plane"]),
];

#[test]
#[ignore = "slow; unit tests cover its rules"]
fn what_would_be_lost_is_refused_until_the_user_consents_and_is_then_reported() {
    let staging = Staging::crowded();
    staging.project.write("kubedrill.yaml", "faults: { power_off: { inject: [touch, off], cure: ['true'] } }");
    staging.kubectl("label node worker-2 node-role.kubernetes.io/etcd=true");
    let start = Census::take(&staging);
    for (change, options, said) in REFUSED {
        let run = staging.run(&format!("{change};\nassert(true);"), options).exits(2);
        said.iter().fold(run.says("refused").says("drill.rhai:1"), |run, text| run.says(text));
        start.assert_unchanged(&staging, &|_| false, change);
    }
    assert!(!staging.project.path("off").exists());

    let preempt = &format!(r#"{PREEMPTOR}; eventually("1m", || pod("mine").ready);"#);
    staging.run(preempt, &format!("{SHOP} --dry-run")).exits(2).says("shop/notebook").says("--allow-loss");
    let dry = staging.run(preempt, &format!("{SHOP} --dry-run --allow-loss --k8s 1.34")).exits(0);
    dry.says("loss: shop/pod/notebook");
    staging.run(preempt, &format!("{SHOP} --dry-run --k8s 1.2")).exits(2).says("1.2").never_says("PASS");
    start.assert_unchanged(&staging, &|_| false, "after dry runs");

    let reports = "--json r.json --junit r.xml --html r.html";
    staging.run(preempt, &format!("{SHOP} --allow-loss {reports}")).exits(0).says("loss: shop/pod/notebook");
    assert_eq!(staging.project.json("r.json")["scenarios"][0]["losses"][0]["object"], "shop/pod/notebook");
    for file in ["r.xml", "r.html"] {
        assert!(staging.project.read(file).contains("can preempt it"), "{file}");
    }
    start.assert_unchanged(&staging, &|name| name == "shop/pod/notebook", "after a loss");

    staging.project.write("kubedrill.yaml", "allow_loss: true");
    staging.run("assert(true);", "").exits(2).says("allow_loss").never_says("PASS");
}
