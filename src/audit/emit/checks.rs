//! The part of a finding's scenario that causes the fault and checks what follows.
//!
//! Nodes are chosen by the pods on them and not by name, since the scheduler places pods anew in every run.

use super::quoted;
use crate::{
    audit::{sighting::Sighting, state::Named},
    event::finding::{Problem, Stage},
    k8s::{
        Json,
        kind::{JOB, POD, REPLICATION_CONTROLLER, SERVICE, STATEFUL_SET},
        rollout,
    },
    report::style::indent,
};

const WORKING: &str = "// A pod on a lost node serves nobody, whatever its status still says.
fn working(lost) {
    own_pods().filter(|p| p.ready && !p.terminating && !lost.contains(p.node.name)).len()
}";
const SETTLE: &str = "sleep(\"30s\"); // for autoscalers, and for the other workloads";

/// Whether the fault took its pods, and not the room that they had.
fn is_direct(sighting: &Sighting) -> bool {
    !sighting.is_bystander
}

fn handle(about: &Named) -> String {
    let kind = &about.target.kind;
    if kind.rolls_out() || [&JOB, &POD, &SERVICE].contains(&kind) {
        format!("{kind}({})", quoted(&about.reference))
    } else {
        format!("resource({}, {})", quoted(&kind.name), quoted(&about.reference))
    }
}

/// Defines `own_pods()`, and waits until they are ready.
fn subject(sighting: &Sighting, is_capture: bool) -> (String, String) {
    let about = &sighting.about;
    let (kind, own) = (&about.target.kind, handle(about));
    // The fix may be to run it as another kind of workload.
    let may_change = sighting.finding.kind == Problem::NoRecovery && *kind == STATEFUL_SET;
    if !may_change && ![&POD, &REPLICATION_CONTROLLER].contains(&kind) {
        let ready = if *kind == SERVICE {
            format!("eventually(\"15m\", || {own}.ready_endpoints > 0);")
        } else if rollout::updates_on_delete(&about.object) {
            format!("eventually(\"15m\", || {own}.ready_replicas > 0 && {own}.ready_replicas == {own}.replicas);")
        } else {
            format!("{own}.wait_ready(\"15m\");")
        };
        return (format!("fn own_pods() {{\n    {own}.pods()\n}}"), ready);
    }
    let (name, prefix) = (quoted(&about.target.name), quoted(&format!("{}-", about.target.name)));
    let home = about.reference.split_once('/').map_or("namespace().name".into(), |(namespace, _)| quoted(namespace));
    let pods = format!(
        "// By name, so that it may become another kind of workload.\nfn own_pods() {{\n    pods().filter(|p| p.namespace == {home} && (p.name == {name} || p.name.starts_with({prefix})))\n}}"
    );
    let ready = if is_capture || *kind == REPLICATION_CONTROLLER || rollout::updates_on_delete(&about.object) {
        "eventually(\"15m\", || own_pods().some(|p| p.ready));".into()
    } else {
        format!(
            "applied.filter(|it| it.name == {name} && it.kind in [\"Pod\", \"Deployment\", \"StatefulSet\"]).wait_ready(\"15m\");"
        )
    };
    (pods, ready)
}

/// Leaves in `lost` the names of the nodes whose pods no longer count. It starts from the node `host`.
fn fault(sighting: &Sighting) -> (String, String) {
    match (sighting.fault.stage, &sighting.fault.workload) {
        (_, Some(workload)) => {
            ("let lost = [];".into(), format!("{0}.restart();\n{0}.wait_ready(\"30m\");", handle(workload)))
        }
        (Stage::ZoneLost, _) => {
            ("let lost = zone(host.zone).map(|n| n.name);".into(), "zone(host.zone).partition();".into())
        }
        (Stage::NodeLost, _) => ("let lost = [host.name];".into(), "host.partition();".into()),
        _ => {
            // Other workloads' budgets have scenarios of their own.
            let labels = sighting.about.object["spec"]["selector"]["matchLabels"].entries();
            let labels: Vec<String> = labels.map(|(key, value)| format!("{key}={}", value.text())).collect();
            let is_narrow = !labels.is_empty() && is_direct(sighting);
            let only = if is_narrow { format!(", pod_selector: {}", quoted(&labels.join(","))) } else { String::new() };
            (
                "let lost = [];".into(),
                format!("host.drain(#{{ timeout: \"15m\", force: true, delete_emptydir_data: true{only} }});"),
            )
        }
    }
}

/// `body` for each node that holds one of its pods, or for each worker if the harm came from elsewhere.
fn for_each_host(sighting: &Sighting, body: &str) -> String {
    if sighting.fault.workload.is_some() {
        return body.into();
    }
    let hosts = if is_direct(sighting) { "nodes().filter(|n| own_pods().some(|p| p.node == n))" } else { "workers()" };
    let title = match sighting.fault.stage {
        Stage::Drain => "Drain ${host.name}",
        Stage::ZoneLost => "Cut off zone ${host.zone}",
        _ => "Cut off ${host.name}",
    };
    let body = indent(body, 8);
    format!(
        "for host in {hosts} {{\n    let mark = checkpoint();\n    step(`{title}`, || {{\n{body}\n    }});\n    rollback(mark);\n}}"
    )
}

fn placement(sighting: &Sighting, subject: &str) -> (&'static str, String) {
    let (taint, key) =
        sighting.taint.as_ref().map(|own| (quoted(&own.to_string()), quoted(&own.key))).unwrap_or_default();
    let pool = format!("let pool = workers().filter(|n| n.has_taint({taint}));");
    let own = handle(&sighting.about);
    match &*sighting.about.target.kind.name {
        "Node" => (
            "is of use to some workload",
            format!(
                "{SETTLE}\nassert(\n    pods().some(|p| p.tolerates({taint}) && p.tolerations.some(|t| t.key == {key})),\n    \"no pod has a toleration for the taint\",\n);"
            ),
        ),
        "DaemonSet" => (
            "runs on the tainted workers too",
            format!("{pool}\neventually(\"5m\", || pool.all(|n| {own}.nodes().contains(n)));"),
        ),
        _ => (
            "keeps to the nodes whose taint it tolerates",
            format!(
                "{subject}\n{pool}\n\n// With those nodes closed, new pods must wait for them.\npool.cordon();\nfor p in own_pods() {{\n    p.delete();\n}}\nconsistently(\"1m\", || own_pods().all(|p| p.terminating || p.node == () || p.node.has_taint({taint})));"
            ),
        ),
    }
}

/// What the scenario shows once it passes, and its statements.
pub fn for_sighting(sighting: &Sighting, is_capture: bool) -> (&'static str, String) {
    let (pods, ready) = subject(sighting, is_capture);
    let (start, (lost, cause)) = (format!("{pods}\n\n{ready}\n{SETTLE}\n"), fault(sighting));
    let counting = format!("{pods}\n\n{WORKING}\n\n{ready}\n{SETTLE}\n");
    let (claim, text) = match (sighting.finding.kind, sighting.fault.stage) {
        (Problem::Placement, _) => placement(sighting, &start),
        (Problem::NoEndpoints, _) => ("has endpoints", ready),
        (Problem::Unschedulable, _) => {
            ("can run all its pods", format!("{pods}\n\n{ready}\nassert(own_pods().all(|p| !p.unschedulable));"))
        }
        (Problem::RolloutStalled, _) => {
            let own = handle(&sighting.about);
            (
                "can be restarted",
                format!(
                    "{ready}\n{SETTLE}\n\n{own}.restart();\neventually(\"30m\", || {own}.rollout_state == \"complete\");"
                ),
            )
        }
        (Problem::Downtime, stage) => {
            let linger = if matches!(stage, Stage::Drain | Stage::Restart) { "30s" } else { "7m" };
            let body = format!(
                "{lost}\ninvariant(\"a pod keeps working\", || working(lost) > 0);\n{cause}\nsleep(\"{linger}\");"
            );
            // One fault is enough to take all, and a second would find the pods crowded by the first.
            let text = if stage != Stage::Restart && is_direct(sighting) {
                format!("let host = own_pods().filter(|p| p.ready)[0].node;\n{body}")
            } else {
                for_each_host(sighting, &body)
            };
            ("always has a working pod", format!("{counting}\n{text}"))
        }
        (Problem::NoRecovery, _) => {
            let body = format!("{lost}\n{cause}\neventually(\"15m\", || working(lost) >= wanted);");
            (
                "gets all its replicas back",
                format!("{counting}let wanted = working([]);\n\n{}", for_each_host(sighting, &body)),
            )
        }
        (Problem::DrainBlocked, _) => {
            let body = format!(
                "let before = own_pods().filter(|p| p.node == host);\n{cause}\nassert(before.all(|p| !p.exists));"
            );
            ("lets its nodes be drained", format!("{start}\n{}", for_each_host(sighting, &body)))
        }
        (Problem::EvictionLoop, Stage::AtRest) => {
            let tolerations = sighting.about.object["spec"]["template"]["spec"]["tolerations"].items();
            let minutes =
                2 + tolerations.iter().map(|own| own["tolerationSeconds"].int().clamp(0, 3600)).max().unwrap_or(0) / 60;
            let never = "invariant(\"no pod is evicted or refused\", || own_pods().all(|p| !p.terminating && p.phase != \"Failed\"));";
            ("keeps its pods", format!("{pods}\n\n{never}\n{ready}\nsleep(\"{minutes}m\");"))
        }
        (Problem::EvictionLoop, stage) => {
            let (place, time) = match stage {
                Stage::Drain => ("p.node != host", "1m"),
                Stage::ZoneLost => ("p.node == () || p.node.zone != host.zone", "15m"),
                _ => ("p.node != host", "15m"),
            };
            let body = format!(
                "let before = own_pods();\n{cause}\nconsistently(\"{time}\", || own_pods().all(|p| before.contains(p) || {place}));"
            );
            ("sends no new pod to a node that evicts it", format!("{start}\n{}", for_each_host(sighting, &body)))
        }
    };
    (claim, text + "\n")
}
