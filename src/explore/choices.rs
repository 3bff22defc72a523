//! Which steps can be taken in a cluster, and which nodes a step means there.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

use super::{
    episode::Fingerprint,
    options::{Options, Tolerance},
    step::{Aim, Moment, Step, Subject, Verb, WorkloadRef},
};
use crate::{
    action::workload::scale,
    base::{CollectMap, Order},
    k8s::Json,
    trial::{
        LARGEST_UPGRADE,
        judge::hard_spread_rules,
        likeness::{Place, Places},
        state::{State, Workload, zone_of},
    },
};

pub fn fingerprint(state: &State) -> Fingerprint {
    let mut zones: Vec<String> = Places::of(state, true).zones.into_iter().map(|zone| zone.likeness).collect();
    zones.order();
    let sizes: Vec<_> = state.audited().map(|it| (&it.is.name, it.desired(), it.pods.len())).collect();
    BuildHasherDefault::<DefaultHasher>::default().hash_one((zones, sizes))
}

pub fn pods_on(workload: &Workload, nodes: &[String]) -> usize {
    workload.pods.iter().filter(|pod| nodes.iter().any(|node| node == pod.node_name())).count()
}

/// See [`super::episode::Rest::crowding`].
pub fn crowding(state: &State) -> Vec<(String, [usize; 2])> {
    let places = Places::of(state, false);
    let of_workload = |workload: &Workload| {
        let most = |places: &[Place]| places.iter().map(|place| pods_on(workload, &place.nodes)).max().unwrap_or(0);
        (workload.is.name.clone(), [&places.nodes, &places.zones].map(|all| 100 * most(all) / workload.pods.len()))
    };
    state.followed().map(of_workload).collect()
}

pub fn has_hard_spread(workload: &Workload) -> bool {
    hard_spread_rules(&workload.sample()).next().is_some()
}

pub fn is_scalable(workload: &Workload) -> bool {
    scale::applies(&workload.is.target.kind)
}

/// The cluster at the moment of choosing.
pub struct Choices<'a> {
    options: &'a Options,
    /// As it was before any action.
    first: &'a State,
    /// Its workloads have only their working pods.
    now: &'a State,
    /// The nodes that are out, each with its zone.
    out: &'a [(String, String)],
    places: Places,
}

impl<'a> Choices<'a> {
    pub fn new(options: &'a Options, first: &'a State, now: &'a State, out: &'a [(String, String)]) -> Self {
        Self { options, first, now, out, places: Places::of(now, true) }
    }

    fn zone(&self, node: &str) -> &str {
        self.now.node(node).map_or("", zone_of)
    }

    pub fn pool(&self, node: &str) -> Option<&String> {
        self.now.pools.iter().find(|(_, nodes)| nodes.iter().any(|name| name == node)).map(|(pool, _)| pool)
    }

    /// Whether the node may go out too.
    fn may_take(&self, node: &str) -> bool {
        let is_beside = |(other, zone): &(String, String)| {
            self.options.tolerate == Tolerance::Zone && other != node && !zone.is_empty() && zone == self.zone(node)
        };
        self.out.iter().all(is_beside)
    }

    /// The places that the tolerance allows.
    fn open_places(&self, are_zones: bool) -> Vec<&Place> {
        if !are_zones {
            return self.places.nodes.iter().filter(|place| self.may_take(&place.name)).collect();
        }
        self.places
            .losable_zones()
            .filter(|_| self.options.tolerate == Tolerance::Zone && self.out.is_empty())
            .collect()
    }

    /// The places that an aim chooses among. Ties are broken by likeness, which does not depend on names.
    fn ranking(&self, aim: &Aim, are_zones: bool) -> Vec<&Place> {
        let Some(workload) = self.now.workload(&aim.workload.name) else { return vec![] };
        let mut places = self.open_places(are_zones);
        places.retain(|place| {
            let node = &place.nodes[0];
            pods_on(workload, &place.nodes) > 0
                && (aim.zones.is_empty() || aim.zones.iter().any(|zone| zone == self.zone(node)))
                && aim.pool.as_ref().is_none_or(|pool| self.pool(node) == Some(pool))
        });
        places.order_by_key(|place| (Reverse(pods_on(workload, &place.nodes)), &place.likeness));
        places
    }

    /// The name and the nodes of what a step is done to. `None` if there is no such thing, or it may not go out now.
    pub fn target(&self, step: &Step) -> Option<(String, Vec<String>)> {
        match &step.subject {
            Subject::Node(aim) | Subject::Zone(aim) => {
                let place = *self.ranking(aim, step.is_on_zone()).get(aim.rank)?;
                Some((place.name.clone(), place.nodes.clone()))
            }
            Subject::Pool(pool) => {
                Some((pool.clone(), self.now.pools.get(pool).filter(|_| self.out.is_empty())?.clone()))
            }
            Subject::Workload(who) if step.verb == Verb::Kill => {
                let pod = self.now.workload(&who.name)?.pods.first().filter(|_| self.out.is_empty())?;
                Some((pod.name().into(), vec![pod.node_name().into()]))
            }
            Subject::Workload(who) | Subject::Replicas(who, _) => {
                self.now.workload(&who.name).map(|_| (who.name.clone(), vec![]))
            }
        }
    }

    /// The plainest aim that means this place, or one like it, by the pods of `focus` if it has any there.
    fn aim_at(
        &self,
        place: &Place,
        is_zone: bool,
        shapes: &BTreeMap<String, String>,
        focus: Option<&WorkloadRef>,
    ) -> Option<Aim> {
        let node = &place.nodes[0];
        let mut zones: Vec<String> = shapes
            .iter()
            .filter(|(_, shape)| Some(*shape) == shapes.get(self.zone(node)))
            .map(|(zone, _)| zone.clone())
            .collect();
        if zones.len() == shapes.len() {
            zones.clear();
        }
        let aim_by = |workload: &Workload| {
            let is_elsewhere_too = |pool| workload.pods.iter().any(|pod| self.pool(pod.node_name()) != Some(pool));
            let pool =
                self.pool(node).filter(|pool| !is_zone && (self.now.is_spot_pool(pool) || is_elsewhere_too(pool)));
            let aim = Aim { workload: (&workload.is).into(), rank: 0, zones: zones.clone(), pool: pool.cloned() };
            if pods_on(workload, &place.nodes) == 0 {
                return None;
            }
            let rank = self.ranking(&aim, is_zone).iter().position(|other| other.likeness == place.likeness)?;
            let share = 100 * pods_on(workload, &place.nodes) / workload.pods.len();
            Some(((focus != Some(&aim.workload), rank, Reverse(share)), Aim { rank, ..aim }))
        };
        self.now.followed().filter_map(aim_by).min_by_key(|(plainness, _)| *plainness).map(|(_, aim)| aim)
    }

    fn faults(&self, focus: Option<&WorkloadRef>) -> Vec<(Verb, Subject)> {
        let shapes =
            Places::of(self.first, false).zones.into_iter().map(|zone| (zone.name, zone.likeness)).collect_map();
        let (mut seen, mut faults) = (HashSet::new(), vec![]);
        for is_zone in [false, true] {
            for place in self.open_places(is_zone).into_iter().filter(|place| seen.insert((is_zone, &place.likeness))) {
                let Some(aim) = self.aim_at(place, is_zone, &shapes, focus) else { continue };
                if is_zone {
                    faults.push((Verb::Partition, Subject::Zone(aim)));
                    continue;
                }
                let is_spot = self.pool(&place.name).is_some_and(|pool| self.now.is_spot_pool(pool));
                let verbs =
                    [Verb::Drain, Verb::Partition, Verb::Reboot].into_iter().chain(is_spot.then_some(Verb::Reclaim));
                faults.extend(verbs.map(|verb| (verb, Subject::Node(aim.clone()))));
            }
        }
        if self.out.is_empty() {
            let is_used = |nodes: &[String]| self.now.followed().any(|workload| workload.is_on(nodes));
            let pools = self.now.pools.iter().filter(|(_, nodes)| nodes.len() <= LARGEST_UPGRADE && is_used(nodes));
            faults.extend(pools.map(|(pool, _)| (Verb::Upgrade, Subject::Pool(pool.clone()))));
            let alive = self.now.followed().filter(|workload| !workload.pods.is_empty());
            faults.extend(alive.map(|workload| (Verb::Kill, Subject::Workload((&workload.is).into()))));
        }
        faults
    }

    /// `written` gives the `replicas` of a workload's manifest, if it has a manifest.
    fn changes(&self, written: &dyn Fn(&Workload) -> Option<serde_json::Value>) -> Vec<(Verb, Subject)> {
        let mut changes = vec![];
        for first in self.first.followed() {
            let Some(now) = self.now.workload(&first.is.name) else { continue };
            let who = || WorkloadRef::from(&first.is);
            changes.extend(first.can_restart().then(|| (Verb::Restart, Subject::Workload(who()))));
            // A larger quorum needs more members, and one disk serves one node.
            if is_scalable(first) && first.majority.is_none() && first.disk.is_none() {
                let replicas = first.desired() + usize::from(now.desired() == first.desired());
                let is_allowed = first.max_replicas.is_none_or(|most| replicas <= most);
                changes.extend(is_allowed.then(|| (Verb::Scale, Subject::Replicas(who(), replicas))));
            }
            let rescales = |replicas: serde_json::Value| replicas.is_number() && replicas.int() != now.desired() as i64;
            changes.extend(written(first).is_some_and(rescales).then(|| (Verb::Apply, Subject::Workload(who()))));
        }
        changes
    }

    /// One step for each class of interchangeable targets. `focus` is the workload of the step before.
    pub fn steps(
        &self,
        moment: Moment,
        focus: Option<&WorkloadRef>,
        written: &dyn Fn(&Workload) -> Option<serde_json::Value>,
    ) -> Vec<Step> {
        let all = self.faults(focus).into_iter().chain(self.changes(written));
        all.filter(|(verb, _)| self.options.actions.contains(verb))
            .map(|(verb, subject)| Step { moment, verb, subject })
            .collect()
    }
}
