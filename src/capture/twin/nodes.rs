//! Making the twin's nodes as unhealthy as their originals.

use serde_json::{Value, json};

use super::{builder::Builder, verify};
use crate::{
    base::Result,
    cluster::{PatchType, Request},
    k8s::{
        Json, Object,
        kind::NODE,
        node::Pressure,
        taint::{NO_EXECUTE, Taint},
    },
    sim::{Fleet, Primitive},
    spec::capture::{address, is_silent},
};

fn failures(node: &Object) -> Vec<Primitive> {
    let pressures = Pressure::ALL.into_iter().filter(|pressure| node.has_condition(pressure.condition()));
    let unready = if is_silent(node) { Primitive::Partition } else { Primitive::ReportNotReady };
    pressures.map(Primitive::Pressure).chain((!node.is_ready()).then_some(unready)).collect()
}

/// Call it once the pods run, since a kubelet in this state would not start them.
pub fn make_unhealthy(builder: &Builder, fleet: &Fleet) -> Result<()> {
    let is_unhealthy = |node: &&Object| !failures(node).is_empty() || node.has_condition("NetworkUnavailable");
    let unhealthy: Vec<&Object> = builder.capture.all(&NODE).filter(is_unhealthy).collect();
    for node in &unhealthy {
        failures(node).into_iter().for_each(|fault| fleet.make_chronic(node.name(), fault));
    }
    // Written here, so that nobody has to wait out the node controller's grace period or its rate limit.
    let now = format!("{:.0}", builder.api.clock.timestamp(builder.api.clock.now()));
    builder.send(unhealthy.iter().map(|node| {
        let condition = |name: &str, status: &str| {
            json!({ "type": name, "status": status, "reason": "Captured", "message": "as it was captured", "lastTransitionTime": now })
        };
        let captured = node["status"]["conditions"].items().iter().filter(|reported| reported["type"] != "Ready");
        let mut conditions: Vec<Value> = captured.map(|reported| condition(reported["type"].text(), reported["status"].text())).collect();
        conditions.push(condition("Ready", verify::readiness(node)));
        let patch = json!({ "status": { "conditions": conditions } });
        (address(node), Request::patch_status(&address(node), PatchType::Strategic, &patch))
    }))?;
    builder.settle(|| verify::nodes(builder))?;
    let current = builder.current(&NODE)?;
    builder.patch(unhealthy, |node| {
        let mut taints = current.get(&address(node)).map(Taint::all_on).unwrap_or_default();
        let evicting = Taint::all_on(node).into_iter().filter(|taint| taint.effect == NO_EXECUTE);
        taints.extend(evicting.filter(|taint| !taints.contains(taint)).collect::<Vec<_>>());
        json!({ "spec": { "taints": taints.iter().map(Taint::to_json).collect::<Vec<_>>() } })
    })
}
