//! Draining nodes, as kubectl does it.

mod evictions;

use std::time::Duration;

use indoc::indoc;
use serde_json::Value;

pub(super) use evictions::Evictions;

use super::cordon;
use crate::{
    action::{
        Call, Definition, On,
        arguments::{self, argument},
        call::EVICTIONS,
        form,
        options::{Options, grace_period},
    },
    base::{Error, Result, duration},
    change::{ByHand, Wording},
    drill::{Activity, Handle, Mention},
    event::Reach,
    k8s::{
        Object, Target,
        kind::{NODE, POD},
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
        Cordons every node, then evicts the pods of one node after another. Like kubectl, it lists a node's pods only
        once. If a pod stays, it fails and names the pod and the cause.

        The options mean what kubectl's flags do: `timeout` (for each node; default 5 minutes, 0 for none),
        `ignore_daemonsets` (default true), `delete_emptydir_data`, `force`, `grace_period`,
        `skip_wait_for_delete_timeout`, `pod_selector` and `disable_eviction`.
    "},
    example: indoc! {r#"
        zone("a").drain(#{ timeout: "2m" });
        assert(zone("a").all(|drained| drained.pods().is_empty()));
    "#},
};

#[derive(Clone, Debug)]
pub(super) struct DrainOptions {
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
    /// kubectl gives a pod up after any error but a PDB's refusal. A provider tries again.
    retries_errors: bool,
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
            retries_errors: false,
        }
    }
}

impl DrainOptions {
    /// As a provider drains: no pod is spared for its emptyDir, or for want of a controller.
    pub(super) fn of_provider() -> Self {
        Self { delete_emptydir_data: true, force: true, retries_errors: true, ..Self::default() }
    }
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
        ..default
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

/// Returns how it ended, and a line for each pod that stayed.
fn drain_one(call: &Call, options: &DrainOptions) -> Result<(String, Vec<String>)> {
    let (mut evictions, blockers) = Evictions::list(call, options, |_| false)?;
    if !blockers.is_empty() {
        return Ok(("evicted nothing".into(), blockers));
    }
    let deadline = (!options.timeout.is_zero()).then(|| call.drill.now() + options.timeout);
    let outcome = match evictions.run(call, deadline)? {
        true => "failed".into(),
        false => format!("timed out after {}", duration::format(options.timeout)),
    };
    Ok((outcome, evictions.held().map(|(pod, cause)| format!("{pod}: {cause}")).collect()))
}
