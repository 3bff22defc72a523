//! Clusters that are not in good order, and gateways that give answers of their own.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use serde_json::json;

use super::{Staging, proxy::Gateway};
use crate::background::Background;

const PROXIED: &str = "--kubeconfig proxied.json --allow-nodes drill=yes";

#[test]
fn an_unavailable_api_is_seen_beforehand_and_what_it_blocks_can_be_given_up() {
    let staging = Staging::start();
    let spec = json!({ "group": "down.example", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "service": { "namespace": "lent", "name": "absent" } });
    let api = json!({ "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": { "name": "v1.down.example" }, "spec": spec });
    staging.project.write("api.json", api.to_string());
    let script = r#"exec(["sh", "-ec", "kubectl apply -f api.json; kubectl wait -f api.json --for=condition=Available=false"]);
        assert(true);"#;
    staging.project.write("drill.rhai", script);
    let stuck = staging.kubedrill("run drill.rhai --yes --allow-exec").exits(4);
    stuck.says("NamespaceDeletionDiscoveryFailure").says("down.example/v1").says("--give-up");

    staging
        .kubedrill("recover --yes --give-up 7")
        .exits(2)
        .says("the journal has no entry 7")
        .says("[1] apply namespace/");
    staging.kubedrill("recover --yes --give-up 1").exits(0).says("GIVEN UP").says("stays in the cluster");
    staging.project.write("drill.rhai", "assert(true);");
    let refused = staging.kubedrill("run drill.rhai --yes").exits(2);
    refused.says("would never finish deleting").says("v1.down.example").says("--namespace").never_says("PASS");
    staging.run("assert(true);", "").exits(0);
}

#[test]
fn a_gateways_answers_are_not_taken_for_the_servers() {
    let staging = Staging::start();
    let (gateway, start) = (Gateway::start(&staging), staging.state());

    // The server would refuse a request that came early once more.
    let (due, was_early) = (Mutex::new(None::<Instant>), Arc::new(AtomicBool::new(false)));
    let noted = was_early.clone();
    gateway.route(&staging, move |exchange| {
        if !(exchange.is_write() && exchange.line.contains("/nodes/")) {
            return exchange.pass();
        }
        let mut due = due.lock().unwrap();
        let Some(time) = *due else {
            *due = Some(Instant::now() + Duration::from_secs(3));
            return exchange.answer_with(429, "Retry-After: 3", "slow down");
        };
        noted.fetch_or(Instant::now() < time, SeqCst);
        exchange.pass();
    });
    staging.run(r#"node("worker-1").cordon(); assert(true);"#, PROXIED).exits(0);
    assert!(!was_early.load(SeqCst));

    let is_lost = AtomicBool::new(false);
    gateway.route(&staging, move |exchange| {
        let is_ours = exchange.line.contains("/configmaps/own");
        is_lost.fetch_or(is_ours && exchange.line.starts_with("DELETE"), SeqCst);
        if is_ours && is_lost.load(SeqCst) {
            exchange.answer_with(404, "Server: gateway", "no route")
        } else {
            exchange.pass()
        }
    });
    let script = r#"apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "own" } }); assert(true);"#;
    staging.run(script, PROXIED).exits(4).says("configmap/own").says("404");
    staging.kubedrill("recover --yes").exits(0).says("rolled back 1 change");
    staging.assert_is(&start, "after a gateway's 404");
}

#[test]
fn a_check_that_may_have_missed_something_is_an_error() {
    let staging = Staging::start();
    let gateway = Gateway::start(&staging);
    let checks = [
        r#"invariant("ready", || host.ready); print("waiting"); sleep(20);"#,
        r#"print("waiting"); consistently("20s", || host.ready);"#,
    ];
    // Too old a version makes the client list anew. A refusal ends the watch for good.
    for (check, code) in [(checks[0], 410), (checks[1], 410), (checks[0], 403), (checks[1], 403)] {
        let (watches, is_cut) = (Arc::new(Mutex::new(vec![])), Arc::new(AtomicBool::new(false)));
        let (open, cut) = (watches.clone(), is_cut.clone());
        gateway.route(&staging, move |exchange| {
            if !(exchange.is_watch() && exchange.line.contains("/nodes?")) {
                return exchange.pass();
            }
            if cut.fetch_and(code != 410, SeqCst) {
                return exchange.answer(code);
            }
            let answer = exchange.send();
            open.lock().unwrap().push(answer.try_clone().unwrap());
            exchange.relay(answer, u64::MAX);
        });
        staging
            .project
            .write("drill.rhai", format!(r#"let host = node("worker-1"); assert_fails("", || {{ {check} }});"#));
        let mut run = Background::start(staging.command(&format!("run drill.rhai --yes --namespace lent {PROXIED}")));
        run.await_line("  waiting");
        thread::sleep(Duration::from_millis(500));
        is_cut.store(true, SeqCst);
        watches.lock().unwrap().iter().for_each(|watch| drop(watch.shutdown(std::net::Shutdown::Both)));
        run.finish().exits(3).says("watch").says("nodes").never_says("PASS");
    }
}
