//! A scenario's cluster as kind's configuration.

use serde_json::{Value, json};

use super::tools::Host;
use crate::{
    backend::control_plane::components::{self, API_SERVER, CONTROLLER_MANAGER},
    base::{Error, Result},
    k8s::{json_object, quantity},
    spec::{CONTROL_PLANE, ClusterSpec, NodeSpec, Pool},
};

/// Each takes a few hundred megabytes of the one machine.
const MOST_NODES: usize = 20;

/// Skips the scenario if kind cannot provide `spec`. Labels and taints are applied later, since a kubelet may not set
/// all of them on its own Node.
pub fn for_spec(spec: &ClusterSpec, host: &Host) -> Result<Value> {
    let nodes = spec.nodes();
    if !spec.control_plane {
        return Err(Error::skipped("it needs a cluster without a control-plane node, and kind always has one"));
    }
    if nodes.len() > MOST_NODES {
        return Err(Error::skipped(format!("it needs {} nodes, and on kind the limit is {MOST_NODES}", nodes.len())));
    }
    let arguments = |flags: Vec<String>| {
        let pairs = flags.iter().filter_map(|flag| flag.strip_prefix("--")?.split_once('='));
        json!({ "extraArgs": json_object(pairs.map(|(name, value)| (name.to_owned(), json!(value)))) })
    };
    // Disable leader election: on a busy machine the only replica could lose its lease, which would reset every timer.
    let unelected = vec!["--leader-elect=false".to_owned()];
    // kind converts a patch to kubeadm's newer format only if it has no apiVersion.
    let patch = json!({
        "kind": "ClusterConfiguration",
        // Disable fsync: etcd's data is disposable, and a busy disk would delay every write.
        "etcd": { "local": arguments(vec!["--unsafe-no-fsync=true".into()]) },
        "apiServer": arguments(components::timing_flags(spec, API_SERVER)),
        "controllerManager": arguments([unelected.clone(), components::timing_flags(spec, CONTROLLER_MANAGER)].concat()),
        "scheduler": arguments(unelected),
    });
    Ok(json!({
        "apiVersion": "kind.x-k8s.io/v1alpha4",
        "kind": "Cluster",
        "networking": { "apiServerAddress": "127.0.0.1" },
        "kubeadmConfigPatches": [patch.to_string()],
        "nodes": nodes.iter().map(|node| for_node(node, host)).collect::<Result<Vec<_>>>()?,
    }))
}

fn for_node(node: &NodeSpec, host: &Host) -> Result<Value> {
    let (role, stage) = if node.pool == CONTROL_PLANE {
        ("control-plane", "InitConfiguration")
    } else {
        ("worker", "JoinConfiguration")
    };
    // A kubelet reports the whole host's capacity, so `system-reserved` cuts allocatable down to the requested size.
    let reserve = |resource: &str, whole: i128| {
        let asked = &node.capacity[resource];
        match whole * 1000 - quantity::parse(asked).unwrap_or_default() {
            spare if spare >= 0 => Ok(format!("{resource}={}", quantity::format(resource, spare))),
            _ if *asked == Pool::of(1).capacity[resource] => Ok(format!("{resource}=0")),
            _ => Err(Error::skipped(format!(
                "it needs nodes with {asked} of {resource}, and Docker's machine has {}",
                quantity::format(resource, whole * 1000)
            ))),
        }
    };
    let reserved = [reserve("cpu", host.cpus)?, reserve("memory", host.memory_bytes)?].join(",");
    let kubelet = json!({ "system-reserved": reserved, "max-pods": node.capacity["pods"] });
    let patch = json!({ "kind": stage, "nodeRegistration": { "name": node.name, "kubeletExtraArgs": kubelet } });
    Ok(json!({ "role": role, "kubeadmConfigPatches": [patch.to_string()] }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reserved(cpu: &str, host_cpus: i128) -> Result<String> {
        let mut pool = Pool::of(1);
        pool.capacity.insert("cpu".into(), cpu.into());
        let host = Host { cpus: host_cpus, memory_bytes: 64 << 30, kind_minor: None, description: String::new() };
        let node = for_node(&pool.node("worker", 1), &host)?;
        let patch: Value = serde_json::from_str(node["kubeadmConfigPatches"][0].as_str().unwrap()).unwrap();
        Ok(patch["nodeRegistration"]["kubeletExtraArgs"]["system-reserved"].as_str().unwrap().into())
    }

    #[test]
    fn a_node_is_cut_down_to_its_pool_and_only_a_stated_size_must_fit() {
        assert_eq!(reserved("1500m", 4).unwrap(), "cpu=2500m,memory=32Gi");
        assert_eq!(reserved("8", 4).unwrap(), "cpu=0,memory=32Gi");
        assert_eq!(reserved("16", 4).unwrap_err().message, "it needs nodes with 16 of cpu, and Docker's machine has 4");
    }
}
