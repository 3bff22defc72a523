//! Getting handles, by name and by selector.

use crate::snapshot;
use std::collections::BTreeMap;

use super::{Source, found, pin, reads::unknown_label};
use crate::{
    base::{CollectMap, Error, Order, Result},
    drill::{Drill, Handle},
    k8s::{
        Kind, Object,
        kind::{NAMESPACE, NODE},
        metadata::ZONE_LABEL,
        selector::Selector,
    },
};

pub struct Lookup<'a> {
    pub(in crate::drill) drill: &'a Drill,
}

impl Lookup<'_> {
    /// A kind as kubectl would take it.
    pub fn kind(&self, name: &str) -> Result<Kind> {
        self.drill.session()?.discovery.named(name)
    }

    /// `name` is looked for in the scenario's namespace, `namespace/name` elsewhere.
    pub fn handle(&self, kind: &Kind, name: &str) -> Result<Handle> {
        let session = self.drill.session()?;
        let (namespace, short_name) =
            name.split_once('/').filter(|_| kind.namespaced).unwrap_or((&session.namespace, name));
        if [namespace, short_name].iter().any(|part| ["", ".", ".."].contains(part) || part.contains('/')) {
            let forms =
                if kind.namespaced { r#""name" or "namespace/name""# } else { "just its name: it has no namespace" };
            return Err(Error::usage(format!("{name:?} cannot name a {kind}")).help(format!("write {forms}")));
        }
        if *kind == NODE {
            return Ok(Handle::new(self.drill, NODE.named("", &session.names().look_up(short_name))));
        }
        Ok(Handle::new(self.drill, kind.named(namespace, short_name)))
    }

    pub fn own_namespace(&self) -> Result<Handle> {
        self.handle(&NAMESPACE, &self.drill.session()?.namespace)
    }

    /// For a namespaced kind, lists only the namespaces that the scenario created or wrote to.
    pub fn list(&self, kind: &Kind, selector: &Selector) -> Result<Vec<Handle>> {
        Ok(self.listed(self.select(kind, |object| selector.matches(object.labels()))?, selector.to_string()))
    }

    fn listed(&self, handles: Vec<Handle>, selector: String) -> Vec<Handle> {
        found(self.drill, handles, Source::Labelled(selector))
    }

    fn select(&self, kind: &Kind, wanted: impl Fn(&Object) -> bool) -> Result<Vec<Handle>> {
        let session = self.drill.waiter().refresh()?;
        session.watch(kind)?;
        session.scope.namespaces().iter().try_for_each(|namespace| session.observer.check_sight(kind, namespace))?;
        let view = session.view();
        let mut objects = view.all(kind);
        objects.retain(|object| wanted(object) && (!kind.namespaced || session.scope.lists(&view, kind, object)));
        Ok(pin(self.drill, &view, kind, objects))
    }

    /// `resource` is a kind, with a subresource after a slash if need be.
    pub fn can_i(&self, verb: &str, resource: &str) -> Result<bool> {
        const VERBS: [&str; 16] = [
            "get",
            "list",
            "watch",
            "create",
            "update",
            "patch",
            "delete",
            "deletecollection",
            "bind",
            "escalate",
            "impersonate",
            "approve",
            "sign",
            "use",
            "proxy",
            "*",
        ];
        if !VERBS.contains(&verb) {
            return Err(Error::usage(format!("{verb:?} is not an API verb")).suggest(verb, VERBS));
        }
        let session = self.drill.session()?;
        let (name, subresource) = resource.split_once('/').unwrap_or((resource, ""));
        let target = session.discovery.named(name)?.named(&session.namespace, "");
        self.drill.waiter().note_poll();
        session.api.may(verb, &target, subresource)
    }

    /// For each workload, its ready pods per value of a node label: most first, and without the values.
    pub fn placement_by(&self, label: &str) -> Result<BTreeMap<String, Vec<i64>>> {
        let session = self.drill.waiter().refresh()?;
        let view = session.view();
        if view.all(&NODE).iter().all(|node| node.labels()[label].is_null()) {
            return Err(unknown_label(&view, label));
        }
        let counts = |workload: &Object| {
            let mut counts: Vec<i64> = view.spread(workload, label).into_values().filter(|count| *count > 0).collect();
            counts.order_by(|a, b| b.cmp(a));
            counts
        };
        let workloads =
            snapshot::lasting_workloads(&view).filter(|(_, workload)| session.scope.covers(&view, workload));
        Ok(workloads
            .map(|(target, workload)| (target.relative_to(&session.namespace), counts(&workload)))
            .collect_map())
    }

    pub fn workers(&self) -> Result<Vec<Handle>> {
        Ok(self.listed(self.select(&NODE, |node| !node.is_control_plane())?, String::new()))
    }

    /// A pool that the cluster never had is taken for a typo. One that has no nodes just now is not.
    pub fn pool(&self, name: &str) -> Result<Vec<Handle>> {
        let session = self.drill.session()?;
        let mut known = session.names().pools();
        known.extend(session.spec.pools.keys().cloned());
        if !known.contains(name) {
            return Err(Error::usage(format!("the cluster has no pool {name:?}"))
                .suggest(name, known.iter().map(String::as_str)));
        }
        let nodes = self.select(&NODE, |node| session.names().pool(node.name()) == Some(name))?;
        Ok(found(self.drill, nodes, Source::Pool))
    }

    /// A zone without nodes is taken for a typo: any check over its nodes would pass.
    pub fn zone(&self, name: &str) -> Result<Vec<Handle>> {
        let session = self.drill.session()?;
        let real =
            session.backend.policy().and_then(|policy| policy.mapping.zones.get(name)).map_or(name, String::as_str);
        let nodes = self.select(&NODE, |node| node.labels()[ZONE_LABEL] == real)?;
        let mut known: Vec<&str> =
            session.spec.pools.values().flat_map(|pool| &pool.zones).map(String::as_str).collect();
        known.order();
        known.dedup();
        if nodes.is_empty() && !known.contains(&name) {
            return Err(Error::usage(format!("the cluster has no zone {name:?}")).suggest(name, known));
        }
        Ok(self.listed(nodes, format!("{ZONE_LABEL}={name}")))
    }
}
