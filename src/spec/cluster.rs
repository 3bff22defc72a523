//! The cluster that a scenario asks for.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use serde::Deserialize;

use super::{
    Provider,
    capture::{self, Capture},
};
use crate::{
    base::{CollectMap, Error, Result, duration, error::Cause},
    k8s::{
        kind::NODE,
        metadata::{self, CONTROL_PLANE_LABEL, ZONE_LABEL},
        quantity,
        taint::{self, Taint},
        version::Version,
    },
};

/// The name of the control-plane Node, and of its pool.
pub const CONTROL_PLANE: &str = "control-plane";
const MOST_NODES: usize = 5000;
/// Below this a healthy kubelet, which reports every 10 s, would be declared unreachable.
const SHORTEST_GRACE: Duration = Duration::from_secs(15);

/// From the request for a machine to its Node.
pub const DEFAULT_BOOT: Duration = Duration::from_secs(60);

/// Up to this many nodes, or objects of a capture, the controllers and kubelets keep upstream's request rates.
const SMALL_CLUSTER: usize = 20;
const SMALL_CAPTURE: usize = 500;

/// A captured pool's name may hold capitals and underscores, which a node's may not.
pub fn node_name(pool: &str, number: usize) -> String {
    format!("{}-{number}", pool.to_lowercase().replace('_', "-"))
}

/// Nodes that are alike.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pool {
    pub count: usize,
    pub zones: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    /// Quantities by resource name.
    pub capacity: BTreeMap<String, String>,
    pub boot: Duration,
    /// Present for a pool that the autoscaler manages.
    pub autoscaling: Option<Autoscaling>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Autoscaling {
    pub min: usize,
    pub max: usize,
    /// What the autoscaler is told that a new node will have.
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
}

fn check_marks(labels: &BTreeMap<String, String>, taints: &[Taint]) -> Result<()> {
    for (key, value) in labels {
        metadata::check_key(key).and_then(|()| metadata::check_value(value))?;
    }
    let mut seen = std::collections::BTreeSet::new();
    match taints.iter().find(|taint| !seen.insert(taint.identity())) {
        Some(taint) => Err(Error::usage(format!("the taint {} stands twice", taint.identity()))),
        None => Ok(()),
    }
}

impl Pool {
    pub fn of(count: usize) -> Self {
        let capacity = [("cpu", "8"), ("memory", "32Gi"), ("pods", "110"), ("ephemeral-storage", "256Gi")];
        let capacity = capacity.into_iter().map(|(name, amount)| (name.into(), amount.into())).collect_map();
        Self {
            count,
            zones: vec![],
            labels: BTreeMap::new(),
            taints: vec![],
            capacity,
            boot: DEFAULT_BOOT,
            autoscaling: None,
        }
    }

    /// The node `NAME-number`, counting from 1.
    pub fn node(&self, pool: &str, number: usize) -> NodeSpec {
        let mut labels = self.labels.clone();
        if !self.zones.is_empty() {
            labels.insert(ZONE_LABEL.into(), self.zones[(number - 1) % self.zones.len()].clone());
        }
        NodeSpec {
            name: node_name(pool, number),
            pool: pool.into(),
            labels,
            taints: self.taints.clone(),
            capacity: self.capacity.clone(),
        }
    }

    fn validate(&self) -> Result<()> {
        self.zones.iter().try_for_each(|zone| metadata::check_value(zone))?;
        check_marks(&self.labels, &self.taints)?;
        for (resource, amount) in &self.capacity {
            metadata::check_key(resource)?;
            quantity::parse(amount).ok_or_else(|| {
                Error::usage(format!("{amount:?} is not a quantity of {resource}"))
                    .help(r#"write it like 4, "500m" or "16Gi""#)
            })?;
        }
        let Some(Autoscaling { min, max, labels, taints }) = &self.autoscaling else { return Ok(()) };
        if min > max {
            return Err(Error::usage(format!("`min` is {min}, which is above `max`, {max}")));
        }
        if !(min..=max).contains(&&self.count) {
            return Err(Error::usage(format!(
                "`count` is {}, which is not from `min` to `max`, {min} to {max}",
                self.count
            )));
        }
        check_marks(labels, taints).map_err(|error| error.context("template"))
    }

    /// The most nodes that it can have without `add_node`.
    fn largest(&self) -> usize {
        self.autoscaling.as_ref().map_or(self.count, |autoscaling| autoscaling.max)
    }
}

/// A pool as a script's `cluster()` and kubedrill.yaml write it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PoolOptions {
    pub count: Option<usize>,
    pub zones: Vec<String>,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<String>,
    pub cpu: Option<String>,
    pub memory: Option<String>,
    pub max_pods: Option<String>,
    pub resources: BTreeMap<String, String>,
    pub min: Option<usize>,
    pub max: Option<usize>,
    pub boot: Option<String>,
    pub template: Option<TemplateOptions>,
}

/// Each key that is given replaces the pool's own.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TemplateOptions {
    pub labels: Option<BTreeMap<String, String>>,
    pub taints: Option<Vec<String>>,
}

fn parse_taints(specs: &[String]) -> Result<Vec<Taint>> {
    specs.iter().map(|spec| Taint::parse(spec).map_err(|error| error.context("taints"))).collect()
}

impl PoolOptions {
    pub fn pool(self) -> Result<Pool> {
        if self.max.is_none() && (self.min.is_some() || self.template.is_some()) {
            return Err(Error::usage("`min` and `template` need `max`")
                .help("the autoscaler manages only pools with `max`")
                .because(Cause::MissingOption));
        }
        let count = self.count.or(self.min).unwrap_or(1);
        let mut pool =
            Pool { zones: self.zones, labels: self.labels, taints: parse_taints(&self.taints)?, ..Pool::of(count) };
        let named = [("cpu", self.cpu), ("memory", self.memory), ("pods", self.max_pods)];
        pool.capacity.extend(self.resources);
        pool.capacity.extend(named.into_iter().filter_map(|(resource, amount)| Some((resource.into(), amount?))));
        if let Some(boot) = self.boot {
            pool.boot = duration::parse(&boot).map_err(|error| error.context("boot"))?;
        }
        if let Some(max) = self.max {
            let template = self.template.unwrap_or_default();
            let taints =
                parse_taints(&template.taints.unwrap_or(self.taints)).map_err(|error| error.context("template"))?;
            let labels = template.labels.unwrap_or_else(|| pool.labels.clone());
            pool.autoscaling = Some(Autoscaling { min: self.min.unwrap_or_default(), max, labels, taints });
        }
        Ok(pool)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeSpec {
    pub name: String,
    pub pool: String,
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub capacity: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterSpec {
    pub pools: BTreeMap<String, Pool>,
    pub control_plane: bool,
    pub provider: Option<Provider>,
    pub node_grace: Option<Duration>,
    pub default_toleration: Option<Duration>,
    /// What to start from. Its nodes replace those of `pools` and `control_plane`.
    pub capture: Option<Arc<Capture>>,
    /// Controllers of the controller manager that are left out, because nothing will read their work.
    pub unused_controllers: Vec<&'static str>,
}

impl Default for ClusterSpec {
    fn default() -> Self {
        let pools = [("worker".to_owned(), Pool::of(3))].into();
        Self {
            pools,
            control_plane: true,
            provider: None,
            node_grace: None,
            default_toleration: None,
            capture: None,
            unused_controllers: vec![],
        }
    }
}

impl ClusterSpec {
    /// With the capture's pools, from which `add_node` makes more nodes.
    pub fn twin_of(capture: Arc<Capture>) -> Self {
        Self { pools: capture.pools(), capture: Some(capture), ..Self::default() }
    }

    /// A managed cluster shows no control-plane node.
    pub fn managed_by(self, provider: Option<Provider>) -> Self {
        Self { control_plane: self.control_plane && provider.is_none(), provider, ..self }
    }

    /// The node `POOL-number`, counting from 1. `None` if there is no such pool.
    pub fn node(&self, pool: &str, number: usize) -> Option<NodeSpec> {
        Some(self.labelled_by_provider(self.pools.get(pool)?.node(pool, number)))
    }

    /// What the autoscaler is told of the pool's next node. `None` if it does not manage the pool.
    pub fn template(&self, pool: &str) -> Option<NodeSpec> {
        let real = self.pools.get(pool)?;
        let Autoscaling { labels, taints, .. } = real.autoscaling.clone()?;
        Some(self.labelled_by_provider(Pool { labels, taints, ..real.clone() }.node(pool, 1)))
    }

    fn labelled_by_provider(&self, mut node: NodeSpec) -> NodeSpec {
        if let Some(provider) = self.provider {
            node.labels.entry(provider.pool_label().into()).or_insert_with(|| node.pool.clone());
        }
        node
    }

    pub fn pool(&self, name: &str) -> Result<&Pool> {
        self.pools.get(name).ok_or_else(|| {
            Error::usage(format!("the cluster has no pool {name:?}"))
                .suggest(name, self.pools.keys().map(String::as_str))
        })
    }

    /// The pools that the autoscaler manages.
    pub fn autoscaled(&self) -> impl Iterator<Item = (&String, &Autoscaling)> {
        self.pools.iter().filter_map(|(name, pool)| Some((name, pool.autoscaling.as_ref()?)))
    }

    /// The namespaces that a scenario sees from the start, besides its own.
    pub fn captured_namespaces(&self) -> impl Iterator<Item = String> {
        self.capture.iter().flat_map(|capture| capture.user_namespaces())
    }

    pub fn is_large(&self) -> bool {
        self.pools.values().map(|pool| pool.count).sum::<usize>() > SMALL_CLUSTER
            || self.capture.as_ref().is_some_and(|capture| capture.objects.len() > SMALL_CAPTURE)
    }

    /// The node monitor grace period: how long a node may miss heartbeats before it is marked unreachable.
    pub fn grace(&self, version: Version) -> Duration {
        self.node_grace.unwrap_or(Duration::from_secs(if version.minor >= 32 { 50 } else { 40 }))
    }

    pub fn validate(&self) -> Result<()> {
        // A cloud's names for its pools need not follow our rules.
        for (name, pool) in self.pools.iter().filter(|_| self.capture.is_none()) {
            if !metadata::is_dns_word(name) || name.len() > 50 || name == CONTROL_PLANE {
                return Err(Error::usage(format!("{name:?} cannot name a pool"))
                    .help("use up to 50 lower-case letters, digits and dashes, other than `control-plane`"));
            }
            pool.validate().map_err(|error| error.context(format_args!("pool {name}")))?;
        }
        if self.pools.values().fold(0, |sum, pool| pool.largest().saturating_add(sum)) > MOST_NODES {
            return Err(Error::usage(format!("a cluster has at most {MOST_NODES} nodes")));
        }
        if self.node_grace.is_some_and(|grace| grace < SHORTEST_GRACE) {
            return Err(Error::usage("node_grace must be at least 15s")
                .help("kubelets report every 10 s, so healthy nodes would be marked unreachable"));
        }
        if self.default_toleration.is_some_and(|toleration| toleration.subsec_nanos() != 0) {
            return Err(Error::usage("default_toleration must be a whole number of seconds"));
        }
        Ok(())
    }

    pub fn nodes(&self) -> Vec<NodeSpec> {
        if let Some(capture) = &self.capture {
            return capture.all(&NODE).map(capture::node_spec).collect();
        }
        let control_plane = self.control_plane.then(|| NodeSpec {
            name: CONTROL_PLANE.into(),
            pool: CONTROL_PLANE.into(),
            labels: [(CONTROL_PLANE_LABEL.into(), String::new())].into(),
            taints: vec![Taint {
                key: CONTROL_PLANE_LABEL.into(),
                value: String::new(),
                effect: taint::NO_SCHEDULE.into(),
            }],
            capacity: Pool::of(1).capacity,
        });
        let workers =
            self.pools.iter().flat_map(|(name, pool)| (1..=pool.count).filter_map(|number| self.node(name, number)));
        control_plane.into_iter().chain(workers).collect()
    }
}
