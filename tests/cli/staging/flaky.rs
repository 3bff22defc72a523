//! Runs through a proxy that drops connections and makes up errors.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use super::{
    Staging,
    proxy::{Exchange, Gateway},
};
use crate::project::Run;

const OPTIONS: &str = "--kubeconfig proxied.json --allow-nodes drill=yes --allow-namespace shop";

/// Each change would fail or show if it were made twice, or not at all.
const TRUE: &str = r#"
    let host = node("worker-1");
    let till = deployment("shop/till");
    host.taint("once:NoSchedule");
    apply(#{ apiVersion: "v1", kind: "Service", metadata: #{ name: "a" }, spec: #{ ports: [#{ name: "a", port: 1 }] } });
    service("a").patch([#{ op: "add", path: "/spec/ports/-", value: #{ name: "b", port: 2 } }], #{ type: "json" });
    assert_eq(service("a").object.spec.ports.len(), 2);
    let revision = till.revision;
    let pods = till.pods();
    assert(pods[0].evict().evicted);
    eventually("1m", || !pods[0].exists && till.ready_replicas == 2);
    assert(pods[1].exists && !pods[1].terminating);
    service("a").delete();
    host.untaint("once");
    host.cordon();
    assert(host.cordoned && !host.has_taint("once") && !service("a").exists && till.revision == revision);"#;

/// Trouble on the way must not pass for a refusal, nor hide a dip.
const FALSE: [&str; 2] = [
    r#"assert_fails(|| {
        node("worker-1").label("a=b");
        apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "a" } })[0].delete();
        assert(deployment("shop/till").pods()[0].evict().evicted);
    });"#,
    r#"let till = deployment("shop/till");
    invariant("both stay ready", || till.ready_replicas == 2);
    till.pods()[0].delete();
    eventually("1m", || till.pods().filter(|p| p.ready && !p.terminating).len() == 2);"#,
];

fn misbehave(seed: u64, percent: u8) -> impl Fn(Exchange) + Send + Sync {
    let random = Mutex::new(fastrand::Rng::with_seed(seed));
    move |exchange| {
        let (luck, way, bytes) = {
            let mut random = random.lock().unwrap();
            (random.u8(..100), random.u8(..7), random.u64(..2000))
        };
        match way {
            _ if luck >= percent => exchange.pass(),
            0 => drop(exchange),
            1 => drop(exchange.send()),
            2 => exchange.answer(409),
            3 => exchange.answer(429),
            4 => exchange.answer(500),
            5 if !exchange.is_watch() => {
                exchange.send();
                exchange.answer(500);
            }
            _ => {
                let answer = exchange.send();
                exchange.relay(answer, bytes);
            }
        }
    }
}

#[test]
fn through_a_bad_connection_runs_end_right_or_say_that_they_could_not() {
    let staging = Staging::start();
    let (gateway, start) = (Gateway::start(&staging), staging.state());
    let rounds = super::setting("KUBEDRILL_FLAKY_ROUNDS", 2);
    let mut passes = 0;
    for seed in 0..rounds {
        for (script, right) in [(TRUE, 0), (FALSE[0], 1), (FALSE[1], 1)] {
            let percent = [15, 30, 45][seed as usize % 3];
            gateway.route(&staging, misbehave(seed, percent));
            let when = format!("seed {seed}, {percent}% of requests, expecting {right}");
            let code = staging.run(script, OPTIONS).exits_with_one_of(&[right, 3, 4], &when);
            println!("{when}: exit {code}");
            passes += usize::from(code == 0);
            if code != right {
                staging.expire_lease();
                staging.kubedrill("recover --yes").exits(0);
                staging.kubectl("rollout status deployment/till -n shop");
            }
            staging.assert_is(&start, &when);
        }
    }
    assert!(passes > 0, "no run got through");

    // A write is cut off, and reaches the server only between the next attempt's read and its write.
    let late = Mutex::new((false, None::<Box<dyn FnOnce() + Send>>));
    gateway.route(&staging, move |exchange| {
        let mut late = late.lock().unwrap();
        let is_to_node = exchange.line.starts_with("PATCH /api/v1/nodes/");
        if is_to_node && exchange.is_write() && !std::mem::replace(&mut late.0, true) {
            return late.1 = Some(exchange.postpone());
        }
        late.1.take_if(|_| is_to_node).into_iter().for_each(|deliver| deliver());
        drop(late);
        exchange.pass();
    });
    staging.run(r#"node("worker-1").taint("once:NoSchedule"); assert(true);"#, OPTIONS).exits(0);
    staging.assert_is(&start, "after a late write");

    // From the script's last change on, the node and the Service cannot be written.
    let broken = Arc::new(AtomicBool::new(false));
    gateway.route(&staging, move |exchange| {
        let is_blocked =
            exchange.is_write() && ["/nodes/", "/services/"].iter().any(|part| exchange.line.contains(part));
        broken.fetch_or(exchange.line.contains("configmaps/last"), SeqCst);
        if is_blocked && broken.load(SeqCst) { exchange.answer(403) } else { exchange.pass() }
    });
    let script = r#"
        node("worker-1").taint("stuck=here:NoSchedule");
        node("worker-1").annotate("note=it's $(odd)");
        apply(#{ apiVersion: "v1", kind: "Service", metadata: #{ name: "a" }, spec: #{ ports: [#{ port: 1 }] } });
        apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "last" } });
        assert(true);"#;
    let run = staging.run(script, &format!("{OPTIONS} --repeat 2")).exits(4).says("did not finish its rollback");
    let commands: Vec<&str> = run.stdout.lines().map(str::trim).filter(|line| line.starts_with("kubectl ")).collect();
    assert!(commands.contains(&"kubectl taint node worker-1 stuck:NoSchedule-"), "{}", run.stdout);
    Run::from(staging.program("sh").args(["-ec", &commands.join("\n")]).output().unwrap()).exits(0);
    let mut by_hand = staging.state();
    assert!(by_hand.remove("ConfigMap default/kubedrill-journal").is_some());
    assert_eq!(by_hand, start);
    staging.kubedrill("recover --yes").exits(0);
    staging.assert_is(&start, "after recover");
}
