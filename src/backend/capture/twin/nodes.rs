//! Making the twin's nodes as unwell as their originals.

use serde_json::{Value, json};

use super::{site::Site, verify};
use crate::{
    cluster::{PatchType, Request},
    model::{
        Json, Object, Result,
        capture::{address, is_silent},
        fault::{Fault, Pressure},
        kind::NODE,
        taint::{NO_EXECUTE, Taint},
    },
    sim::Fleet,
};

fn ailments(node: &Object) -> Vec<Fault> {
    let pressures = Pressure::ALL.into_iter().filter(|pressure| node.has_condition(pressure.condition()));
    let unready = if is_silent(node) { Fault::Partition } else { Fault::ReportNotReady };
    pressures.map(Fault::Pressure).chain((!node.is_ready()).then_some(unready)).collect()
}

/// Call it once the pods run, since a kubelet in this state would not start them.
pub fn afflict(site: &Site, fleet: &Fleet) -> Result<()> {
    let is_unwell = |node: &&Object| !ailments(node).is_empty() || node.has_condition("NetworkUnavailable");
    let unwell: Vec<&Object> = site.capture.all(&NODE).filter(is_unwell).collect();
    for node in &unwell {
        ailments(node).into_iter().for_each(|fault| fleet.make_chronic(node.name(), fault));
    }
    // Written here, so that nobody has to wait out the node controller's grace period or its rate limit.
    let now = format!("{:.0}", site.api.clock.timestamp(site.api.clock.now()));
    site.send(unwell.iter().map(|node| {
        let condition = |name: &str, status: &str| {
            json!({ "type": name, "status": status, "reason": "Captured", "message": "as it was captured", "lastTransitionTime": now })
        };
        let captured = node["status"]["conditions"].items().iter().filter(|own| own["type"] != "Ready");
        let mut conditions: Vec<Value> = captured.map(|own| condition(own["type"].text(), own["status"].text())).collect();
        conditions.push(condition("Ready", verify::readiness(node)));
        let patch = json!({ "status": { "conditions": conditions } });
        (address(node), Request::patch_status(&address(node), PatchType::Strategic, &patch))
    }))?;
    site.settle(|| verify::nodes(site))?;
    let current = site.current(&NODE)?;
    site.patch(unwell, |node| {
        let mut taints = current.get(&address(node)).map(Taint::all_on).unwrap_or_default();
        let evicting = Taint::all_on(node).into_iter().filter(|taint| taint.effect == NO_EXECUTE);
        taints.extend(evicting.filter(|taint| !taints.contains(taint)).collect::<Vec<_>>());
        json!({ "spec": { "taints": taints.iter().map(Taint::to_json).collect::<Vec<_>>() } })
    })
}
