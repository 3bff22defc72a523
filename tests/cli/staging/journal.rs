//! The Lease, the stored journal and `recover`.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{SECRET, Staging, census::Census};
use crate::{background::Background, project::Run};

const OPTIONS: &str = "--yes --namespace lent --allow-nodes drill=yes --allow-namespace shop --allow-exec";
const WAITING: &str = r#"
    node("worker-1").taint("drill:NoSchedule");
    node("worker-1").label("owner=drill");
    node("worker-1").stop_kubelet();
    resource("Secret", "shop/card").label("seen=yes");
    apply(#{ apiVersion: "v1", kind: "Secret", metadata: #{ name: "own" }, stringData: #{ a: "tenant-secret-4711" } });
    resource("Secret", "own").patch(#{ stringData: #{ a: "other" } });
    exec(["true"], #{ undo: ["sh", "-c", param("undo", "echo undone >> log")] });
    print("waiting");
    consistently("1h", || true);"#;
const FAULTS: &str = "faults: { stop_kubelet: { inject: ['true'], cure: [sh, -c, 'echo cured $0 >> log', '{node}'] } }";

fn start_waiting(staging: &Staging, more: &str) -> Background {
    staging.project.write("waiting.rhai", WAITING);
    let mut run = Background::start(staging.command(&format!("run waiting.rhai {OPTIONS} {more}")));
    run.await_line("  waiting");
    run
}

#[test]
fn one_run_at_a_time_and_any_machine_can_finish_a_dead_one() {
    let staging = Staging::start();
    staging.project.write("kubedrill.yaml", FAULTS);
    staging.project.write("elsewhere/kubedrill.yaml", "");
    let mut start = staging.state();
    let recover_elsewhere =
        |line| Run::from(staging.command(line).current_dir(staging.project.path("elsewhere")).output().unwrap());

    let live = start_waiting(&staging, "");
    staging.run("assert(true);", "").exits(2).says("another run is live");
    staging.kubedrill("recover --yes").exits(2).says("another run is live");
    let stored = staging.kubectl("get configmap kubedrill-journal -o json");
    assert!(SECRET.iter().all(|secret| !stored.contains(secret)) && stored.contains(r#"\"format\":2"#), "{stored}");
    live.signal(Signal::KILL);
    live.finish();
    staging.kubectl("label node worker-1 owner=colleague --overwrite");

    // This one waits out the real Lease.
    let shown =
        recover_elsewhere("recover").exits(2).says("--yes").says("kubectl taint node worker-1 drill:NoSchedule-");
    shown.says("RUNS HERE: sh -c 'echo undone >> log'").says("RUNS HERE: sh -c 'echo cured $0 >> log' worker-1");
    assert!(!staging.project.path("elsewhere/log").exists());
    staging
        .run("assert(true);", "")
        .exits(2)
        .says("did not finish its rollback")
        .says("kubedrill recover --context staging");
    recover_elsewhere("recover --yes").exits(0).says("left labels.owner of node/worker-1 alone");
    assert_eq!(staging.project.read("elsewhere/log"), "cured worker-1\nundone\n");
    start.get_mut("Node /worker-1").unwrap()[1]["owner"] = json!("colleague");
    staging.assert_is(&start, "after recover");
    staging.kubectl("label node worker-1 owner-");
    let start = staging.state();

    // The first rollback hangs in its command, and the second signal ends it.
    let mut slow = start_waiting(&staging, "--set 'undo=[ -e stuck ] || { touch stuck; sleep 600; }'");
    slow.signal(Signal::INT);
    slow.await_file(&staging.project.path("stuck"));
    std::thread::sleep(std::time::Duration::from_millis(300));
    slow.interrupt().exits(130).says("finish it with: kubedrill recover --context staging");
    staging.expire_lease();
    staging.kubedrill("recover --yes").exits(0).never_says("cured");
    staging.assert_is(&start, "after the second signal");

    // A run that was only asleep finds that it has been replaced, and touches nothing more.
    let sleeper = start_waiting(&staging, "");
    sleeper.signal(Signal::STOP);
    staging.expire_lease();
    staging.kubedrill("recover --yes").exits(0);
    staging.kubectl("taint node worker-1 drill:NoSchedule");
    sleeper.signal(Signal::CONT);
    sleeper.finish().exits(3).says("lost its Lease").says("rollback is done").never_says("kubectl taint");
    staging.kubectl("taint node worker-1 drill-");
    staging.assert_is(&start, "after a takeover");

    stored_journals_open(&staging);
    staging.assert_is(&start, "after the sample journal");
}

pub(super) fn store_journal(staging: &Staging, text: &str) {
    let journal = json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "kubedrill-journal" }, "data": { "journal.json": text } });
    staging.project.write("journal.json", journal.to_string());
    staging.kubectl("apply -f journal.json");
}

#[test]
fn a_stored_command_runs_in_its_runs_namespace_or_not_at_all() {
    let staging = Staging::start();
    let holders =
        || staging.kubectl("get configmaps -A --field-selector metadata.name=flags -o jsonpath={..namespace}");
    staging.kubectl("create configmap flags -n default");
    let undo = json!(["kubectl", "delete", "configmap", "flags"]);
    let script = format!(
        r#"exec(["kubectl", "create", "configmap", "flags"], #{{ undo: {undo} }}); print("waiting"); sleep(600);"#
    );
    staging.project.write("drill.rhai", script);
    let mut run = Background::start(staging.command(&format!("run drill.rhai {OPTIONS}")));
    run.await_line("  waiting");
    drop(run);
    staging.expire_lease();
    staging.kubedrill("recover --yes").exits(0).says("Their default namespace is lent");
    assert_eq!(holders(), "default");

    staging.kubectl("create configmap flags -n lent");
    let entry = json!({ "serial": 0, "description": "run kubectl", "undo": { "run": undo } });
    store_journal(&staging, &json!({ "format": 1, "holder": "", "entries": [entry] }).to_string());
    staging.kubedrill("recover --yes").exits(4).says("its namespace is unknown; give that with --namespace");
    assert_eq!(holders(), "default lent");
    staging.kubedrill("recover --yes --namespace lent").exits(0);
    assert_eq!(holders(), "default");
}

/// The run that wrote the sample is made again, and the sample takes the place of its journal.
#[test]
fn the_sample_of_format_2_is_recovered_with_every_trace() {
    let staging = Staging::start();
    let kiosk = staging.kubectl("create deployment kiosk -n shop --image kiosk:1 --dry-run=client -o yaml");
    staging.project.write("kiosk.yaml", kiosk);
    staging.kubectl("apply --server-side --field-manager ci -f kiosk.yaml");
    staging.kubectl("rollout status -f kiosk.yaml");
    let get = |what: &str, path: &str| staging.kubectl(&format!("get {what} -o jsonpath={{{path}}}"));
    let (start, revision) = (Census::take(&staging), get("replicasets -n shop -l app=kiosk", ".items[0].metadata.uid"));
    let script = r#"
        deployment("shop/kiosk").set_image("kiosk:drill");
        apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "made" } })[0].patch(#{ metadata: #{ finalizers: ["example.com/hold"] } });
        apply_yaml(`{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: own}, spec: {selector: {matchLabels: {a: own}},
            template: {metadata: {labels: {a: own}}, spec: {containers: [{name: c, image: c}]}}, volumeClaimTemplates:
            [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`)[0].wait_ready();
        print("waiting");
        sleep(600);"#;
    staging.project.write("drill.rhai", script);
    Background::start(staging.command(&format!("run drill.rhai {OPTIONS}"))).await_line("  waiting");
    staging.expire_lease();
    let sample = include_str!("../../formats/journal-2.json")
        .replace("DEPLOYMENT-UID", &get("-f kiosk.yaml", ".metadata.uid"))
        .replace("STAMP", &get("-f kiosk.yaml", ".metadata.labels.kubedrill/change"))
        .replace("REPLICASET-UID", &revision)
        .replace("CONFIGMAP-UID", &get("configmap made -n lent", ".metadata.uid"))
        .replace("STATEFULSET-UID", &get("statefulset own -n lent", ".metadata.uid"));
    store_journal(&staging, &sample);
    staging.kubedrill("recover --yes").exits(0).says("rolled back 4 changes");
    staging.kubectl("delete configmap sample-undone -n lent");
    start.assert_unchanged(&staging, &|_| false, "after the sample journal");
}

/// The sample is what format 1 wrote, and every later release must finish it.
fn stored_journals_open(staging: &Staging) {
    let store = |text: &str| store_journal(staging, text);
    for (text, complaint) in [
        ("{", "is damaged"),
        (r#"{"format":3}"#, "has format 3"),
        (r#"{"format":1,"holder":"","entries":[1]}"#, "is damaged"),
    ] {
        store(text);
        staging.kubedrill("recover --yes").exits(2).says(complaint);
    }
    // An API that is only down still has its objects; one that is gone has none.
    let spec = json!({ "group": "down.example", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": { "namespace": "lent", "name": "absent" } });
    let api = json!({ "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": { "name": "v1.down.example" }, "spec": spec });
    staging.project.write("api.json", api.to_string());
    let kind =
        json!({ "group": "down.example", "version": "v1", "name": "Thing", "plural": "things", "namespaced": false });
    let undo = json!({ "remove": { "target": { "kind": kind, "namespace": "", "name": "a" }, "uid": "1" } });
    store(
        &json!({ "format": 1, "holder": "", "entries": [{ "serial": 0, "description": "", "undo": undo }] })
            .to_string(),
    );
    staging.kubectl("apply -f api.json");
    staging.kubectl("wait apiservice/v1.down.example --for=condition=Available=false");
    staging.kubedrill("recover --yes").exits(3).says("lists down.example/v1, but it does not answer");
    staging.kubectl("delete apiservice v1.down.example");
    while staging.kubectl("get --raw /apis").contains("down.example") {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    staging.kubedrill("recover --yes").exits(0);

    // The patch is the change that never arrived: without its stamp, the same value is a colleague's.
    staging.kubectl("taint node worker-1 drill:NoSchedule");
    staging.kubectl("create configmap made -n lent");
    staging.kubectl("label configmap made -n lent kubedrill/change=arrived");
    let uid = |object: &str| staging.kubectl(&format!("get {object} -o jsonpath={{.metadata.uid}}"));
    let sample = include_str!("../../formats/journal-1.json").replace("NODE-UID", &uid("node worker-1"));
    let sample = sample.replace("DEPLOYMENT-UID", &uid("deployment till -n shop"));
    store(&serde_json::from_str::<Value>(&sample).unwrap().to_string());
    staging.kubedrill("recover --yes").exits(0).says("rolled back 4 changes");
    assert!(staging.project.path("sample-cured").exists() && staging.project.path("sample-undone").exists());
}
