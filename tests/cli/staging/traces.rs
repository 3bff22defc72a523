//! What a drill leaves beside the values that it changed: field managers, revisions, claims and artifacts.

use std::fs;

use super::{Staging, census::Census};
use crate::{background::Background, project::Run};

const SHOP: &str = "--allow-namespace shop --allow-nodes drill=yes";
const WORKLOADS: [&str; 3] = ["deployment/api", "statefulset/log", "daemonset/agent"];

/// Runs `change`, and lets a colleague act before the rollback.
fn interleave(staging: &Staging, change: &str, colleague: impl FnOnce()) -> Run {
    let wait = r#"print("waiting"); exec(["sh", "-c", "until rm go; do sleep 0.1; done"]); assert(true);"#;
    staging.project.write("drill.rhai", format!("{change};\n{wait}"));
    let mut run =
        Background::start(staging.command(&format!("run drill.rhai --yes --namespace lent --allow-exec {SHOP}")));
    run.await_line("  waiting");
    colleague();
    staging.project.write("go", "");
    run.finish()
}

#[test]
fn after_a_drill_the_owner_can_deploy_and_roll_back_as_before() {
    let staging = Staging::crowded();
    let start = Census::take(&staging);
    let images = |workload: &str| staging.kubectl(&format!("get {workload} -n shop -o jsonpath={{..image}}"));
    // The Deployment's history is full, so each new revision would push out an old one.
    let script = r#"
        for workload in [deployment("shop/api"), statefulset("shop/log"), daemonset("shop/agent")] {
            for image in ["drill:1", "drill:2"] {
                workload.set_image(image);
                workload.wait_ready();
            }
            workload.annotate("drill.example/note=1");
        }
        statefulset("shop/log").scale(3);
        eventually("1m", || resource("pvc", "shop/data-log-2").get(".status.phase") == "Bound");
        resource("cm", "shop/flags").patch(#{ metadata: #{ finalizers: ["drill.example/hold"] } });
        assert_eq(pods("role=notebook").map(|own| own.name), ["notebook"]);
        assert(node("worker-1").pods().some(|own| own.name == "notebook"));"#;
    staging.run(script, SHOP).exits(0).never_says("warning");
    start.assert_unchanged(&staging, &|_| false, "after rollouts");

    let first =
        r#"assert_eq(pods("role=notebook").len(), 1); resource("cm", "shop/flags").label("a=b"); assert(false);"#;
    staging.run(first, SHOP).exits(1).says("rolled back 1 change");
    let files = walkdir::WalkDir::new(staging.project.path("kubedrill-artifacts")).into_iter().flatten();
    let artifacts: String = files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect();
    assert!(artifacts.contains("PASSWORD") && !artifacts.contains("plain-env-4711"), "{artifacts}");

    staging.deploy_crowd(4);
    staging.run(script, SHOP).exits(0);
    for workload in WORKLOADS {
        staging.kubectl(&format!("rollout undo {workload} -n shop"));
        assert!(images(workload).ends_with(":3"), "{workload} runs {}", images(workload));
    }

    let sidecar = r#"deployment("shop/api").patch(#{ spec: #{ template: #{ spec: #{ containers: [#{ name: "chaos", image: "chaos" }] } } } })"#;
    interleave(&staging, sidecar, || drop(staging.kubectl("set image deployment/api -n shop main=api:5"))).exits(0);
    assert_eq!(images("deployment/api"), "api:5");

    let replace = || {
        staging.project.write("prices.yaml", staging.kubectl("get configmap prices -n shop -o yaml"));
        staging.kubectl("replace --force -f prices.yaml");
    };
    interleave(&staging, r#"resource("cm", "shop/prices").patch(#{ data: #{ tea: "99" } })"#, replace).exits(0);
    assert_eq!(staging.kubectl("get configmap prices -n shop -o jsonpath={.data}{.metadata.labels}"), r#"{"tea":"2"}"#);

    staging.kubectl("expose deployment till -n shop --port 80 --type NodePort");
    let before = Census::take(&staging);
    staging.run(r#"service("shop/till").patch(#{ spec: #{ type: "ClusterIP" } }); assert(true);"#, SHOP).exits(0);
    before.assert_unchanged(&staging, &|_| false, "after the server dropped fields");

    // No forecast knows of a pod that comes later.
    staging.kubectl("taint node worker-3 broken:NoExecute");
    staging.kubectl("delete deployment vault -n bank --cascade=foreground");
    staging.kubectl("delete daemonset agent -n shop");
    let arrive =
        || drop(staging.kubectl(r#"run late -n bank --image late --overrides '{"spec":{"nodeName":"worker-3"}}'"#));
    interleave(&staging, r#"node("worker-3").untaint("broken")"#, arrive).exits(4).says("bank/pod/late is lost");

    // No journal entry covers what a command does, so only the last comparison can find this.
    let copy = || {
        let stamp = staging.kubectl("get configmap prices -n shop -o jsonpath={.metadata.labels.kubedrill/change}");
        staging.kubectl("create configmap copy -n shop");
        staging.kubectl(&format!("label configmap copy -n shop kubedrill/change={stamp}"));
    };
    let run = interleave(&staging, r#"resource("cm", "shop/prices").label("a=b")"#, copy);
    run.exits(4).says("not as it was found").says("shop/configmap/copy: it has the label of a write of ours");
}
