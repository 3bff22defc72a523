//! What a scenario calls its nodes, and so the classes that snapshots sort them into.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    base::{CollectMap, Error, Result},
    spec::{ClusterSpec, node_mapping::NodeMapping},
};

pub struct NodeNames {
    pools: BTreeMap<String, String>,
    aliases: BTreeMap<String, String>,
    /// The nodes that the script looked up, each with the name that it used.
    looked_up: BTreeMap<String, String>,
    /// On an existing cluster, the real node for each of the script's names.
    real_nodes: Option<BTreeMap<String, String>>,
    /// In the order of their first change.
    changed: Vec<String>,
}

impl NodeNames {
    pub fn new(spec: &ClusterSpec) -> Self {
        let pools = spec.nodes().into_iter().map(|node| (node.name, node.pool)).collect_map();
        Self { pools, aliases: BTreeMap::new(), looked_up: BTreeMap::new(), real_nodes: None, changed: vec![] }
    }

    pub fn mapped(mapping: &NodeMapping) -> Self {
        let (pools, real_nodes) = (mapping.pools.clone(), Some(mapping.nodes.clone()));
        Self { pools, aliases: BTreeMap::new(), looked_up: BTreeMap::new(), real_nodes, changed: vec![] }
    }

    /// Whether this is a node of an existing cluster that the scenario has not mapped, aliased or changed.
    pub fn is_bystander(&self, node: &str) -> bool {
        self.real_nodes.as_ref().is_some_and(|real_nodes| !real_nodes.values().any(|real| real == node))
            && !self.aliases.contains_key(node)
            && !self.has_changed(node)
    }

    pub fn pool(&self, node: &str) -> Option<&str> {
        self.pools.get(node).map(String::as_str)
    }

    pub fn pools(&self) -> BTreeSet<String> {
        self.pools.values().cloned().collect()
    }

    pub fn join(&mut self, node: &str, pool: &str) {
        self.pools.insert(node.into(), pool.into());
    }

    pub fn alias_of(&self, node: &str) -> Option<&str> {
        self.aliases.get(node).map(String::as_str)
    }

    pub fn alias(&mut self, node: &str, alias: &str) -> Result<()> {
        let names_a_class = self.pools.iter().any(|(name, pool)| pool == alias || (name == alias && name != node));
        let taken = self.aliases.iter().any(|(name, given)| given == alias && name != node);
        if alias.is_empty() || names_a_class || taken {
            return Err(Error::usage(format!(
                "{alias:?} cannot be an alias: it is empty, or names a pool or another node"
            )));
        }
        self.aliases.insert(node.into(), alias.into());
        Ok(())
    }

    /// The node that the script means by `name`. A real name always means that very node.
    pub fn look_up(&mut self, name: &str) -> String {
        let real_node =
            self.real_nodes.as_ref().filter(|_| !self.pools.contains_key(name)).and_then(|all| all.get(name));
        let node = real_node.map_or(name, String::as_str).to_owned();
        self.looked_up.entry(node.clone()).or_insert_with(|| name.into());
        node
    }

    pub fn has_changed(&self, node: &str) -> bool {
        self.changed.iter().any(|changed| changed == node)
    }

    pub fn note_change(&mut self, node: &str) {
        if !self.has_changed(node) {
            self.changed.push(node.into());
        }
    }

    pub fn class_of(&self, node: &str) -> String {
        let pool = self.pool(node).unwrap_or(node);
        let mut unnamed = self.changed.iter().filter(|changed| {
            self.pool(changed) == Some(pool)
                && !self.aliases.contains_key(*changed)
                && !self.looked_up.contains_key(*changed)
        });
        match (self.alias_of(node), unnamed.position(|changed| changed == node)) {
            (Some(alias), _) => alias.into(),
            (None, Some(order)) => format!("{pool}#{}", order + 1),
            (None, None) if self.has_changed(node) => self.looked_up.get(node).map_or(node, String::as_str).into(),
            (None, None) => pool.into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::Pool;

    #[test]
    fn only_changed_or_aliased_nodes_stand_alone() {
        let spec = ClusterSpec { pools: [("worker".into(), Pool::of(6))].into(), ..ClusterSpec::default() };
        let mut names = NodeNames::new(&spec);
        names.alias("worker-1", "victim").unwrap();
        ["worker-2", "worker-3"].iter().for_each(|node| drop(names.look_up(node)));
        ["worker-1", "worker-5", "worker-2", "worker-4"].iter().for_each(|node| names.note_change(node));
        let classes: Vec<_> = (1..=6).map(|number| names.class_of(&format!("worker-{number}"))).collect();
        assert_eq!(classes, ["victim", "worker-2", "worker", "worker#2", "worker#1", "worker"]);
        assert!(names.alias("worker-2", "victim").is_err() && names.alias("worker-2", "worker").is_err());
    }
}
