//! Killing the runner at seeded random moments. `KUBEDRILL_CRASHES` and `KUBEDRILL_SEED` choose how many, and which.

use std::{
    process::Stdio,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
        mpsc::{Sender, channel},
    },
};

use rustix::process::{Pid, Signal, kill_process};

use super::{
    Staging,
    proxy::{Exchange, Gateway},
    setting,
};
use crate::project::Run;

const SCENARIO: &str = r#"
    let host = node("worker-1");
    host.taint("team=drill:PreferNoSchedule", #{ overwrite: true });
    host.taint("drill:NoSchedule");
    host.cordon();
    host.label("drill-");
    host.annotate("example.com/ticket=1");
    deployment("shop/till").scale(3);
    apply("web.yaml");
    apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "prices", namespace: "shop" }, data: #{ tea: "3" } });
    apply(#{ apiVersion: "v1", kind: "ConfigMap", metadata: #{ name: "offers", namespace: "shop" } });
    let before = checkpoint();
    host.untaint("team");
    host.uncordon();
    rollback(before);
    assert(host.cordoned && host.has_taint("team=drill"));"#;

/// On the very objects that the scenario changes. `kubectl taint` would send back the whole list as it had read it, and
/// with that any taint of ours that has been undone since.
const COLLEAGUE: [(&str, &str); 3] = [
    (
        r#"patch node worker-1 --type json -p '[{"op":"add","path":"/spec/taints/-","value":{"key":"colleague","effect":"PreferNoSchedule"}}]'"#,
        "taint node worker-1 colleague-",
    ),
    ("label node worker-1 colleague=here", "label node worker-1 colleague-"),
    ("annotate configmap prices -n shop colleague=here", "annotate configmap prices -n shop colleague-"),
];

#[derive(Clone, Copy, Debug)]
enum Requests {
    All,
    Writes,
    NodeWrites,
}

/// Moments are counted in requests, since a run spends nearly all of its time waiting between them.
#[derive(Clone, Copy, Debug)]
struct Moment {
    among: Requests,
    index: usize,
    /// Whether the server has acted on that request.
    arrived: bool,
}

/// Runs the scenario, and calls `strike` with its process id while the moment's request is held up.
/// Returns how it ended, and how many of each sort of [`Requests`] it made.
fn run_until(
    staging: &Staging,
    gateway: &Gateway,
    options: &str,
    moment: Option<Moment>,
    strike: impl Fn(Pid) -> bool,
) -> (Run, [usize; 3]) {
    let counts = Arc::new([0; 3].map(AtomicUsize::new));
    let (tell, told) = channel::<Option<Sender<bool>>>();
    let (own_counts, own_tell) = (counts.clone(), Mutex::new(tell.clone()));
    gateway.route(staging, move |exchange: Exchange| {
        let is_among = [true, exchange.is_write(), exchange.is_write() && exchange.line.contains("/nodes/")];
        let indices = [0, 1, 2].map(|sort| is_among[sort].then(|| own_counts[sort].fetch_add(1, SeqCst)));
        let Some(moment) = moment.filter(|moment| indices[moment.among as usize] == Some(moment.index)) else {
            return exchange.pass();
        };
        let answer = moment.arrived.then(|| exchange.send());
        let (resume, resumed) = channel();
        let _ = own_tell.lock().unwrap().send(Some(resume));
        if resumed.recv() == Ok(true) {
            let answer = answer.unwrap_or_else(|| exchange.send());
            exchange.relay(answer, u64::MAX);
        }
    });
    let line = "run drill.rhai --yes --kubeconfig proxied.json --allow-nodes drill=yes --allow-namespace shop";
    let child =
        staging.command(&format!("{line} {options}")).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let pid = Pid::from_child(&child);
    let waiter = std::thread::spawn(move || (child.wait_with_output().unwrap(), tell.send(None)).0);
    while let Some(resume) = told.recv().unwrap() {
        let _ = resume.send(strike(pid));
    }
    (waiter.join().unwrap().into(), counts.each_ref().map(|count| count.load(SeqCst)))
}

#[test]
fn after_any_crash_recover_restores_the_cluster_and_keeps_a_colleagues_edits() {
    let (rounds, seed) = (setting("KUBEDRILL_CRASHES", 9), setting("KUBEDRILL_SEED", 1));
    let staging = Staging::start();
    let gateway = Gateway::start(&staging);
    staging.project.write("drill.rhai", SCENARIO);
    staging.kubectl("taint node worker-1 team=shop:PreferNoSchedule");
    let colleague =
        |undo: bool| COLLEAGUE.iter().for_each(|(edit, back)| drop(staging.kubectl(if undo { back } else { edit })));
    colleague(false);
    let expected = staging.state();
    let homes = ["", "--namespace lent"].map(|options| {
        let (run, counts) = run_until(&staging, &gateway, options, None, |_| true);
        run.exits(0);
        staging.assert_is(&expected, "after a whole run");
        (options, counts)
    });
    let (mut random, mut recoveries) = (fastrand::Rng::with_seed(seed), 0);
    let chosen = (0..rounds).map(|round| {
        let signal = [Signal::KILL, Signal::TERM, Signal::INT][round as usize % 3];
        let (options, counts) = homes[usize::from(random.u8(..3) > 0)];
        let among = if random.u8(..5) > 0 { Requests::Writes } else { Requests::All };
        // Lease renewals are counted too, and a quicker run has fewer.
        let index = random.usize(..counts[among as usize]);
        (signal, options, Moment { among, index, arrived: random.bool() })
    });
    // Always tried: the rollback to the checkpoint has reached the node, and the stored journal does not know.
    let (options, counts) = homes[1];
    let half_undone =
        Moment { among: Requests::NodeWrites, index: counts[Requests::NodeWrites as usize] - 2, arrived: true };
    for (round, (signal, options, moment)) in chosen.chain([(Signal::KILL, options, half_undone)]).enumerate() {
        colleague(true);
        let struck = std::cell::Cell::new(false);
        let (run, _) = run_until(&staging, &gateway, options, Some(moment), |pid| {
            struck.set(true);
            // First the signal, so that for the gentle ones the colleague races the rollback.
            let _ = kill_process(pid, signal);
            colleague(false);
            signal != Signal::KILL
        });
        let when = format!("seed {seed}, round {round}: {signal:?} at {moment:?} {options}");
        if !struck.get() {
            colleague(false);
        }
        println!("{when}: {}", if struck.get() { "struck" } else { "the run ended first" });
        if signal == Signal::KILL && struck.get() {
            staging.expire_lease();
            recoveries += usize::from(staging.kubedrill("recover --yes").exits(0).stdout.contains("rolled back"));
        } else {
            run.exits_with_one_of(if struck.get() { &[130] } else { &[0] }, &when);
            staging.assert_is(&expected, &when);
            staging.kubedrill("recover").exits(0).says("nothing to recover");
        }
        staging.assert_is(&expected, &when);
    }
    assert!(recoveries > 0, "no kill left anything to recover");
}
