//! A cluster's grace period and default toleration, which only its operator can set.

use std::time::Duration;

use crate::{
    backend::control_plane::components::{API_SERVER, CONTROLLER_MANAGER},
    base::{Error, Result, duration},
    cluster::Api,
    k8s::{Json, kind::POD},
    spec::ClusterSpec,
};

/// The node grace period and the default toleration, where the control plane runs as pods whose flags state them.
pub fn stated(api: &Api) -> Result<(Option<Duration>, Option<Duration>)> {
    let pods = api.list(&POD, "kube-system")?;
    let flag = |component: &str, prefix: &str| {
        let matching = pods.iter().filter(|pod| pod.labels()["component"] == component);
        let mut words = matching.flat_map(|pod| pod["spec"]["containers"][0]["command"].items());
        words.find_map(|word| word.text().strip_prefix(prefix).map(str::to_owned))
    };
    let grace = flag(CONTROLLER_MANAGER, "--node-monitor-grace-period=").and_then(|text| duration::parse(&text).ok());
    let toleration = flag(API_SERVER, "--default-unreachable-toleration-seconds=").and_then(|text| text.parse().ok());
    Ok((grace, toleration.map(Duration::from_secs)))
}

/// Skips a scenario that asks for other timings: its waits would end too early to see anything.
pub fn require(api: &Api, spec: &ClusterSpec) -> Result<()> {
    if spec.node_grace.or(spec.default_toleration).is_none() {
        return Ok(());
    }
    let (grace, toleration) = stated(api)?;
    for (name, wanted, found) in
        [("node_grace", spec.node_grace, grace), ("default_toleration", spec.default_toleration, toleration)]
    {
        if let Some(wanted) = wanted.filter(|wanted| Some(*wanted) != found) {
            let found = found
                .map_or_else(|| "does not show that it has".into(), |found| format!("has {}", duration::format(found)));
            return Err(Error::skipped(format!(
                "it needs a {name} of {}, and the cluster {found}",
                duration::format(wanted)
            )));
        }
    }
    Ok(())
}
