//! Seeded random changes beside a second writer. `KUBEDRILL_SEQUENCES` and `KUBEDRILL_SEED` choose how many, and which.

use std::{thread, time::Duration};

use fastrand::Rng;

use super::{Staging, census::Census, setting};

const OPTIONS: &str = "--allow-nodes drill=yes --max-nodes 2 --allow-namespace shop --json report.json";

/// `%` stands for a number from 1 to 3.
const CHANGES: [&str; 33] = [
    r#"api.set_image("api:drill-%")"#,
    r#"api.scale(%)"#,
    r#"api.restart()"#,
    r#"api.rollout_undo()"#,
    r#"api.label("team=drill-%", #{ overwrite: true })"#,
    r#"api.annotate("drill.example/note=%", #{ overwrite: true })"#,
    r#"api.patch(#{ spec: #{ template: #{ spec: #{ containers: [#{ name: "main", env: [#{ name: "MODE", value: "%" }, #{ name: "X%", value: "1" }] }] } } } })"#,
    r#"api.patch(#{ spec: #{ template: #{ spec: #{ containers: [#{ name: "main", ports: [#{ containerPort: 8% }] }] } } } })"#,
    r#"api.patch(#{ spec: #{ minReadySeconds: 1, strategy: #{ rollingUpdate: #{ maxSurge: % } } } })"#,
    r#"api.patch(#{ spec: #{ template: #{ spec: #{ containers: [#{ name: "main", env: [#{ name: "MODE", "$patch": "delete" }] }] } } } })"#,
    r#"api.pods()[0].delete()"#,
    r#"log.set_image("log:drill-%")"#,
    r#"log.scale(%)"#,
    r#"db.scale(%)"#,
    r#"db.patch(#{ spec: #{ persistentVolumeClaimRetentionPolicy: #{ whenDeleted: "Delete" } } })"#,
    r#"agent.set_image("agent:drill-%")"#,
    r#"agent.restart()"#,
    r#"service("shop/api").patch(#{ spec: #{ ports: [#{ name: "p%", port: 900% }] } })"#,
    r#"flags.patch(#{ data: #{ mode: "chaos-%", extra: "%" } })"#,
    r#"flags.patch(#{ metadata: #{ finalizers: ["drill.example/hold-%"] } })"#,
    r#"apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "flags", namespace: "shop" }, data: #{ mode: "%" } })"#,
    r#"apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "own-%", namespace: "shop" } })[0].patch(#{ metadata: #{ finalizers: ["drill.example/hold"] } })"#,
    r#"apply_yaml(own_set("own-%"))"#,
    r#"pod("shop/notebook").label("seen=%", #{ overwrite: true })"#,
    r#"host.taint("drill-%:NoExecute", #{ overwrite: true })"#,
    r#"host.taint("drill-%:NoSchedule", #{ overwrite: true })"#,
    r#"host.label("drill-")"#,
    r#"host.cordon()"#,
    r#"host.drain(#{ force: true })"#,
    r#"start = checkpoint()"#,
    r#"rollback(start)"#,
    r#"sleep(%.0 / 2.0)"#,
    r#"assert(% < 3)"#,
];

const PREAMBLE: &str = r#"
    fn own_set(name) {
        `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: ${name}}, spec: {selector: {matchLabels: {a: ${name}}},
          template: {metadata: {labels: {a: ${name}}}, spec: {containers: [{name: c, image: c}]}}, volumeClaimTemplates:
          [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]}}`
    }
    let api = deployment("shop/api");
    let log = statefulset("shop/log");
    let db = statefulset("shop/db");
    let agent = daemonset("shop/agent");
    let flags = resource("ConfigMap", "shop/flags");
    let host = node("worker-1");
    let start = checkpoint();
    assert(api.exists);"#;

/// On the objects that the scripts change: an edit, and what takes it back.
const COLLEAGUE: [(&str, &str); 6] = [
    ("label deployment api colleague=here", "label deployment api colleague-"),
    ("label statefulset log colleague=here", "label statefulset log colleague-"),
    ("label daemonset agent colleague=here", "label daemonset agent colleague-"),
    ("label node worker-1 colleague=here", "label node worker-1 colleague-"),
    (
        r#"patch configmap flags -p '{"data":{"colleague":"here"}}'"#,
        r#"patch configmap flags -p '{"data":{"colleague":null}}'"#,
    ),
    (
        r#"patch service api -p '{"spec":{"ports":[{"name":"colleague","port":81}]}}'"#,
        r#"patch service api -p '{"spec":{"ports":[{"port":81,"$patch":"delete"}]}}'"#,
    ),
];

fn script(random: &mut Rng) -> String {
    let count = random.usize(2..=7);
    let change = |_| format!("{};", random.choice(CHANGES).unwrap().replace('%', &random.u8(1..=3).to_string()));
    (0..count).map(change).collect::<Vec<_>>().join("\n")
}

#[test]
fn after_random_changes_the_cluster_differs_only_as_the_run_reported() {
    let (rounds, first) = (setting("KUBEDRILL_SEQUENCES", 8), setting("KUBEDRILL_SEED", 1));
    let staging = Staging::crowded();
    let colleague = |line: &str| staging.kubectl(&format!("{line} -n shop --field-manager colleague"));
    let (mut start, mut undone) = (Census::take(&staging), 0);
    for seed in first..first + rounds {
        let random = &mut Rng::with_seed(seed);
        let (script, consent) = (script(random), if random.bool() { "--allow-loss" } else { "" });
        let edits = random.choose_multiple(COLLEAGUE, 3);
        let pauses = [0; 3].map(|_| Duration::from_millis(random.u64(..1200)));
        let run = thread::scope(|scope| {
            scope.spawn(|| {
                for ((edit, _), pause) in edits.iter().zip(pauses) {
                    thread::sleep(pause);
                    colleague(edit);
                }
            });
            staging.run(&format!("{PREAMBLE}\n{script}"), &format!("{OPTIONS} {consent}"))
        });
        let when = format!("seed {seed} {consent}\n{script}\n{}", run.stdout);
        undone += usize::from(run.stdout.contains("rolled back"));
        // A sequence may be refused, fail its own assertion, or miss the pod that it has evicted. Any other end is a fault.
        let ends = [("PASS", 0), ("the assertion is false", 1), (": refused: ", 2), ("cannot label pod/notebook", 1)];
        let code = ends.iter().find(|(text, _)| run.stdout.contains(text)).map(|(_, code)| *code);
        let code = run.exits_with_one_of(code.as_slice(), &when);
        for (edit, back) in edits {
            let answer = colleague(back);
            let is_kept = answer.trim_end().ends_with(" unlabeled") || answer.trim_end().ends_with(" patched");
            assert!(is_kept, "the rollback undid `{edit}`: {answer}\n{when}");
        }

        let report = staging.project.json("report.json");
        let losses = report["scenarios"][0]["losses"].as_array().unwrap();
        let lost: Vec<&str> = losses.iter().map(|loss| loss["object"].as_str().unwrap()).collect();
        assert!(lost.is_empty() || !consent.is_empty(), "{when}");
        // A claim takes its volume with it.
        let has_lost_claim = lost.iter().any(|name| name.contains("/persistentvolumeclaim/"));
        let is_reported =
            |name: &str| lost.contains(&name) || (has_lost_claim && name.starts_with("persistentvolume/"));
        start.assert_unchanged(&staging, &is_reported, &when);
        println!("seed {seed}: exit {code}, lost {lost:?}");
        if !lost.is_empty() {
            staging.deploy_crowd(3);
            start = Census::take(&staging);
        }
    }
    assert!(undone > 0, "no sequence changed anything");
}
