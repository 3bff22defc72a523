//! Draining nodes, as kubectl does it.

use std::time::Duration;

use indoc::indoc;
use serde_json::Value;

use super::cordon;
use crate::{
    action::{
        Call, Definition, On,
        arguments::{self, argument},
        call::EVICTIONS,
        form,
        object::delete::delete,
        options::{Options, grace_period},
        workload::evict::evict,
    },
    base::{Error, Result, duration},
    change::{ByHand, Wording},
    cluster::View,
    drill::{Activity, Drill, Handle, Mention},
    event::Reach,
    k8s::{
        Json, Object, Target,
        kind::{DAEMON_SET, NODE, POD},
        selector::Selector,
    },
};

pub static ACTION: Definition = Definition {
    name: "drain",
    on: On::All(|kind| *kind == NODE),
    reach: Reach::Drain,
    forms: &[form!(|call, options: Option<DrainOptions>| drain(call, &options.unwrap_or_default()))],
    faults: &[],
    gives: "",
    text: indoc! {"
        Cordons every node, then empties them in turn from one listing of each node's pods. If any pod stays, it fails
        and names the pod and the cause.

        The options mean what kubectl's flags do: `timeout` (for each node; default 5 minutes, 0 for none),
        `ignore_daemonsets` (default true), `delete_emptydir_data`, `force`, `grace_period`,
        `skip_wait_for_delete_timeout`, `pod_selector` and `disable_eviction`.
    "},
    example: indoc! {r#"
        zone("a").drain(#{ timeout: "2m" });
        assert(zone("a").all(|drained| drained.pods().is_empty()));
    "#},
};

const RETRY_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
struct DrainOptions {
    /// For each node. Zero means no limit.
    timeout: Duration,
    ignore_daemonsets: bool,
    delete_emptydir_data: bool,
    /// Also remove pods that no controller would replace.
    force: bool,
    grace_seconds: Option<i64>,
    /// Stop waiting for a pod whose deletion is overdue by this much. Zero means never.
    skip_wait_for_delete_timeout: Duration,
    pod_selector: Selector,
    /// Delete instead of evicting, which bypasses PDBs.
    disable_eviction: bool,
}

impl Default for DrainOptions {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(300),
            ignore_daemonsets: true,
            delete_emptydir_data: false,
            force: false,
            grace_seconds: None,
            skip_wait_for_delete_timeout: Duration::ZERO,
            pod_selector: Selector::default(),
            disable_eviction: false,
        }
    }
}

/// Whether to remove the pod; the error is why it blocks the whole drain.
fn must_go(pod: &Object, view: &View, options: &DrainOptions) -> Result<bool, &'static str> {
    let (controller, running) = (pod.controller(), !pod.is_finished());
    if running && controller["kind"] == *DAEMON_SET.name && controller["apiVersion"] == DAEMON_SET.api_version() {
        match view.get(&DAEMON_SET.named(pod.namespace(), controller["name"].text())) {
            Some(_) if options.ignore_daemonsets => return Ok(false),
            Some(_) => return Err("it is managed by a DaemonSet (use ignore_daemonsets)"),
            None if !options.force => return Err("its DaemonSet is gone (use force)"),
            None => {}
        }
    }
    if !pod.annotations()["kubernetes.io/config.mirror"].is_null() {
        return Ok(false);
    }
    if running
        && !options.delete_emptydir_data
        && pod["spec"]["volumes"].items().iter().any(|volume| !volume["emptyDir"].is_null())
    {
        return Err("it has local storage in an emptyDir (use delete_emptydir_data)");
    }
    if running && controller.is_null() && !options.force {
        return Err("it declares no controller (use force)");
    }
    Ok(true)
}

enum Progress {
    /// To be tried, or tried again after this refusal.
    Waiting(String),
    Leaving,
    Failed(String),
}

argument!(DrainOptions, Options, read_options);

fn read_options(value: &Value) -> Result<DrainOptions> {
    let options = Options::new(
        value,
        &[
            "timeout",
            "ignore_daemonsets",
            "delete_emptydir_data",
            "force",
            "grace_period",
            "skip_wait_for_delete_timeout",
            "pod_selector",
            "disable_eviction",
        ],
    )?;
    let default = DrainOptions::default();
    Ok(DrainOptions {
        timeout: options.get("timeout", arguments::duration)?.unwrap_or(default.timeout),
        ignore_daemonsets: options.flag("ignore_daemonsets", default.ignore_daemonsets)?,
        delete_emptydir_data: options.flag("delete_emptydir_data", false)?,
        force: options.flag("force", false)?,
        grace_seconds: options.get("grace_period", grace_period)?.flatten(),
        skip_wait_for_delete_timeout: options
            .get("skip_wait_for_delete_timeout", arguments::duration)?
            .unwrap_or_default(),
        pod_selector: options
            .get("pod_selector", |text| Selector::parse(&arguments::string(text)?))?
            .unwrap_or_default(),
        disable_eviction: options.flag("disable_eviction", false)?,
    })
}

fn wording(node: &Target, options: &DrainOptions) -> Wording {
    let (skip, selector) = (options.skip_wait_for_delete_timeout.as_secs(), options.pod_selector.to_string());
    let flags = [
        options.ignore_daemonsets.then(|| "--ignore-daemonsets".into()),
        options.delete_emptydir_data.then(|| "--delete-emptydir-data".into()),
        options.force.then(|| "--force".into()),
        options.disable_eviction.then(|| "--disable-eviction".into()),
        options.grace_seconds.map(|seconds| format!("--grace-period={seconds}")),
        (skip > 0).then(|| format!("--skip-wait-for-delete-timeout={skip}")),
        (!selector.is_empty()).then(|| format!("--pod-selector={selector}")),
        (!options.timeout.is_zero()).then(|| format!("--timeout={}", duration::format(options.timeout))),
    ];

    Wording::new("drain", node, ByHand::kubectl(&["drain", &node.name]).with(flags)).lasting(EVICTIONS)
}

/// Cordons all, then empties one after the other. The error names each pod that stayed, and why.
fn drain(call: &Call, options: &DrainOptions) -> Result<()> {
    let (drill, nodes) = (call.drill, call.targets);
    if options.pod_selector != Selector::default() {
        call.mention(Mention::Selector(POD.clone(), options.pod_selector.clone()));
    }
    drill.changes().check_allowed()?;
    guard(call, options)?;
    // A lone node's cordon is part of its `kubectl drain`.
    if nodes.len() > 1 {
        nodes.iter().try_for_each(|node| cordon::set(&call.on(node), true))?;
    }
    let mut failures = vec![];
    for node in nodes {
        let (target, reach) = (node.target(), ACTION.reach);
        drill.announce(Activity::GroupStarted { target, reach, wording: &wording(target, options) });
        let cordoned = if nodes.len() == 1 { cordon::set(call, true) } else { Ok(()) };
        let result = cordoned.and_then(|()| drain_one(&call.on(node), options));
        drill.announce(Activity::GroupEnded { has_succeeded: result.as_ref().is_ok_and(|(_, held)| held.is_empty()) });
        let (outcome, held) = result?;
        if !held.is_empty() {
            failures.push(format!("the drain of {} {outcome}:\n  {}", node.name(), held.join("\n  ")));
        }
    }
    if failures.is_empty() { Ok(()) } else { Err(Error::refused(failures.join("\n"))) }
}

/// Checks the whole drain against the guards before the first cordon.
fn guard(call: &Call, options: &DrainOptions) -> Result<()> {
    let names: Vec<&str> = call.targets.iter().map(Handle::name).collect();
    let hits = |pod: &Object| options.pod_selector.matches(pod.labels()) && !pod.belongs_to_its_node();
    call.drill.changes().with_executor(|executor| {
        let Some(guard) = executor.guard() else { return Ok(()) };
        guard.check_nodes(&names)?;
        names.iter().try_for_each(|name| guard.check_drain(name, &hits, options.force))
    })
}

fn drain_one(call: &Call, options: &DrainOptions) -> Result<(String, Vec<String>)> {
    let (drill, node) = (call.drill, call.handle());
    drill.waiter().synchronize()?;
    let (mut pods, mut blockers) = (vec![], vec![]);
    drill.waiter().evaluate(|| {
        for pod in node.all_pods()? {
            if !options.pod_selector.matches(pod.object()?.labels()) || has_left(drill, &pod, options)? {
                continue;
            }
            match pod.look(|_, view, object| must_go(object, view, options))? {
                Ok(true) => pods.push((pod, Progress::Waiting(String::new()))),
                Ok(false) => {}
                Err(cause) => blockers.push(format!("{pod}: {cause}")),
            }
        }
        Ok::<_, Error>(())
    })?;
    if !blockers.is_empty() {
        return Ok(("evicted nothing".into(), blockers));
    }
    let deadline = (!options.timeout.is_zero()).then(|| drill.now() + options.timeout);
    loop {
        for (pod, progress) in pods.iter_mut().filter(|(_, progress)| matches!(progress, Progress::Waiting(_))) {
            *progress = remove(&call.on(pod), options)?;
        }
        let pause = deadline.map_or(RETRY_PERIOD, |deadline| deadline.saturating_sub(drill.now()).min(RETRY_PERIOD));
        let settled = drill.waiter().until(pause, &mut || {
            let stays = pods
                .iter()
                .map(|(pod, _)| has_left(drill, pod, options).map(|left| !left))
                .collect::<Result<Vec<_>>>()?;
            let mut stays = stays.into_iter();
            pods.retain(|_| stays.next().unwrap_or(true));
            Ok(pods.iter().all(|(_, progress)| matches!(progress, Progress::Failed(_))))
        })?;
        if settled || deadline.is_some_and(|deadline| drill.now() >= deadline) {
            let outcome = if settled {
                "failed".into()
            } else {
                format!("timed out after {}", duration::format(options.timeout))
            };
            let held = pods.iter().map(|(pod, progress)| match progress {
                Progress::Waiting(cause) | Progress::Failed(cause) => format!("{pod}: {cause}"),
                Progress::Leaving => format!("{pod}: it is still Terminating"),
            });
            return Ok((outcome, held.collect()));
        }
    }
}

/// Gone, or no longer worth waiting for.
fn has_left(drill: &Drill, pod: &Handle, options: &DrainOptions) -> Result<bool> {
    let clock = &drill.session()?.api.clock;
    let due = pod.object()?["metadata"]["deletionTimestamp"].text().parse::<k8s_openapi::jiff::Timestamp>();
    let timeout = options.skip_wait_for_delete_timeout;
    Ok(!pod.exists()? || (!timeout.is_zero() && due.is_ok_and(|due| clock.timestamp(clock.now()) > due + timeout)))
}

fn remove(call: &Call, options: &DrainOptions) -> Result<Progress> {
    if options.disable_eviction {
        return match delete(call, options.grace_seconds) {
            Err(error) if error.kind.is_catchable() => {
                // If the delete failed because the pod is already gone, let the view catch up to show that.
                call.drill.waiter().synchronize().map(|()| Progress::Failed(error.message))
            }
            result => result.map(|()| Progress::Leaving),
        };
    }
    let eviction = evict(call, options.grace_seconds)?;
    Ok(match eviction.status {
        200..300 | 404 => Progress::Leaving,
        429 => Progress::Waiting(eviction.reason),
        _ => Progress::Failed(eviction.reason),
    })
}
