//! Running the real Cluster Autoscaler against the simulated cloud, and telling what it does.

use std::{collections::BTreeMap, time::Duration};

use serde_json::json;

use super::{Drill, Handle, Session, handle::event_time};
use crate::{
    backend::{Launch, binaries::image::Freshness},
    base::{CollectMap, Error, ErrorKind, Result, duration, error::Cause, process},
    cluster::Request,
    event::Event,
    k8s::{Json, Object, kind::EVENT, timers::NEW_NODE_PERIOD, version::Version},
    sim::{Fleet, Resizing, Scaling},
    snapshot::PoolSize,
    spec::controller::{AUTOSCALER, ControllerSpec},
};

const REPOSITORY: &str = "registry.k8s.io/autoscaling/cluster-autoscaler";
const FLAGS: [&str; 6] = [
    "--kubeconfig={kubeconfig}",
    "--cloud-provider=externalgrpc",
    "--cloud-config={files}/cloud.yaml",
    "--leader-elect=false",
    // Its metrics would otherwise be served on every interface.
    "--address=127.0.0.1:0",
    // From this level on, its log says why a node is kept.
    "--v=2",
];
const FIRST_CALL_TIMEOUT: Duration = Duration::from_secs(120);
/// It scans every ten seconds and goes by timestamps. Its faster timers only keep metrics.
const SLACK: Duration = Duration::from_secs(2);
const MOST_EXPLAINED: usize = 5;

/// Each minor version of Kubernetes has its own, which has that version's scheduler in it.
pub fn default_image(version: Version) -> String {
    format!("{REPOSITORY}:v{}.{}.0", version.major, version.minor)
}

/// Returns once the autoscaler has called the cloud.
pub fn start(drill: &Drill, spec: &ControllerSpec) -> Result<Handle> {
    let controllers = drill.controllers();
    let (is_running, session) = (controllers.admit()?.has(AUTOSCALER), drill.session()?);
    let fleet =
        session.backend.fleet().filter(|_| session.spec.autoscaled().next().is_some()).ok_or_else(|| {
            Error::usage("the autoscaler has no pool to manage").help("give a pool `max` in cluster()")
        })?;
    if is_running {
        return Err(
            Error::usage("the autoscaler has been started already").help("to restart it, use kill() and heal()")
        );
    }
    let args = FLAGS.map(String::from).into_iter().chain(spec.args.iter().flatten().cloned()).collect();
    let spec = ControllerSpec { name: AUTOSCALER.into(), args: Some(args), ..spec.clone() };
    let mut launch = if spec.program.is_some() || spec.image.is_some() {
        controllers.prepare(&spec, Freshness::Latest)?
    } else {
        let spec = ControllerSpec { image: Some(default_image(session.version)), ..spec };
        // The script has named no image, so the registry's refusal is no mistake of the script's.
        let is_refusal = |error: &Error| error.cause.as_deref() == Some(&Cause::NoSuchImage);
        (controllers.prepare(&spec, Freshness::Cached))
            .map_err(|error| if is_refusal(&error) { error.into_kind(ErrorKind::Skipped) } else { error })?
    };
    let balances =
        |argument: &String| matches!(argument.strip_prefix("--balance-similar-node-groups"), Some("" | "=true"));
    let endpoint = fleet.serve_autoscaler(launch.args.iter().any(balances))?;
    let config = json!({
        "address": endpoint.address, "grpc_timeout": "1m",
        "cacert": "{files}/ca.crt", "cert": "{files}/client.crt", "key": "{files}/client.key",
    });
    let files = [
        ("cloud.yaml", config.to_string()),
        ("ca.crt", endpoint.authority),
        ("client.crt", endpoint.certificate),
        ("client.key", endpoint.key),
    ];
    launch.files.extend(files.map(|(name, text)| (name.into(), text)));
    let handle = controllers.launch(Launch { slack: SLACK, ..launch })?;
    if !session.api.clock.is_virtual() && session.api.clock.now() < NEW_NODE_PERIOD {
        let period = duration::format(NEW_NODE_PERIOD);
        drill.warn(format!(
            "the nodes are less than {period} old, so the autoscaler takes one that fails to be still starting"
        ));
    }
    if drill.waiter().until(FIRST_CALL_TIMEOUT, &mut || Ok(fleet.is_autoscaled()))? {
        return Ok(handle);
    }
    Err(Error::violation(format!(
        "the autoscaler did not ask for its node groups within {}",
        duration::format(FIRST_CALL_TIMEOUT)
    ))
    .help("it must be built with the `externalgrpc` provider")
    .detail("the end of its log", process::last_lines(&controllers.log(AUTOSCALER)?)))
}

fn autoscaled_fleet(session: &Session) -> Option<&Fleet> {
    session.backend.fleet().filter(|fleet| fleet.is_autoscaled())
}

/// Whether the node's machine is gone from an autoscaled cluster, in which its Node lingers for a while.
pub fn has_no_machine(session: &Session, node: &str) -> bool {
    autoscaled_fleet(session).is_some_and(|fleet| fleet.is_machine_gone(node))
}

/// Lets the autoscaler remove no node during an upgrade, and reports that as an assumption.
pub fn without_scale_down<T>(drill: &Drill, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let Some(fleet) = drill.started().and_then(autoscaled_fleet) else { return work() };
    let allowed = fleet.allow_resizing(Resizing::OnlyUp);
    if allowed == Resizing::Freely {
        let text = "it is taken to remove no node during an upgrade".into();
        drill.emit(Event::Assumption { object: format!("controller/{AUTOSCALER}"), text });
    }
    let result = work();
    fleet.allow_resizing(allowed);
    result
}

/// Puts what the autoscaler has done since the last call on the timeline.
pub(super) fn report(drill: &Drill, session: &Session) {
    for Scaling { pool, at, description, .. } in autoscaled_fleet(session).map(Fleet::take_news).unwrap_or_default() {
        session.pacer().note_move(at);
        session.expect_activity();
        if !drill.is_finishing() {
            drill.emit(Event::Scaling { pool, description });
        }
    }
}

/// The autoscaler's last word on the pod, and the last things that it did. Empty if there is no autoscaler.
pub fn explain(session: &Session, pod: &Object) -> Result<Vec<String>> {
    let Some(fleet) = autoscaled_fleet(session) else { return Ok(vec![]) };
    let about_pod = format!("involvedObject.uid={},source={AUTOSCALER}", pod.uid());
    let request = Request::list(&EVENT, pod.namespace()).param("fieldSelector", &about_pod);
    let events = session.api.runtime.block_on(session.api.listing(&EVENT, request))?.objects;
    let verdict = match events.iter().max_by_key(|event| event_time(event)) {
        Some(event) => event["message"].text(),
        None if pod.node_name().is_empty() => "no verdict yet",
        None => "has said nothing of this pod",
    };
    let history = fleet.scalings();
    let deeds = history[history.len().saturating_sub(MOST_EXPLAINED)..].iter().map(|scaling| {
        let at = Duration::from_secs(scaling.at.saturating_sub(session.ready_at).as_secs());
        format!("autoscaler at {}: {}", duration::format(at), scaling.description)
    });
    Ok([format!("autoscaler: {verdict}")].into_iter().chain(deeds).collect())
}

/// For a snapshot. Empty if there is no autoscaler.
pub(super) fn pool_sizes(session: &Session) -> BTreeMap<String, PoolSize> {
    let Some(fleet) = autoscaled_fleet(session) else { return BTreeMap::new() };
    let size = |pool: &String| {
        let tally = fleet.tally(pool);
        PoolSize { nodes: tally.running, booting: tally.booting, added: tally.added, removed: tally.removed }
    };
    session.spec.autoscaled().map(|(pool, _)| (pool.clone(), size(pool))).collect_map()
}
