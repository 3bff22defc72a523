//! Getting handles, by name and by selector.

use super::{Drill, Handle};
use crate::{
    base::{Error, Result},
    k8s::{
        Kind, Object,
        kind::{NAMESPACE, NODE},
        metadata::ZONE_LABEL,
        selector::Selector,
    },
};

impl Drill {
    /// A kind as kubectl would take it.
    pub fn kind(&self, name: &str) -> Result<Kind> {
        self.live()?.discovery.named(name)
    }

    /// `name` is looked for in the scenario's namespace, `namespace/name` elsewhere.
    pub fn handle(&self, kind: &Kind, name: &str) -> Result<Handle> {
        let live = self.live()?;
        let (namespace, own) = name.split_once('/').filter(|_| kind.namespaced).unwrap_or((&live.namespace, name));
        if [namespace, own].iter().any(|part| ["", ".", ".."].contains(part) || part.contains('/')) {
            let forms =
                if kind.namespaced { r#""name" or "namespace/name""# } else { "just its name: it has no namespace" };
            return Err(Error::usage(format!("{name:?} cannot name a {kind}")).help(format!("write {forms}")));
        }
        if *kind == NODE {
            return Ok(self.follow_name(NODE.named("", &live.names.lock().look_up(own))));
        }
        Ok(self.follow_name(kind.named(namespace, own)))
    }

    pub fn own_namespace(&self) -> Result<Handle> {
        self.handle(&NAMESPACE, &self.live()?.namespace)
    }

    /// Of a namespaced kind, those in the namespaces that the scenario created or wrote to.
    pub fn list(&self, kind: &Kind, selector: &Selector) -> Result<Vec<Handle>> {
        Ok(self.listed(self.select(kind, |object| selector.matches(object.labels()))?, selector.to_string()))
    }

    fn select(&self, kind: &Kind, wanted: impl Fn(&Object) -> bool) -> Result<Vec<Handle>> {
        let live = self.refresh()?;
        live.watch(kind)?;
        live.scope.lock().iter().try_for_each(|namespace| live.check_sight(kind, namespace))?;
        let view = live.view();
        let mut objects = view.all(kind);
        objects.retain(|object| wanted(object) && (!kind.namespaced || live.lists(&view, kind, object)));
        Ok(self.pin(&view, kind, objects))
    }

    pub fn workers(&self) -> Result<Vec<Handle>> {
        Ok(self.listed(self.select(&NODE, |node| !node.is_control_plane())?, String::new()))
    }

    /// A zone without nodes is taken for a typo: any check over its nodes would pass.
    pub fn zone(&self, name: &str) -> Result<Vec<Handle>> {
        let live = self.live()?;
        let real = live.backend.policy().and_then(|policy| policy.mapping.zones.get(name)).map_or(name, String::as_str);
        let nodes = self.select(&NODE, |node| node.labels()[ZONE_LABEL] == real)?;
        let mut known: Vec<&str> = live.spec.pools.values().flat_map(|pool| &pool.zones).map(String::as_str).collect();
        known.sort_unstable();
        known.dedup();
        if nodes.is_empty() && !known.contains(&name) {
            return Err(Error::usage(format!("the cluster has no zone {name:?}")).suggest(name, known));
        }
        Ok(self.listed(nodes, format!("{ZONE_LABEL}={name}")))
    }
}
